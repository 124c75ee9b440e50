"""Trains a network: dispatches its steps, and validates, logs and saves between them."""

import contextlib
import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax
from jaxtyping import PRNGKeyArray
from tqdm import tqdm

from sissr_jax import devices
from sissr_jax.config import TrainConfig
from sissr_jax.data.pool import PoolStream
from sissr_jax.methods import Network, Surface, Variables
from sissr_jax.methods.network import require_fit
from sissr_jax.runs.divergence import StepInputs
from sissr_jax.runs.run import Checkpoint, Run
from sissr_jax.training.batch_statistics import watch_statistics
from sissr_jax.training.divergence import stop_at_step
from sissr_jax.training.feeds import FixedPool, PatchFeed, SurfaceFeed
from sissr_jax.training.metrics import metrics_log
from sissr_jax.training.optimizers import make_schedule
from sissr_jax.training.programs import Programs
from sissr_jax.training.progress import Progress, from_checkpoint, to_host
from sissr_jax.training.step import Draw

logger = logging.getLogger(__name__)


def steps_at_once(pixels: int, weights: int) -> int:
    """Returns the steps in one dispatch, limited by memory and by the time to answer SIGTERM.

    On a CPU it is one, since convolutions are far slower inside a loop.
    """
    if jax.default_backend() == "cpu":
        return 1
    return max(min(50, 2**20 // pixels, 10**12 // (pixels * weights)), 1)


def _progress_bar(first: int, steps: int) -> tqdm:
    """Returns a bar that says why it stands still until the first steps have been dispatched."""
    quiet = not devices.is_leader()
    return tqdm(
        desc="Compiling", total=steps, initial=first, unit="step", mininterval=1, disable=quiet
    )


class Trainer:
    """Trains a network on a feed, for one seed or several, from random weights or from `start`."""

    def __init__(
        self,
        feed: PatchFeed | SurfaceFeed,
        method: Network | Surface,
        train: TrainConfig,
        start: Variables | None = None,
    ) -> None:
        self.feed, self.train, self.steps, self.start = feed, train, train.steps, start
        self.method = method
        self.schedule, self.programs = make_schedule(train), Programs(feed, method, train)
        if start is not None:
            require_fit(start, self.programs.shapes.variables, train.init_from)

    def finish(self, runs: Sequence[Run]) -> None:
        """Trains runs that are at the same step. SIGTERM saves them and raises `SystemExit`."""
        with contextlib.ExitStack() as stack:
            terminated = stack.enter_context(devices.termination())
            first = runs[0].saved_step() or 0
            if first:
                logger.info("Resuming from step %d", first)
            bar = stack.enter_context(_progress_bar(first, self.steps))
            seeds = self._start(runs, first, stack)
            step = self._loop(seeds, first, terminated, bar)
        if step < self.steps:
            logger.warning("Terminated at step %d. The same command resumes.", step)
            raise SystemExit(128 + signal.SIGTERM)

    def _start(self, runs: Sequence[Run], step: int, stack: contextlib.ExitStack) -> list[Progress]:
        """Loads each run's weights and data, while the steps compile in the background."""
        keys = [jax.random.split(jax.random.key(run.config.seed)) for run in runs]
        pools = [
            self.feed.pools(run.config, key, stack.enter_context(ThreadPoolExecutor(1)))
            for run, (_, key) in zip(runs, keys, strict=True)
        ]
        count = self._count(step, self._stride(pools[0]))
        with ThreadPoolExecutor(1) as background:
            compiled = background.submit(self.programs.lower_steps(len(runs), count).compile)
            seeds = [self._open(*inputs, stack) for inputs in zip(runs, keys, pools, strict=True)]
            self._draw(seeds, step, count)  # This fills the pools and compiles the sampler.
            compiled.result()
        return seeds

    def _loop(
        self, seeds: list[Progress], step: int, terminated: Callable[[], bool], bar: tqdm
    ) -> int:
        """Returns the step reached. Logging is asynchronous, so it does not stall the device."""
        train, stride = self.train, self._stride(seeds[0].pools)
        logged, leaving = (step, time.perf_counter()), False
        late = None  # The step and the count of dispatches of a log that is still to be written.
        first, is_random = step, step == 0 and self.start is None
        check_statistics = watch_statistics(self.method, seeds[0].state, is_random)
        while step < self.steps and not leaving:
            count = self._count(step, stride)
            self._advance(seeds, step, count)
            if step == first:
                check_statistics(seeds[0].state)
            step, leaving = step + count, terminated()
            bar.set_description_str(refresh=False)
            bar.update(count)
            if late:
                logged, late = self._log(seeds, *late, logged, bar), None
            validates = step == self.steps or step % train.validate_every == 0
            saves = step == self.steps or step % train.checkpoint_every == 0 or leaving
            if validates or saves:
                logged = self._log(seeds, step, len(seeds[0].pending), logged, bar, validates)
            elif step % train.log_every == 0:
                late = step, len(seeds[0].pending)
            if saves:
                for seed in seeds:
                    seed.checkpoint(step, self.feed.validate)
        return step

    def _advance(self, seeds: list[Progress], step: int, count: int) -> None:
        """Dispatches `count` steps of every seed."""
        draws = self._draw(seeds, step, count)
        results = self.programs.steps([seed.state for seed in seeds], draws)
        for seed, inputs, (state, metrics) in zip(seeds, draws, results, strict=True):
            seed.state = state
            seed.pending.append(metrics)
            seed.unchecked.append(inputs)
        # One dispatch stays queued, so that the device is never idle. Slow steps on a CPU are
        # awaited at once instead, so that SIGTERM never has to wait for two.
        is_slow = jax.default_backend() == "cpu" and self._work > 1e10
        self._check(seeds, running=0 if is_slow else 1)

    def _check(self, seeds: list[Progress], running: int) -> None:
        """Waits for all but the last dispatches, and stops at a step that was not finite."""
        for seed in seeds:
            if failure := seed.first_failure(running):
                (batch, key, index), metrics = failure
                variables = to_host(seed.state.variables)
                inputs = StepInputs(variables, batch, key, self.feed.conditions)
                stop_at_step(seed.run, int(index) + 1, metrics, self.programs.predict, inputs)

    def _draw(self, seeds: list[Progress], step: int, count: int) -> list[Draw]:
        return [self.programs.draw(seed.pools.at(step), seed.key, step, count) for seed in seeds]

    def _log(
        self,
        seeds: list[Progress],
        step: int,
        dispatches: int,
        before: tuple[int, float],
        bar: tqdm,
        validates: bool = False,
    ) -> tuple[int, float]:
        """Logs the steps since the step and time `before`, and returns this step and time."""
        self._check(seeds, running=len(seeds[0].pending) - dispatches)
        means = [seed.take_metrics(dispatches) for seed in seeds]
        with devices.on_the_host():
            shared = {"learning_rate": float(self.schedule(step - 1))}
        shared["steps_per_second"] = (step - before[0]) / (time.perf_counter() - before[1])
        for seed, metrics in zip(seeds, means, strict=True):
            validation = self.feed.validate if validates else None
            scores, images = seed.validate(step, validation) if validation else ({}, {})
            seed.log(step, metrics | scores | shared, images)
        bar.set_postfix(loss=means[0]["loss"], best=seeds[0].saved.best_score, refresh=False)
        return step, time.perf_counter()

    def _count(self, step: int, stride: int) -> int:
        return min(stride - step % stride, self.steps - step)

    def _stride(self, pools: PoolStream | FixedPool) -> int:
        """Returns the longest dispatch that no log, checkpoint or change of the pool interrupts."""
        periods = self.train.log_every, self.train.validate_every, self.train.checkpoint_every
        common = math.gcd(*periods, pools.refresh_every if pools.streams else 0)
        most = steps_at_once(self._pixels, self._work // self._pixels)
        return max(n for n in range(1, most + 1) if common % n == 0)

    @property
    def _pixels(self) -> int:
        return self.train.batch * self.train.patch**2

    @property
    def _work(self) -> int:
        """A rough count of the multiplications in one forward pass."""
        return self._pixels * sum(
            leaf.size for leaf in jax.tree.leaves(self.programs.shapes.variables)
        )

    def _open(
        self,
        run: Run,
        keys: PRNGKeyArray,
        pools: PoolStream | FixedPool,
        stack: contextlib.ExitStack,
    ) -> Progress:
        (init_key, key), shapes = keys, self.programs.shapes
        if run.saved_step() is None:
            saved = Checkpoint(0, None, [], None, 0)
            state = self.programs.first_state(init_key, self.start)
        else:
            saved = run.restore()
            require_fit(saved.last, shapes.variables, run.folder)
            state = from_checkpoint(saved, shapes)
        state, key = self.programs.replicate(state, key)
        save = stack.enter_context(run.saver())
        log = stack.enter_context(metrics_log(run, saved.step))
        return Progress(run, state, saved, key, pools, log, save)
