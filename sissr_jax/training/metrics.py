"""Writes a run's metrics as JSON lines and for TensorBoard."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from sissr_jax.files.atomic import write_text
from sissr_jax.training.devices import is_leader

Log = Callable[[int, Mapping[str, float]], None]


@contextlib.contextmanager
def metrics_log(folder: Path, start: int) -> Iterator[Log]:
    """Yields `log(step, metrics)`. What a killed run logged after step `start` is dropped first."""
    if not is_leader():
        yield lambda step, metrics: None
        return
    path = folder / "metrics.jsonl"
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    write_text(path, "".join(f"{x}\n" for x in whole_lines if json.loads(x)["step"] <= start))

    board = SummaryWriter(str(folder.resolve() / "tensorboard"), purge_step=start + 1)
    with path.open("a") as lines, board:

        def log(step: int, metrics: Mapping[str, float]) -> None:
            print(json.dumps({"step": step, **metrics}), file=lines, flush=True)
            for name, value in metrics.items():
                board.add_scalar(name, value, step)

        yield log
