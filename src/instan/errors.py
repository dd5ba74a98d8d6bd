"""The errors that instan raises on purpose."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

# Follows the name of an absent data variable. Binding knows that fault by this ending.
MISSING = "is missing from the data"
_CALLS_SHOWN = 4


class InstanError(Exception):
    """Something that the user can put right; the message says how."""

    fit: Any = None  # a run that ended well, but could not be written
    diagnostics: list[Any] = []  # the places in a program that the message points at

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the user's own calls and the message, since the fault is there."""
        import traceback

        steps = [step for step in traceback.walk_tb(self.__traceback__) if _is_users(step[0])]
        places = traceback.StackSummary.extract(iter(steps[-_CALLS_SHOWN:]))
        # A cell's own name is one such as <module>.
        calls = [
            f"Line {x.lineno}{f' of {x.name}' * x.name.isidentifier()}: {x.line}" for x in places
        ]
        kind = next(x for x in type(self).__mro__ if x.__module__ == __name__)
        return [*calls, f"{kind.__name__}: {self}", *getattr(self, "__notes__", ())]


class ProgramError(InstanError):
    """A program has faults."""


class DataError(InstanError):
    """The data do not fit the program."""


class SamplingError(InstanError):
    """An algorithm could not start or go on."""


class TimeLimitError(SamplingError, TimeoutError):
    """A run's `timeout` came before its first draws."""


class CheckError(InstanError):
    """A fit cannot be checked or compared as asked."""


class InstanWarning(UserWarning):
    """Something that is allowed, but unlikely to be meant."""

    diagnostics: list[Any] = []  # as an error has them


def _package(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").split(".")[0]


def _is_users(frame: FrameType) -> bool:
    return _package(frame) not in ("instan", "IPython", "contextlib", "functools")


def users_frame() -> tuple[FrameType, int]:
    """The nearest frame that is not instan's, and its stack level for the function that asks."""
    frame, level = sys._getframe(), 0
    while frame.f_back and _package(frame) == "instan":
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, *diagnostics: Any) -> None:
    """Point at the user's line, however many of instan's calls lie between."""
    warning = InstanWarning(message)
    warning.diagnostics = list(diagnostics)
    warnings.warn(warning, stacklevel=users_frame()[1])


@contextlib.contextmanager
def keeping(fit: Any) -> Iterator[None]:
    """An error in writing a finished run must not lose it."""
    try:
        yield
    except InstanError as error:
        error.fit = fit
        error.add_note("The finished run is this error's `fit`.")
        raise
