"""Changes `train.steps` of a run without losing anything that was trained.

The run folder holds one schedule, and every other schedule that it has had is a backup. The process
may be killed at any point of a change. The backup of the schedule that the record names appears
in one rename before anything is replaced, and takes precedence for as long as it exists, so the
next training simply repeats the change.
"""

import dataclasses
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from sissr_jax.config import Config
from sissr_jax.devices import is_leader
from sissr_jax.files.atomic import BACKUPS, TRAINED_PARTS, remove, writing
from sissr_jax.runs.run import BACKUP_RECORD, RECORD, Run

logger = logging.getLogger(__name__)


def starting_point(run: Run, steps: int) -> Run | None:
    """Returns the run or backup from which a training of `steps` continues, if there is one.

    That is the one with these steps, or else the run itself if it is shorter, or else the longest
    of the shorter backups.
    """
    backups = [path for path in (run.folder / BACKUPS).glob("*") if path.name.isdigit()]
    by_steps = {int(path.name): path for path in backups if int(path.name) <= steps}
    if steps not in by_steps and run.config.train.steps <= steps:
        return run
    if by_steps:
        return Run.open(by_steps[max(by_steps)])
    # An extension whose backups are gone can still be shortened, to a step that it has not reached.
    return run if run.extended_at and (run.saved_step() or 0) < steps else None


def change_steps(run: Run, config: Config) -> None:
    """Backs up a locked run, and sets its folder up to continue with the config's steps."""
    start = starting_point(run, config.train.steps)
    assert start, "The caller has checked that the steps may change."
    source, reached, extended_at = start.files, start.saved_step() or 0, start.extended_at
    if start.config.train.steps != config.train.steps:
        extended_at = sorted({*extended_at, reached})
    changed = dataclasses.replace(run, config=config, extended_at=extended_at)
    partial = run.folder / BACKUPS / "partial"

    with writing(run.folder / BACKUPS):
        remove(partial)
        if not run.backup.exists():
            partial.mkdir(parents=True)
            _copy_parts(run.folder, partial)
            shutil.copy2(run.folder / RECORD, partial / BACKUP_RECORD)
            partial.rename(run.backup)
        if source != run.folder:
            _copy_parts(source, run.folder)
        changed.update()
        if changed.backup.exists():
            remove(changed.backup.rename(partial))

    if run.backup.exists():
        logger.warning(
            "%s is now at step %d of %d. Its run of %d steps is kept in %s, and that value of "
            "train.steps brings it back.",
            *(run.folder, reached, config.train.steps, run.config.train.steps, run.backup),
        )


def drop_earlier_results(finished: Iterable[Run]) -> None:
    """Removes the outdated results of extended runs. Their backups still have them."""
    for run in finished:
        if run.extended_at and is_leader():
            remove(run.folder / "results")


def _copy_parts(source: Path, target: Path) -> None:
    for name in TRAINED_PARTS:
        remove(target / name)
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name)
        elif (source / name).exists():
            shutil.copy2(source / name, target / name)
