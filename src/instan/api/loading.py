"""Fits that come from no model: from files, arrays or a plain Python function."""

from collections.abc import Callable, Sequence
from typing import Any

from instan.api.fit import Fit
from instan.api.model import Model
from instan.api.posterior import Posterior
from instan.files.files import PathLike
from instan.runs.storage import recorded, saving

_KINDS = saving.Kinds(Model, Posterior)


def from_csv(source: PathLike | Sequence[PathLike]) -> Fit:
    """The chains in some Stan CSV files, in a folder, or that a pattern with `*` matches."""
    return Fit.of(recorded.from_csv(source))


from_output_files = from_csv


def load(path: PathLike | Sequence[PathLike]) -> Fit:
    """The fit that `save` wrote, or the draws in Stan CSV files: a list, a folder or a pattern."""
    return Fit.of(saving.load(path, _KINDS))


def as_draws(x: Any, *, chains: int | None = None, chain_axis: int | None = None) -> Fit:
    """A fit from an array of draws, or from a mapping or a frame of them.

    Either the first axis holds so many `chains`, one after another, or the first two axes are
    chains and draws, and `chain_axis` says which is which. A frame may have a column `chain`.
    """
    from instan.runs.bare import as_draws

    return Fit.of(as_draws(x, chains, chain_axis))


def metropolis(
    log_density: Callable[[Any], float], start: Any = None, proposal: Any = None, **options: Any
) -> Fit:
    """Sample states in proportion to `exp(log_density(state))`.

    Every chain begins at `start`, or each at its own of the `starts`. The proposal and the options
    are those of `runs.metropolis.metropolis`.
    """
    from instan.runs.metropolis import metropolis

    return Fit.of(metropolis(log_density, start, proposal, **options))
