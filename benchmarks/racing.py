"""Times contestants in turns, each in its own process, and watches the machine meanwhile."""

import contextlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from contestant import Case

TOLERANCE = 0.1
"""How far the matrix rate may fall below its best before a round counts as disturbed."""

_CACHE = Path.home() / ".cache" / "sissr" / "benchmarks"
# Every contestant gets the same: huge pages, and a lasting cache of what it compiles.
_ENVIRONMENT = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "JAX_COMPILATION_CACHE_DIR": str(_CACHE / "jax"),
    "TORCHINDUCTOR_CACHE_DIR": str(_CACHE / "torch"),
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


class Entry(NamedTuple):
    """One of the frameworks of `contestant.py`, the interpreter that has it, and what it runs."""

    framework: str
    python: str
    case: Case


class Result(NamedTuple):
    """The seconds of one run in each round, and what the contestant says of itself."""

    rounds: list[float]
    version: str
    start_up: float
    peak_bytes: int

    @property
    def seconds(self) -> float:
        return min(self.rounds)

    @property
    def spread(self) -> float:
        """How much longer the worst round took than the best."""
        return max(self.rounds) / self.seconds - 1


class Runner:
    """A contestant's process, which is ready and waits for its turn."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._start_up = float(self._answer())
        self.rounds: list[float] = []

    def take_turn(self) -> None:
        print(file=self._process.stdin, flush=True)
        self.rounds.append(float(self._answer()))

    def finish(self) -> Result:
        facts = json.loads(self._process.communicate()[0])
        return Result(self.rounds, facts["version"], self._start_up, facts["bytes"])

    def _answer(self) -> str:
        assert self._process.stdout
        return self._process.stdout.readline() or sys.exit(f"{self._process.args!r} failed.")


@contextlib.contextmanager
def started(entry: Entry) -> Iterator[Runner]:
    """Starts a contestant, and waits until it has compiled and warmed up."""
    script = str(Path(__file__).with_name("contestant.py"))
    command = [entry.python, script, entry.framework, json.dumps(entry.case)]
    pipe, environment = subprocess.PIPE, os.environ | _ENVIRONMENT
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        yield Runner(process)


def race(entries: Sequence[Entry], rounds: int, gauge: Runner | None = None) -> list[Result]:
    """Gives each entry a turn in every round. The gauge has one before and after each round.

    While the gauge is unsteady the race goes on, for up to four times as long. Only the last
    `rounds` count, for all entries alike.
    """
    with contextlib.ExitStack() as stack:
        runners = [stack.enter_context(started(entry)) for entry in entries]
        if gauge:
            gauge.take_turn()
        for done in range(1, 4 * rounds + 1):
            for runner in [*runners, gauge] if gauge else runners:
                runner.take_turn()
            readings = gauge.rounds if gauge else [1.0]
            if done >= rounds and steady(readings[-rounds - 1 :], min(readings)):
                break
        results = [runner.finish() for runner in runners]
    return [result._replace(rounds=result.rounds[-rounds:]) for result in results]


def steady(gauge_seconds: Sequence[float], best: float) -> bool:
    """Tells whether the matrix rate held during a race, but for at most one reading.

    One slow reading leaves most rounds undisturbed, and only each side's best round counts.
    """
    return sum(best / seconds < 1 - TOLERANCE for seconds in gauge_seconds) <= 1


def rate(case: Case, result: Result) -> str:
    if case.task == "train":
        return f"{case.shape[0] / result.seconds:.3g} patches/s"
    return f"{math.prod(case.shape) / result.seconds / 1e6:.3g} Mpx/s"
