"""How a search for a mode ended, in the program's own terms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from instan.inference.approximate.mode import FAR, Mode, Outcome
from instan.results.findings import named
from instan.results.verdict import Finding

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray

_MOST_DIRECTIONS = 100


def describe(posterior: Problem, mode: Mode) -> list[Finding]:
    """A serious finding means that no mode was found."""
    text = "This mode is only a local one: from another start, the density rose far above it."
    return _outcome(posterior, mode) + [Finding("local", text)] * mode.local


def _outcome(posterior: Problem, mode: Mode) -> list[Finding]:
    match mode.outcome:
        case Outcome.PEAK:
            return []
        case Outcome.SHARP:
            text = (
                "The density has a flat top or a kink here, such as abs and double_exponential"
                " make, so the last digits may be off."
            )
            return [Finding("sharp", text)]
        case Outcome.UNFINISHED:
            text = (
                f"No mode was found: the density was still rising after {mode.iterations:,}"
                " iterations. Raise iter, give inits, or check that the priors are proper."
            )
            return [Finding("unfinished", text, True)]
        case Outcome.WALL:
            cause = f" {mode.failure}" if mode.failure else ""
            text = (
                f"No mode was found: the density rises up to points that the program rejects."
                f"{cause} Declare each parameter with the bounds that the model needs."
            )
            return [Finding("wall", text, True)]
    settling, escaping = _moved(posterior, mode)
    if mode.outcome is Outcome.RIDGE:
        names = named(posterior.layout, np.union1d(settling, escaping))
        text = (
            f"The mode is not unique: other values of {names} are just as high. Drop a term, or"
            " add proper priors."
        )
        return [Finding("unidentified", text)]
    if escaping.size:
        text = (
            f"There is no mode: the density never falls, however far out the search takes"
            f" {named(posterior.layout, escaping)}, as when a prior is missing or a predictor"
            " separates the outcomes. Add proper priors."
        )
        return [Finding("improper", text, True)]
    names = named(posterior.layout, settling)
    if mode.outcome is Outcome.RISING:
        text = (
            f"There is no mode: the density grows without limit towards the bound of {names},"
            " as it does when a scale can shrink to nothing. Use sample, write the model in"
            " non-centred form, or add a prior that vanishes at the bound."
        )
        return [Finding("unbounded", text, True)]
    if np.abs(mode.q).max() < FAR:
        return []  # the flat way is the length of a unit vector, which means nothing
    return [Finding("boundary", f"The mode lies on the bound of {names}.")]


def _moved(posterior: Problem, mode: Mode) -> tuple[Array, Array]:
    """The parameter columns that the mode's directions press against a bound, and the others."""
    ways = mode.directions[:_MOST_DIRECTIONS]
    sizes = np.abs(ways)
    ways = np.where(sizes > 1e-4 * sizes.max(axis=1, keepdims=True), ways, 0)
    ways /= sizes.max(axis=1, keepdims=True)
    # Far out, a bounded parameter has overflowed or a step is lost to rounding.
    near = np.clip(mode.q, -1, 1)
    start, *along = (posterior.parameters_at(near + length * ways) for length in (0, 10, 20))
    first, second = np.abs(along[0] - start), np.abs(along[1] - along[0])
    escaping = (second > 0.5 * first).any(axis=0)
    return np.flatnonzero((first > 0).any(axis=0) & ~escaping), np.flatnonzero(escaping)


def describe_mean_field(posterior: Problem, end: Mode) -> list[Finding]:
    """Why a climb of the ELBO found no best Gaussian, if it did not."""
    if end.outcome in (Outcome.PEAK, Outcome.SHARP, Outcome.RIDGE):
        return []
    if end.outcome is Outcome.UNFINISHED:
        cause = f"The ELBO was still rising after {end.iterations:,} iterations. Raise iter"
    elif end.outcome is Outcome.WALL:
        cause = (
            f"Its draws reach points that the program rejects. {end.failure or ''} Declare each"
            " parameter with the bounds that the model needs"
        )
    else:
        names = named(posterior.layout, np.union1d(*_moved(posterior, end)))
        cause = f"Nothing holds {names} in place. Add proper priors"
    text = f"The variational fit did not converge. {cause}, or use sample."
    return [Finding("unconverged", " ".join(text.split()), True)]
