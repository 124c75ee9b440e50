"""Scores a method on a sequence of scenes, one scene on each device at a time."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, PRNGKeyArray

from sissr_jax.compiler_options import Options, for_network
from sissr_jax.data.sets import SceneArrays
from sissr_jax.evaluation.gains import exposure_sweep, gain_sweep
from sissr_jax.evaluation.protocols import PROTOCOLS, Protocol
from sissr_jax.measures import PAPER_MEASURES, Conditions, Measure
from sissr_jax.methods import Apply, Method, Variables
from sissr_jax.methods.consistency import unmatched
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.scenarios import MEASURED, Scenario, simulate

PerScene = dict[str, np.ndarray]
Evaluate = Callable[..., PerScene]


@dataclasses.dataclass(frozen=True, eq=False)
class EvalSetup:
    """How images are made and scored.

    Attributes:
        camera: The simulated camera.
        scenario: Its sensor.
        conditions: What the measures need.
        protocol: What is scored of each image.
        noise_seed: Fixes the noise, so that all methods see the same images.
        pixels_at_once: Gains are run together up to this many pixels in all.
        cuda_options: The compiler options of the method that is scored.
    """

    camera: Camera
    scenario: Scenario
    conditions: Conditions
    protocol: Protocol = PROTOCOLS["whole"]
    noise_seed: int = 0
    pixels_at_once: int = 2**19
    cuda_options: Options = dataclasses.field(default_factory=dict)

    def tuned_for(self, method: Method) -> "EvalSetup":
        """Returns a setup whose programs are compiled with the options of a method."""
        return dataclasses.replace(self, cuda_options=method.cuda_options)

    @property
    def is_measured(self) -> bool:
        """Whether the images come with the data set, so that no sensor is simulated."""
        return self.scenario.name == MEASURED

    def measures(self, names: Sequence[str]) -> dict[str, Measure]:
        """Returns measures as the protocol takes them."""
        return {name: self.protocol.measure(name) for name in names}

    def key(self, scene: int | Array) -> PRNGKeyArray:
        """Returns the noise key of the scene at this position of its split."""
        return jax.random.fold_in(jax.random.key(self.noise_seed), scene)

    def image(self, key: PRNGKeyArray, scene: SceneArrays) -> Array:
        """Returns the RGB of a scene: simulated with this key, or as it was measured."""
        if self.is_measured:
            return jnp.asarray(scene.rgb)
        return self._simulate(key, scene.spectra)

    @functools.cached_property
    def _simulate(self) -> Callable[..., Array]:
        return jax.jit(functools.partial(simulate, camera=self.camera, scenario=self.scenario))


def evaluator(
    apply: Apply,
    setup: EvalSetup,
    gains: Sequence[float] = (1.0,),
    *,
    names: Sequence[str] = PAPER_MEASURES,
    exposure: bool = False,
) -> Evaluate:
    """Returns `evaluate(variables, scenes)`, which gives each measure with shape (scenes, gains).

    With `exposure`, the gains scale the light before the sensor instead of the finished image.
    """
    chosen = setup.measures(names)

    def score(variables: Variables, key: PRNGKeyArray, scene: SceneArrays) -> dict[str, Array]:
        chunk = max(setup.pixels_at_once // scene.spectra[..., 0].size, 1)
        if exposure:
            sweep = functools.partial(
                exposure_sweep, key, apply, variables, scene.spectra, setup.camera, setup.scenario
            )
        else:
            rgb = setup.image(key, scene)
            sweep = functools.partial(gain_sweep, apply, variables, rgb, scene.spectra)
        return sweep(gains, names=chosen, conditions=setup.conditions, chunk=chunk)

    return over_scenes(score, setup, names)


def unmatched_share(apply: Apply, setup: EvalSetup) -> Evaluate:
    """Like `evaluator`, for the share of pixels whose spectrum does not project back to them."""

    def score(variables: Variables, key: PRNGKeyArray, scene: SceneArrays) -> dict[str, Array]:
        rgb = setup.image(key, scene)
        return {"unmatched": unmatched(apply(variables, rgb), rgb, setup.camera.response).mean()}

    return over_scenes(score, setup, ["unmatched"])


def over_scenes(
    score: Callable[[Variables, PRNGKeyArray, SceneArrays], dict[str, Array]],
    setup: EvalSetup,
    names: Sequence[str],
) -> Evaluate:
    """Turns `score(variables, key, scene)` into `evaluate(variables, scenes, positions=0, 1, ...)`.

    Scenes of one size that follow each other are scored side by side on this host's devices.
    """
    mesh, each = Mesh(np.array(jax.local_devices()), ("scenes",)), PartitionSpec("scenes")

    @jax.jit(compiler_options=for_network(setup.cuda_options))
    @jax.shard_map(mesh=mesh, in_specs=(PartitionSpec(), each), out_specs=each, check_vma=False)
    def side_by_side(variables: Variables, own: tuple[Array, SceneArrays]) -> dict[str, Array]:
        position, scene = jax.tree.map(lambda x: x[0], own)
        return jax.tree.map(lambda x: x[None], score(variables, setup.key(position), scene))

    def evaluate(
        variables: Variables, scenes: Iterable[SceneArrays], positions: Iterable[int] | None = None
    ) -> PerScene:
        variables, rows = jax.device_get(variables), []
        numbered = zip(positions or itertools.count(), scenes, strict=False)
        for _, alike in itertools.groupby(numbered, lambda entry: entry[1].spectra.shape):
            while group := list(itertools.islice(alike, mesh.size)):
                filled = group + group[:1] * (mesh.size - len(group))
                scores = side_by_side(variables, jax.tree.map(lambda *xs: np.stack(xs), *filled))
                rows.append({k: np.asarray(v, float)[: len(group)] for k, v in scores.items()})
        return {name: np.concatenate([row[name] for row in rows]) for name in names}

    return evaluate
