"""The errors that instan raises on purpose."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

# Follows the name of an absent data variable. Binding knows that fault by this ending.
MISSING = "is missing from the data"


class InstanError(Exception):
    """Something that the user can put right; the message says how."""

    fit: Any = None  # a run that ended well, but could not be written
    diagnostics: list[Any] = []  # the places in a program that the message points at


class ProgramError(InstanError):
    """A program has faults."""


class DataError(InstanError):
    """The data do not fit the program."""


class SamplingError(InstanError):
    """An algorithm could not start or go on."""


class CheckError(InstanError):
    """A fit cannot be checked or compared as asked."""


class InstanWarning(UserWarning):
    """Something that is allowed, but unlikely to be meant."""

    diagnostics: list[Any] = []  # as an error has them


def users_frame() -> tuple[FrameType, int]:
    """The nearest frame that is not instan's, and its stack level for the function that asks."""
    frame, level = sys._getframe(), 0
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "instan":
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
