"""The user's code that has called instan: its line for a warning, and its names for things."""

import dis
import inspect
import warnings
from collections.abc import Sequence
from types import FrameType

from instan.errors import InstanWarning


def _outside() -> tuple[FrameType, int]:
    """The nearest frame that is not instan's, and its stack level for the function that asks."""
    frame, level = inspect.currentframe(), 0
    assert frame
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "instan":
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str) -> None:
    """Point at the user's line, however many of instan's calls lie between."""
    warnings.warn(message, InstanWarning, stacklevel=_outside()[1])


def names_of(things: Sequence[object]) -> list[str]:
    """For each thing, a variable that holds it, or "". Of several, the one that was last read."""
    frame, _ = _outside()
    last_read: dict[str, int] = {}
    for step in dis.get_instructions(frame.f_code):
        if step.offset <= frame.f_lasti and "LOAD" in step.opname and "CONST" not in step.opname:
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            last_read |= dict.fromkeys(names, step.offset)
    held = {**frame.f_globals, **frame.f_locals}
    # A prompt keeps its results in names such as _ and _3.
    own = [name for name in held if name[:1].isalpha()]
    ranked = sorted(own, key=lambda name: -last_read.get(name, -1))
    return [next((name for name in ranked if held[name] is thing), "") for thing in things]
