"""Training batches of surfaces: augmented spectra, each with a random camera and illuminant."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from sissr_jax import colour_tables
from sissr_jax.data.mixing import mixed_cameras, mixture, shifted
from sissr_jax.data.surfaces import SurfaceDataset, is_library
from sissr_jax.errors import InputError
from sissr_jax.files.tables.spectra_sets import read_sets
from sissr_jax.losses import Batch
from sissr_jax.optics.cameras import load_camera
from sissr_jax.optics.illuminants import load_light
from sissr_jax.physics.bands import VISIBLE
from sissr_jax.physics.camera import Camera
from sissr_jax.physics.standards import planck

_MIN_REFLECTANCE = 1e-3
_OBSERVER_COPIES = 3

# The fraction of a batch that gets each augmentation. Larger ones raise the validation error.
_MIXED, _GLOSSY, _STRAY, _OWN_CAMERA = 0.15, 0.25, 0.06, 0.25


class SurfacePool(NamedTuple):
    """All that batches are drawn from. `response` is that of the config's own camera."""

    spectra: Float[ArrayLike, "count bands"]
    cumulative_probabilities: Float[ArrayLike, " count"]
    cameras: Float[ArrayLike, "cameras 3 bands"]
    illuminants: Float[ArrayLike, "illuminants bands"]
    response: Float[ArrayLike, "bands 3"]


def surface_pool(dataset: SurfaceDataset) -> SurfacePool:
    """Returns a data set's training spectra, and the cameras and illuminants to mix."""
    own = list(dataset.several.train.values()) or [dataset.camera]
    return SurfacePool(
        np.concatenate([*dataset.splits["train"].values()]),
        np.cumsum(dataset.probabilities()).astype(np.float32),
        _training_cameras(dataset.config.data.source, own, bool(dataset.several)),
        training_illuminants(),
        np.asarray(own[0].response),
    )


def training_illuminants() -> np.ndarray:
    """Returns the CIE illuminants and black bodies of 2500 to 10,000 K, each with a mean of 1."""
    names = [name for name in colour_tables.illuminants() if not name.startswith("ISO")]
    mireds = np.linspace(100, 400, 16)[:, None]
    bodies = planck(VISIBLE, 1e6 / mireds)
    powers = np.array([*map(load_light, names), *bodies])
    return (powers / powers.mean(axis=-1, keepdims=True)).astype(np.float32)


def _training_cameras(source: str, own: list[Camera], are_several: bool) -> np.ndarray:
    """Returns the config's several cameras, a library's, or the built-in ones; then observers."""

    def rows_of(cameras: Iterable[Camera]) -> list[np.ndarray]:
        return [np.transpose(each.response) / np.max(each.response) for each in cameras]

    table = Path(source, "sensitivities", "train.csv")
    if are_several:
        cameras, copies = rows_of(own), 1
    elif is_library(source) and table.is_file():
        (rows,) = read_sets(table).values()
        if len(rows) % 3:
            raise InputError(f"{table} has {len(rows)} rows. Each camera needs three: R, G and B.")
        cameras, copies = list(rows.reshape(-1, 3, len(VISIBLE))), _OBSERVER_COPIES
    else:
        # Sensitivities with negative lobes, such as sRGB's, give no signal under some illuminants.
        physical = [camera for camera in own if np.min(camera.response) >= 0]
        built_in = [load_camera(name, quiet=True) for name in colour_tables.CAMERAS]
        cameras, copies = rows_of(built_in + physical), 1
    observers = rows_of(map(load_camera, colour_tables.OBSERVERS))
    return np.array(cameras + observers * copies, np.float32)


@dataclasses.dataclass(frozen=True)
class SurfaceSampler:
    """Draws batches of `size` colours from a pool, as a pure function of a key."""

    size: int

    def __call__(self, key: PRNGKeyArray, pool: SurfacePool) -> Batch:
        row_key, spectra_key, camera_key = jax.random.split(key, 3)
        rows = jnp.searchsorted(
            pool.cumulative_probabilities, jax.random.uniform(row_key, (self.size,))
        )
        spectra = augmented(spectra_key, jnp.take(pool.spectra, rows, axis=0, mode="clip"))
        responses = random_responses(camera_key, pool, self.size)
        rgb = jnp.sum(spectra[..., None] * responses, axis=-2)
        return Batch(rgb, spectra, Camera(VISIBLE, responses))


def augmented(key: PRNGKeyArray, spectra: Float[Array, "count bands"]) -> Array:
    """Mixes some spectra with their neighbours, and gives them powers, gloss and small shifts.

    A few get stray light at both ends, as spectral imagers show it.
    """
    draw = iter(jax.random.uniform(key, (9, len(spectra), 1)))
    logs = jnp.log(jnp.maximum(spectra, _MIN_REFLECTANCE))
    logs += (next(draw) < _MIXED) * next(draw) / 2 * (jnp.roll(logs, 1, axis=0) - logs)
    spectra = jnp.exp(logs * jnp.exp(0.3 * next(draw) - 0.19))
    ends = np.exp((400 - VISIBLE) / 15) + next(draw) * np.exp((VISIBLE - 700) / 12)
    stray = (next(draw) < _STRAY) * 5 * next(draw) * ends * spectra.mean(-1, keepdims=True)
    gloss = (next(draw) < _GLOSSY) * 0.05 * next(draw) * spectra.max(-1, keepdims=True)
    return shifted(spectra + stray + gloss, 8 * next(draw) - 4)


def random_responses(key: PRNGKeyArray, pool: SurfacePool, count: int) -> Array:
    """Returns random mixtures of shifted cameras and illuminants, with white at (1, 1, 1)."""
    draw = iter(jax.random.uniform(key, (11, count)))

    cameras = mixed_cameras(draw, pool.cameras)
    illuminants = shifted(mixture(draw, pool.illuminants), 10 * next(draw)[:, None] - 5)
    responses = (cameras * illuminants[:, None]).swapaxes(1, 2)
    responses = jnp.where(next(draw)[:, None, None] < _OWN_CAMERA, pool.response, responses)
    return responses / responses.sum(axis=1, keepdims=True)
