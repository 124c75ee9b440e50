"""Lets a command that is told to stop remove its partial files first."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

_STOPS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Has SIGTERM and SIGHUP raise `SystemExit`, as SIGINT raises `KeyboardInterrupt`."""
    report = sys.unraisablehook

    def ask_again(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops what is raised inside a callback of the garbage collector, and JAX has one.
        if isinstance(lost.exc_value, _Stopped | KeyboardInterrupt):
            number = getattr(lost.exc_value, "number", signal.SIGINT)
            threading.Timer(0.05, signal.raise_signal, [number]).start()
        else:
            report(lost)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in _STOPS:
                if signal.getsignal(number) == signal.SIG_DFL:  # `nohup`, for one, has its say.
                    signal.signal(number, _stop)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
            sys.unraisablehook = ask_again
            stack.callback(setattr, sys, "unraisablehook", report)
        yield


class _Stopped(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def _stop(number: int, frame: object) -> NoReturn:
    raise _Stopped(number)
