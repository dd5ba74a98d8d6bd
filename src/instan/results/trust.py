"""Carrying the verdict on an untrusted fit into whatever is made from its draws."""

from collections.abc import Mapping
from typing import Any

from instan.errors import warn
from instan.results.draws import Draws
from instan.results.verdict import Finding, Verdict

_OPENING = "Do not trust"


def problems(fit: Any) -> list[Finding]:
    """Why a fit cannot be trusted. Anything else, such as an array of draws, has no problems."""
    return fit.method.problems(fit) if isinstance(fit, Draws) else []


def cautions(source: Any) -> list[str]:
    """A sentence for each untrusted fit: of one, of several by name, or of those behind a table."""
    if hasattr(type(source), "notes"):
        return [note for note in source.notes if note.startswith(_OPENING)]
    found = []
    for name, fit in source.items() if isinstance(source, Mapping) else [("this fit", source)]:
        if kinds := ", ".join(dict.fromkeys(each.kind for each in problems(fit))):
            fault = "it is unchecked" if kinds == "unchecked" else f"it failed its checks ({kinds})"
            found.append(f"{_OPENING} {name}: {fault}. Print it to see why.")
    return found


def warn_if_untrusted(source: Any) -> None:
    """For results that have no place for a note, as arrays have none."""
    for caution in cautions(source):
        warn(caution)


def announce(fit: Any) -> None:
    """Say at the end of a run all that is wrong with it.

    A large fit's checks take seconds, so after Ctrl-C they wait until it is printed or used.
    """
    if not getattr(fit.method, "interrupted", False) and (found := problems(fit)):
        warn(str(Verdict(tuple(found))))
