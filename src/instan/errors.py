"""The errors that instan raises on purpose."""

import contextlib
from collections.abc import Iterator
from typing import Any

# Follows the name of an absent data variable. Binding knows that fault by this ending.
MISSING = "is missing from the data"


class InstanError(Exception):
    """Something that the user can put right; the message says how."""

    fit: Any = None  # a run that ended well, but could not be written


class ProgramError(InstanError):
    """A program has faults."""


class DataError(InstanError):
    """The data do not fit the program."""


class SamplingError(InstanError):
    """An algorithm could not start or go on."""


class InstanWarning(UserWarning):
    """Something that is allowed, but unlikely to be meant."""


@contextlib.contextmanager
def keeping(fit: Any) -> Iterator[None]:
    """An error in writing a finished run must not lose it."""
    try:
        yield
    except InstanError as error:
        error.fit = fit
        error.add_note("The finished run is this error's `fit`.")
        raise
