"""Names for fits that are shown side by side."""

import dis
from collections.abc import Mapping, Sequence
from typing import Any

from instan.errors import CheckError, users_frame
from instan.results.draws import Draws


def named(fits: tuple[Any, ...], kinds: tuple[type, ...] = (Draws,)) -> dict[str, Any]:
    """Fits as arguments, in a list or by name.

    Unnamed, they go by their files, the caller's variables, or places such as "1st fit".
    """
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if not given:
        raise CheckError("There are no fits.")
    for fit in given.values() if isinstance(given, Mapping) else given:
        if not isinstance(fit, kinds):
            raise TypeError(f"Expected fits with draws, not {type(fit).__name__}.")
    if isinstance(given, Mapping):
        return {str(name): fit for name, fit in given.items()}
    names = [fit.source.name if getattr(fit, "source", None) else "" for fit in given]
    if len(set(names) - {"", "model"}) < len(names):
        names = _variables_holding(given)
    if len(set(names) - {""}) < len(names):
        names = [f"{_ordinal(number)} fit" for number in range(1, len(names) + 1)]
    return dict(zip(names, given, strict=True))


def _ordinal(number: int) -> str:
    last = 0 if 10 < number % 100 < 14 else number % 10
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(last, "th")


def _variables_holding(things: Sequence[object]) -> list[str]:
    """For each thing, a variable that holds it, or "". Of several, the one that was last read."""
    frame, _ = users_frame()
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
