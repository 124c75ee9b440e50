"""Writes a run's metrics as JSON lines and for TensorBoard."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2
from tensorboardX.summary import scalar

from sissr_jax.devices import is_leader
from sissr_jax.files.atomic import write_text, writing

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

    with _board(folder / "tensorboard", start) as show:

        def log(step: int, metrics: Mapping[str, float]) -> None:
            with writing(path), path.open("a") as lines:
                print(json.dumps({"step": step, **metrics}), file=lines)
            show(step, metrics)

        yield log


@contextlib.contextmanager
def _board(folder: Path, start: int) -> Iterator[Log]:
    """Writes TensorBoard events synchronously, since a `SummaryWriter` hangs on a full disk."""

    def add(step: int, **content: object) -> None:
        events.write_event(event_pb2.Event(wall_time=time.time(), step=step, **content))

    def show(step: int, metrics: Mapping[str, float]) -> None:
        with writing(folder):
            for name, value in metrics.items():
                add(step, summary=scalar(name, value))
            events.flush()

    with writing(folder):
        folder.mkdir(exist_ok=True)
        events = EventsWriter(str(folder.resolve() / "events"))
        # This makes TensorBoard drop the later steps of earlier files.
        add(start + 1, session_log={"status": "START"})
    try:
        yield show
    finally:
        with contextlib.suppress(OSError):  # `show` has flushed, or has said why it could not.
            events.close()
