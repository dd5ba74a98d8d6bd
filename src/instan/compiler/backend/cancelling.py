"""Stopping a run from another thread or at a set time, as Ctrl-C stops that of the main thread."""

import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

POLL = 0.1  # seconds between looks at the signals


class Deadline:
    """A signal that sets itself after some seconds, or with None never."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def is_set(self) -> bool:
        return time.monotonic() >= self._end


Signal = threading.Event | Deadline
NEVER = Deadline()

_signals = contextvars.ContextVar[tuple[Signal, ...]]("signals", default=())


class Cancelled(Exception):
    """Its argument is the signal that was set."""


@contextlib.contextmanager
def cancelled_by(signal: Signal) -> Iterator[None]:
    """Within it, this thread's waits for machine code raise `Cancelled` once the signal is set."""
    token = _signals.set((*_signals.get(), signal))
    try:
        yield
    finally:
        _signals.reset(token)


def can_be_stopped() -> bool:
    return threading.current_thread() is threading.main_thread() or bool(_signals.get())


def stop_if_cancelled() -> None:
    for signal in _signals.get():
        if signal.is_set():
            raise Cancelled(signal)


def waiting_for(job: Callable[[], T], stop: Callable[[], None] | None = None) -> T:
    """Do a job on another thread, since this one hears Ctrl-C only while it runs Python.

    If the wait is cut short, `stop` makes the job end. Without one, it is left to end by itself.
    """
    if not can_be_stopped():
        return job()
    outcome: list[Any] = []
    finished = threading.Event()

    def work() -> None:
        try:
            outcome.append(job())
        except BaseException as error:
            outcome.append(error)
        finished.set()

    thread = threading.Thread(target=work, name="instan-job", daemon=stop is None)
    thread.start()
    try:
        while not finished.wait(POLL):
            stop_if_cancelled()
    except BaseException:
        if stop:
            stop()
            thread.join()
        raise
    if isinstance(outcome[0], BaseException):
        raise outcome.pop()
    result: T = outcome[0]
    return result
