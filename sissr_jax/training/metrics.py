"""Writes a run's metrics as JSON lines and for TensorBoard."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto import event_pb2
from tensorboardX.summary import hparams, image, scalar

from sissr_jax.config import Config
from sissr_jax.devices import is_leader
from sissr_jax.files.atomic import DIVERGED, remove, write_text, writing
from sissr_jax.registry import without_folders
from sissr_jax.runs.run import Run

Images = dict[str, np.ndarray]
"""8-bit RGB images by name."""

Log = Callable[[int, Mapping[str, float], Images], None]


@contextlib.contextmanager
def metrics_log(run: Run, start: int) -> Iterator[Log]:
    """Yields `log(step, metrics, images)`. What a run recorded after step `start` is dropped."""
    if not is_leader():
        yield lambda step, metrics, images: None
        return
    remove(run.folder / DIVERGED)
    path = run.folder / "metrics.jsonl"
    whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    write_text(path, "".join(f"{x}\n" for x in whole_lines if json.loads(x)["step"] <= start))

    with _board(run.folder / "tensorboard", run.config, start) as show:

        def log(step: int, metrics: Mapping[str, float], images: Images) -> None:
            with writing(path), path.open("a") as lines:
                print(json.dumps({"step": step, **metrics}), file=lines)
            show(step, metrics, images)

        yield log


@contextlib.contextmanager
def _board(folder: Path, config: Config, start: int) -> Iterator[Log]:
    """Writes TensorBoard events synchronously, since a `SummaryWriter` hangs on a full disk."""

    def add(step: int, **content: object) -> None:
        events.write_event(event_pb2.Event(wall_time=time.time(), step=step, **content))

    def show(step: int, metrics: Mapping[str, float], images: Images) -> None:
        with writing(folder):
            for name, value in metrics.items():
                add(step, summary=scalar(name, value))
            for name, pixels in images.items():
                add(step, summary=image(name, pixels, dataformats="HWC"))
            events.flush()

    with writing(folder):
        folder.mkdir(exist_ok=True)
        events = EventsWriter(str(folder.resolve() / "events"))
        # This makes TensorBoard drop the later steps of earlier files.
        add(start + 1, session_log={"status": "START"})
        # Without the experiment's summary, TensorBoard takes the columns from all runs together.
        _, session, _ = hparams(_hyperparameters(config), {})
        add(0, summary=session)
    try:
        yield show
    finally:
        with contextlib.suppress(OSError):  # `show` has flushed, or has said why it could not.
            events.close()


def _hyperparameters(config: Config) -> dict[str, object]:
    return {
        key: value if isinstance(value, int | float) else without_folders(value)
        for key, value in config.flat().items()
    }
