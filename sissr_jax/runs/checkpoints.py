"""Trees of arrays in orbax's format, each with a checksum, under a path of any name."""

import contextlib
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import jax
import orbax.checkpoint as ocp

from sissr_jax.errors import InputError
from sissr_jax.files.atomic import writing
from sissr_jax.runs import migration
from sissr_jax.runs.checksums import checksum

# orbax takes a path for a pattern, and tensorstore a backslash for a slash. The latter also
# refuses names that are not Unicode, or that end like its locks.
_MISREAD = re.compile(r"[*?\[\\\udc80-\udcff]|\.__lock/")


def read_tree(folder: Path) -> dict:
    """Reads the checkpoint of one step, and verifies its checksum if it has one."""
    metadata = folder / "_CHECKPOINT_METADATA"
    with (
        migration.indexed_checkpoint(folder / "default") as item,
        _plain_name(item) as alias,
        ocp.StandardCheckpointer() as reader,
    ):
        tree = reader.restore(alias)
    notes = json.loads(metadata.read_bytes())["custom_metadata"] if metadata.exists() else None
    if notes and "sha256" in notes and notes["sha256"] != _checksum(tree):
        raise ValueError("Its content does not match its checksum.")
    return tree


class _Manager(ocp.CheckpointManager):
    def reached_preemption(self, step: int) -> bool:
        """The trainer handles SIGTERM, so JAX's preemption service, which orbax asks, is off."""
        return False


@contextlib.contextmanager
def tree_saver(folder: Path) -> Iterator[Callable[[int, Mapping], None]]:
    """Yields `save(step, tree)`, which works in the background. Exiting waits for it to finish."""
    options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
    if jax.process_count() > 1 and _is_misread(folder):
        raise InputError(f"Hosts cannot share {folder}. Choose a path without *, ?, [ or \\.")
    with contextlib.ExitStack() as stack:
        with writing(folder):
            folder.mkdir(exist_ok=True)
            alias = stack.enter_context(_plain_name(folder))
            manager = _Manager(alias, options=options)

        def save(step: int, tree: Mapping) -> None:
            # Host arrays carry no device layout, so they restore on any machine.
            tree = jax.device_get(tree)
            notes = {"sha256": _checksum(tree)}  # orbax commits these together with the arrays.
            with writing(folder):
                manager.save(step, args=ocp.args.StandardSave(tree), custom_metadata=notes)

        try:
            yield save
        finally:
            with writing(folder):
                manager.close()


def _checksum(tree: Mapping) -> str:
    leaves = jax.tree.leaves_with_path(tree)
    return checksum({jax.tree_util.keystr(k, simple=True, separator="/"): v for k, v in leaves})


def _is_misread(folder: Path) -> bool:
    return bool(_MISREAD.search(folder.as_posix()))


@contextlib.contextmanager
def _plain_name(folder: Path) -> Iterator[Path]:
    """Yields an absolute folder, or a link to it if orbax would misread its name."""
    if not _is_misread(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, folder.name)
        link.symlink_to(folder, target_is_directory=True)
        yield link
