"""Stopping another thread's run, as Ctrl-C stops that of the main thread."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator

_signal = contextvars.ContextVar[threading.Event | None]("signal", default=None)


class Cancelled(Exception):
    pass


@contextlib.contextmanager
def cancelled_by(signal: threading.Event) -> Iterator[None]:
    """Within it, this thread's waits for machine code raise `Cancelled` once the signal is set."""
    token = _signal.set(signal)
    try:
        yield
    finally:
        _signal.reset(token)


def can_be_stopped() -> bool:
    return threading.current_thread() is threading.main_thread() or _signal.get() is not None


def stop_if_cancelled() -> None:
    if (signal := _signal.get()) and signal.is_set():
        raise Cancelled
