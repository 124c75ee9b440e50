"""Trains a config to its last step, from wherever its folder left off."""

import logging
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from sissr_jax import measures
from sissr_jax.errors import InputError
from sissr_jax.files.models import assemble
from sissr_jax.files.runs import Checkpoint, Run, locked
from sissr_jax.measures import USUAL, losses
from sissr_jax.methods import BASELINES, TRAINED_AS
from sissr_jax.studies.evaluation import evaluator
from sissr_jax.training.configs import as_plain
from sissr_jax.training.experiment import Experiment
from sissr_jax.training.fitting import fit_baseline
from sissr_jax.training.metrics import metrics_log
from sissr_jax.training.patches import Pool, Sampler
from sissr_jax.training.pool import PoolStream
from sissr_jax.training.step import State, make_optimizer, make_schedule, make_step

logger = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> Run:
    """Trains or fits what `config` describes. Called again, it resumes or returns at once."""
    folder = Path(workdir)
    with locked(folder):
        experiment = Experiment.from_config(as_plain(config))
        # Everything that can be wrong with the config shows before the folder is bound to it.
        trainer = _Fitter(experiment) if config.method in BASELINES else _Trainer(experiment)
        summary, run = experiment.summary(), experiment.claim(folder)
        if run.saved_step() != trainer.steps:
            logger.info("%s, on %s: %s", folder, jax.default_backend(), summary)
            trainer.finish(run)
    return run


class _Learner:
    """The model of an experiment, as it is trained, and its validation."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.config = experiment, ConfigDict(experiment.config)
        method = TRAINED_AS.get(self.config.method, self.config.method)
        self.model, self.apply = assemble(experiment.config | {"method": method}, experiment.camera)
        self.protocol = experiment.protocol()
        if measures.get(select := self.config.train.select).best != "low":
            raise InputError(f"train.select takes a measure whose best is low, not {select}.")
        names, self.criterion = list(dict.fromkeys([*USUAL, select])), f"validation/{select}"
        self._evaluate = evaluator(self.apply, self.protocol, names=names)

    def validate(self, variables: Any) -> dict[str, float]:
        scores = self._evaluate(variables, self.experiment.split("validation"))
        return {f"validation/{name}": float(values.mean()) for name, values in scores.items()}


class _Fitter(_Learner):
    """Fits a classical method, in what counts as one step."""

    steps = 1

    def finish(self, run: Run) -> None:
        variables = fit_baseline(self.model, self.experiment)
        scores = self.validate(variables)
        _require_finite(scores, 1, run)
        with metrics_log(run.folder, 0) as log, run.saver() as save:
            log(1, scores)
            save(Checkpoint(1, variables, [], variables, 1, scores[self.criterion]))


class _Trainer(_Learner):
    """Trains a network."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        train, self.cubes = self.config.train, experiment.split("train")
        self.steps = train.steps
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
        self.step = jax.jit(make_step(self.apply, loss, self.optimizer, sampler), donate_argnums=0)
        self.init_key, self.key = jax.random.split(jax.random.key(self.config.seed))

        bands = np.size(experiment.camera.wavelengths)
        patch = jnp.zeros((train.batch, train.patch, train.patch, bands))
        jax.eval_shape(loss, patch, patch)

    def finish(self, run: Run) -> None:
        train, data = self.config.train, self.config.data
        state, saved = self._resume(run)
        with (
            run.saver() as save,
            metrics_log(run.folder, saved.step) as log,
            ThreadPoolExecutor(1) as reader,
            tqdm(total=self.steps, initial=saved.step, unit="step", mininterval=1) as bar,
        ):
            pools = PoolStream(self.cubes, data.pool, data.refresh_every, self.config.seed, reader)
            periods = (train.log_every, train.validate_every, train.checkpoint_every)
            step = saved.step
            while step < self.steps:
                stop = min(self.steps, *(step + period - step % period for period in periods))
                state, metrics = self._advance(state, range(step, stop), pools.at, bar)
                step, last = stop, stop == self.steps
                _require_finite(metrics, step, run)

                if last or step % train.validate_every == 0:
                    metrics |= self.validate(state.variables)
                    _require_finite(metrics, step, run)
                    if (score := metrics[self.criterion]) < saved.best_score:
                        best = _to_host(state.variables)
                        saved = saved._replace(best=best, best_step=step, best_score=score)
                log(step, metrics)
                bar.set_postfix(loss=metrics["loss"], best=saved.best_score, refresh=False)
                if last or step % train.checkpoint_every == 0:
                    saved = _advanced(saved, state, step)
                    save(saved)

    def _resume(self, run: Run) -> tuple[State, Checkpoint]:
        @jax.jit
        def initial(key: jax.Array) -> State:
            side = self.config.train.patch
            variables = self.model.init(key, jnp.zeros((1, side, side, 3)))
            return State(variables, self.optimizer.init(variables["params"]))

        if run.saved_step() is None:
            return initial(self.init_key), Checkpoint(0, None, [], None, 0)
        saved = run.restore()
        logger.info("Resuming from step %d", saved.step)
        structure = jax.tree.structure(jax.eval_shape(initial, self.init_key).optimizer)
        state = State(saved.last, jax.tree.unflatten(structure, saved.optimizer))
        return jax.tree.map(jnp.array, state), saved

    def _advance(
        self, state: State, steps: range, pool_at: Callable[[int], Pool], bar: tqdm
    ) -> tuple[State, dict[str, float]]:
        """Runs the steps without waiting for any of them, and returns their mean metrics."""
        started, history = time.perf_counter(), []
        for index in steps:
            state, metrics = self.step(state, pool_at(index), self.key, index)
            history.append(metrics)
            bar.update()
        history = jax.device_get(history)
        leaves = jax.device_get(jax.tree.leaves(state.variables))
        return state, {name: float(np.mean([m[name] for m in history])) for name in history[0]} | {
            "weight_norm": math.hypot(*(float(np.linalg.norm(leaf)) for leaf in leaves)),
            "learning_rate": float(self.schedule(steps[-1])),
            "steps_per_second": len(steps) / (time.perf_counter() - started),
        }


def _advanced(saved: Checkpoint, state: State, step: int) -> Checkpoint:
    variables, optimizer = _to_host(state)
    saved = saved._replace(step=step, last=variables, optimizer=jax.tree.leaves(optimizer))
    unvalidated = math.isinf(saved.best_score)
    return saved._replace(best=variables, best_step=step) if unvalidated else saved


def _to_host(tree: Any) -> Any:
    """Copies arrays that the next step will overwrite."""
    return jax.tree.map(np.array, tree)


def _require_finite(metrics: dict[str, float], step: int, run: Run) -> None:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise FloatingPointError(
                f"The {name} became non-finite ({value}) by step {step}, so training stopped. "
                f"Earlier checkpoints in {run.folder} are kept. Try a lower train.learning_rate "
                "or another train.loss, in a new workdir."
            )
