"""Trains a network: dispatches its steps, and validates, logs and saves between them."""

import contextlib
import dataclasses
import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray, PyTree
from tqdm import tqdm

from sissr_jax import devices, losses
from sissr_jax.data.patches import Sampler
from sissr_jax.data.pool import PoolStream
from sissr_jax.data.sets import Shot
from sissr_jax.errors import InputError
from sissr_jax.evaluation.experiment import Experiment
from sissr_jax.files.runs import Checkpoint, Run
from sissr_jax.methods import Network
from sissr_jax.training.metrics import Log, metrics_log
from sissr_jax.training.optimizers import make_optimizer, make_schedule
from sissr_jax.training.step import Metrics, TrainState, make_steps, make_update, spread
from sissr_jax.training.validation import Validation, require_finite

logger = logging.getLogger(__name__)


def steps_at_once() -> int:
    """The most steps in one dispatch. On a CPU, convolutions are far slower inside a loop."""
    return 1 if jax.default_backend() == "cpu" else 50


@dataclasses.dataclass
class _Seed:
    """One run while it trains. `pending` has the metrics of the steps since its last log."""

    run: Run
    state: TrainState
    saved: Checkpoint
    key: PRNGKeyArray
    pools: PoolStream
    log: Log
    save: Callable[[Checkpoint], None]
    pending: list[Metrics] = dataclasses.field(default_factory=list)


class Trainer:
    """Trains the network of an experiment, for one seed or several."""

    def __init__(self, experiment: Experiment, method: Network) -> None:
        self.experiment, self.train = experiment, experiment.config.train
        train, rig = self.train, experiment.rig
        self.steps, self.mesh = train.steps, devices.make_mesh()
        self.validate, self.scenes = Validation(experiment, method), experiment.split("train")
        self.method = dataclasses.replace(method, precision=train.precision)
        self.schedule = make_schedule(train)
        self.optimizer = make_optimizer(train)

        sampler = Sampler(rig.camera, rig.scenario, train)
        if (smallest := self.scenes.sizes.min()) < sampler.side:
            raise InputError(
                f"A patch needs {sampler.side} pixels a side, but a training scene has only "
                f"{smallest}. Lower train.patch."
            )
        loss = losses.for_training(train.loss, rig.conditions)
        self._rgb = jnp.zeros((train.batch, train.patch, train.patch, 3))
        spectra = jnp.zeros((*self._rgb.shape[:-1], np.size(rig.camera.wavelengths)))
        batch = losses.Batch(self._rgb, spectra, rig.camera)
        jax.eval_shape(lambda x: loss(losses.Prediction(x), batch), spectra)
        self._has_level = self.method.level(np.ones((2, 2, 3), "f4"), rig.camera) is not None

        predict = spread(self.method.predict, self.mesh, train.micro_batch)
        self._dispatch = jax.jit(
            make_steps(make_update(predict, loss, self.optimizer), sampler),
            donate_argnums=0,
            static_argnums=4,
            out_shardings=devices.replicated(self.mesh),
        )

    def finish(self, runs: Sequence[Run]) -> None:
        """Trains runs that stand at the same step. SIGTERM saves them and raises `SystemExit`."""
        with contextlib.ExitStack() as stack:
            terminated = stack.enter_context(devices.termination())
            seeds = [self._open(run, stack) for run in runs]
            step, quiet = seeds[0].saved.step, not devices.is_leader()
            bar = tqdm(total=self.steps, initial=step, unit="step", mininterval=1, disable=quiet)
            stack.enter_context(bar)
            train = self.train
            periods = [train.log_every, train.validate_every, train.checkpoint_every]
            stride = self._stride(periods, seeds[0].pools)
            while step < self.steps:
                start, started, leaving = step, time.perf_counter(), False
                stop = min(self.steps, *(step + period - step % period for period in periods))
                while step < stop and not leaving:
                    count = min(stride - step % stride, stop - step)
                    self._advance(seeds, step, count)
                    step, leaving = step + count, terminated()
                    bar.update(count)
                metrics = [_means(seed.pending) for seed in seeds]
                speed = {"steps_per_second": (step - start) / (time.perf_counter() - started)}
                for seed, own in zip(seeds, metrics, strict=True):
                    self._record(seed, step, own | speed, leaving)
                bar.set_postfix(loss=metrics[0]["loss"], best=seeds[0].saved.best_score)
                if leaving:
                    logger.info("Terminated at step %d. The same command resumes.", step)
                    raise SystemExit(128 + signal.SIGTERM)

    def _stride(self, periods: list[int], pools: PoolStream) -> int:
        """Returns the most steps for a dispatch that no log, save or change of the pool splits."""
        common = math.gcd(*periods, pools.refresh_every if pools.streams else 0)
        return max(n for n in range(1, steps_at_once() + 1) if common % n == 0)

    def _initial_state(self, key: PRNGKeyArray) -> TrainState:
        variables = self.method.init(key, self._rgb[:1], self.experiment.camera)
        return TrainState(variables, self.optimizer.init(variables["params"]))

    def _open(self, run: Run, stack: contextlib.ExitStack) -> _Seed:
        init_key, key = jax.random.split(jax.random.key(run.config.seed))
        if run.saved_step() is None:
            state, saved = jax.jit(self._initial_state)(init_key), Checkpoint(0, None, [], None, 0)
        else:
            saved = run.restore()
            logger.info("Resuming from step %d", saved.step)
            structure = jax.tree.structure(jax.eval_shape(self._initial_state, init_key).optimizer)
            state = TrainState(saved.last, jax.tree.unflatten(structure, saved.optimizer))
        everywhere = jax.jit(lambda *x: x, out_shardings=devices.replicated(self.mesh))
        state, key_data = everywhere(*_to_host((state, jax.random.key_data(key))))

        def level(shot: Shot) -> ArrayLike | None:
            rig = self.experiment.rig
            return self.method.level(np.asarray(rig.image(key, shot)), rig.camera)

        save, reader = stack.enter_context(run.saver()), stack.enter_context(ThreadPoolExecutor(1))
        pools = PoolStream(self.scenes, run.config, reader, level if self._has_level else None)
        log = stack.enter_context(metrics_log(run.folder, saved.step))
        return _Seed(run, state, saved, jax.random.wrap_key_data(key_data), pools, log, save)

    def _advance(self, seeds: list[_Seed], step: int, count: int) -> None:
        """Dispatches `count` steps of every seed."""
        states = [seed.state for seed in seeds]
        pools = [seed.pools.at(step) for seed in seeds]
        keys = [seed.key for seed in seeds]
        results = self._dispatch(states, pools, keys, step, count)
        for seed, (state, metrics) in zip(seeds, results, strict=True):
            seed.state = state
            seed.pending.append(metrics)
        # The host stays two dispatches ahead: the device never waits, and SIGTERM not long.
        jax.block_until_ready(seeds[0].pending[-3:-2])

    def _record(self, seed: _Seed, step: int, metrics: dict[str, float], leaving: bool) -> None:
        """Logs, and validates and saves where that is due."""
        is_last, variables = step == self.steps, _to_host(seed.state.variables)
        norms = (float(np.linalg.norm(leaf)) for leaf in jax.tree.leaves(variables))
        metrics |= {"learning_rate": float(self.schedule(step - 1))}
        metrics |= {"weight_norm": math.hypot(*norms)}
        require_finite(metrics, step, seed.run)
        if is_last or step % self.train.validate_every == 0:
            metrics |= self.validate(variables)
            require_finite(metrics, step, seed.run)
            if (score := metrics[self.validate.criterion]) < seed.saved.best_score:
                seed.saved = seed.saved._replace(best=variables, best_step=step, best_score=score)
        seed.log(step, metrics)
        seed.pending.clear()
        if is_last or leaving or step % self.train.checkpoint_every == 0:
            optimizer = jax.tree.leaves(_to_host(seed.state.optimizer))
            seed.saved = seed.saved._replace(step=step, last=variables, optimizer=optimizer)
            if math.isinf(seed.saved.best_score):  # Nothing has been validated yet.
                seed.saved = seed.saved._replace(best=variables, best_step=step)
            seed.save(seed.saved)


def _means(pending: list[Metrics]) -> dict[str, float]:
    return jax.tree.map(lambda *x: float(np.concatenate(x).mean()), *jax.device_get(pending))


def _to_host(tree: PyTree) -> PyTree:
    """Copies arrays that the next step will overwrite."""
    return jax.tree.map(np.array, tree)
