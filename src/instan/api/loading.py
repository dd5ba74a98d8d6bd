"""Fits that come from no model: from files, or from a plain Python function."""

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


def metropolis(
    log_density: Callable[[Any], float], start: Any, proposal: Any = None, **options: Any
) -> Fit:
    """Sample states in proportion to `exp(log_density(state))`, with every chain from `start`.

    The proposal and the options are those of `runs.metropolis.metropolis`.
    """
    from instan.runs.metropolis import metropolis

    return Fit.of(metropolis(log_density, start, proposal, **options))
