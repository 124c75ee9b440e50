"""Trains a network: dispatches its steps, and validates, logs and saves between them."""

import contextlib
import dataclasses
import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from sissr_jax.errors import InputError
from sissr_jax.files.models import assemble
from sissr_jax.files.runs import Checkpoint, Run
from sissr_jax.measures import losses
from sissr_jax.methods import Contextual
from sissr_jax.studies.evaluation import Scene
from sissr_jax.training import devices
from sissr_jax.training.experiment import Experiment
from sissr_jax.training.learner import Learner, require_finite
from sissr_jax.training.metrics import Log, metrics_log
from sissr_jax.training.patches import Sampler
from sissr_jax.training.pool import PoolStream
from sissr_jax.training.step import (
    State,
    make_optimizer,
    make_schedule,
    make_steps,
    make_update,
    spread,
)

logger = logging.getLogger(__name__)


def steps_at_once() -> int:
    """The most steps in one dispatch. On a CPU, convolutions are far slower inside a loop."""
    return 1 if jax.default_backend() == "cpu" else 50


@dataclasses.dataclass
class _Seed:
    """One run while it trains."""

    run: Run
    state: State
    saved: Checkpoint
    key: jax.Array
    pools: PoolStream
    log: Log
    save: Callable[[Checkpoint], None]


class Trainer(Learner):
    """Trains the network of an experiment, for one seed or several."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        train, self.cubes = self.config.train, experiment.split("train")
        self.steps, self.mesh = train.steps, devices.make_mesh()
        sensor = experiment.camera, self.protocol.scenario
        sampler = Sampler(*sensor, train.batch, train.patch, train.flip, train.gain_range)
        if (smallest := self.cubes.sizes.min()) < sampler.side:
            raise InputError(
                f"A patch needs {sampler.side} pixels a side, but a training scene has only "
                f"{smallest}. Lower train.patch."
            )
        self.schedule = make_schedule(
            train.schedule, train.learning_rate, train.steps, train.warmup, train.final_rate
        )
        self.optimizer = make_optimizer(self.schedule, train.weight_decay)
        loss = losses.get(train.loss, self.protocol.conditions)
        bands = np.size(experiment.camera.wavelengths)
        patch = jnp.zeros((train.batch, train.patch, train.patch, bands))
        jax.eval_shape(loss, patch, patch)

        _, apply = assemble(self.trained_as, experiment.camera, train.precision)
        self._level = apply.level if isinstance(apply, Contextual) else None
        update = make_update(spread(apply, self.mesh, train.micro_batch), loss, self.optimizer)
        self._dispatch = jax.jit(
            make_steps(update, sampler),
            donate_argnums=0,
            static_argnums=4,
            out_shardings=devices.replicated(self.mesh),
        )

    def finish(self, runs: Sequence[Run]) -> None:
        """Trains runs that stand at the same step. SIGTERM saves them and raises `SystemExit`."""
        train = self.config.train
        with contextlib.ExitStack() as stack:
            terminated = stack.enter_context(devices.termination())
            seeds = [self._open(run, stack) for run in runs]
            step, quiet = seeds[0].saved.step, not devices.is_leader()
            bar = tqdm(total=self.steps, initial=step, unit="step", mininterval=1, disable=quiet)
            stack.enter_context(bar)
            periods = (train.log_every, train.validate_every, train.checkpoint_every)
            while step < self.steps:
                stop = min(self.steps, *(step + period - step % period for period in periods))
                step, metrics, leaving = self._advance(seeds, step, stop, terminated, bar)
                for seed, own in zip(seeds, metrics, strict=True):
                    self._record(seed, step, own, leaving)
                bar.set_postfix(loss=metrics[0]["loss"], best=seeds[0].saved.best_score)
                if leaving:
                    logger.info("Terminated at step %d. The same command resumes.", step)
                    raise SystemExit(128 + signal.SIGTERM)

    def _open(self, run: Run, stack: contextlib.ExitStack) -> _Seed:
        @jax.jit
        def initial(key: jax.Array) -> State:
            variables = self.model.init(key, jnp.zeros((1, *[self.config.train.patch] * 2, 3)))
            return State(variables, self.optimizer.init(variables["params"]))

        def level(scene: Scene) -> np.ndarray:
            return self._level(np.asarray(self.protocol.image(key, scene)))  # type: ignore[misc]

        init_key, key = jax.random.split(jax.random.key(seed := run.config["seed"]))
        if run.saved_step() is None:
            state, saved = initial(init_key), Checkpoint(0, None, [], None, 0)
        else:
            saved = run.restore()
            logger.info("Resuming from step %d", saved.step)
            structure = jax.tree.structure(jax.eval_shape(initial, init_key).optimizer)
            state = State(saved.last, jax.tree.unflatten(structure, saved.optimizer))
        everywhere = jax.jit(lambda *x: x, out_shardings=devices.replicated(self.mesh))
        state, key_data = everywhere(*_to_host((state, jax.random.key_data(key))))

        data, save = self.config.data, stack.enter_context(run.saver())
        reader = stack.enter_context(ThreadPoolExecutor(1))
        pools = PoolStream(
            self.cubes, data.pool, data.refresh_every, seed, reader, self._level and level
        )
        log = stack.enter_context(metrics_log(run.folder, saved.step))
        return _Seed(run, state, saved, jax.random.wrap_key_data(key_data), pools, log, save)

    def _advance(
        self, seeds: list[_Seed], start: int, stop: int, terminated: Callable[[], bool], bar: tqdm
    ) -> tuple[int, list[dict[str, float]], bool]:
        """Returns the step reached, each seed's mean metrics, and whether SIGTERM came."""
        train, data = self.config.train, self.config.data
        periods = [train.log_every, train.validate_every, train.checkpoint_every]
        periods += [data.refresh_every] * seeds[0].pools.streams
        stride = max(n for n in range(1, steps_at_once() + 1) if math.gcd(*periods) % n == 0)

        started, step, leaving, history = time.perf_counter(), start, False, []
        while step < stop and not leaving:
            count = min(stride - step % stride, stop - step)
            inputs = zip(*((s.state, s.pools.at(step), s.key) for s in seeds), strict=True)
            results = self._dispatch(*inputs, step, count)
            for seed, (state, _) in zip(seeds, results, strict=True):
                seed.state = state
            history.append([metrics for _, metrics in results])
            # The host stays two dispatches ahead: the device never waits, and SIGTERM not long.
            jax.block_until_ready(history[-3:-2])
            step, leaving = step + count, terminated()
            bar.update(count)

        means = jax.tree.map(lambda *x: float(np.concatenate(x).mean()), *jax.device_get(history))
        shared = {
            "learning_rate": float(self.schedule(step - 1)),
            "steps_per_second": (step - start) / (time.perf_counter() - started),
        }
        return step, [metrics | shared for metrics in means], leaving

    def _record(self, seed: _Seed, step: int, metrics: dict[str, float], leaving: bool) -> None:
        train, last, variables = (
            self.config.train,
            step == self.steps,
            _to_host(seed.state.variables),
        )
        norms = (float(np.linalg.norm(leaf)) for leaf in jax.tree.leaves(variables))
        metrics["weight_norm"] = math.hypot(*norms)
        require_finite(metrics, step, seed.run)
        if last or step % train.validate_every == 0:
            metrics |= self.validate(variables)
            require_finite(metrics, step, seed.run)
            if (score := metrics[self.criterion]) < seed.saved.best_score:
                seed.saved = seed.saved._replace(best=variables, best_step=step, best_score=score)
        seed.log(step, metrics)
        if last or leaving or step % train.checkpoint_every == 0:
            optimizer = jax.tree.leaves(_to_host(seed.state.optimizer))
            seed.saved = seed.saved._replace(step=step, last=variables, optimizer=optimizer)
            if math.isinf(seed.saved.best_score):  # Nothing has been validated yet.
                seed.saved = seed.saved._replace(best=variables, best_step=step)
            seed.save(seed.saved)


def _to_host(tree: Any) -> Any:
    """Copies arrays that the next step will overwrite."""
    return jax.tree.map(np.array, tree)
