"""What a run of Markov chains reports, as it goes and at its end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from instan.compiler.ir.subset import Array
from instan.errors import SamplingError

COLUMNS = (
    "lp__",
    "accept_stat__",
    "stepsize__",
    "treedepth__",
    "n_leapfrog__",
    "divergent__",
    "energy__",
)

# Called on the caller's thread about ten times a second, and never in a shorter run, with the
# phase ("warm-up" or "sampling"), each chain's iterations in it, and the number now planned.
Progress: TypeAlias = Callable[[str, list[int], int], None]


class Modes(NamedTuple):
    """What the search for modes found, heaviest first, in Stan's coordinates.

    There are no rows if it found only the mode that the chains had found.
    """

    weights: Array = np.zeros(0)  # shares of the mass, by importance sampling
    centres: Array = np.zeros((0, 0))
    sds: Array = np.zeros((0, 0))
    swapped: Array = np.zeros(0, int)  # the coordinates that other labellings of a mixture move
    is_complete: bool = True  # if not, there may be more that matter

    def nearest(self, q: Array) -> Array:
        """For each row, the mode that suits it best."""
        pairs = zip(self.centres, self.sds, strict=True)
        costs = [np.square((q - mean) / sd).sum(1) / 2 + np.log(sd).sum() for mean, sd in pairs]
        return np.nan_to_num(costs, nan=np.inf).argmin(axis=0)


@dataclass(frozen=True, eq=False)
class Adaptation:
    """What warm-up chose. All chains share it."""

    iterations: int
    step_size: float
    metric: str  # unit_e, diag_e, low_rank or dense_e
    rank: int  # of a low-rank metric
    variances: Array  # the inverse metric's diagonal, in Stan's coordinates
    adapt_delta: float
    path_length: int = 0  # if not 0, most transitions take this many steps and grow no tree
    repeats: int = 1  # transitions for each kept iteration
    excused_halvings: int = 4  # a transition that needed more is reported as divergent
    # For each map in use, by its name in `inference.maps`, the coordinates that it moves.
    maps: dict[str, Array] = field(default_factory=dict)
    modes: Modes = Modes()
    jumps: int = 0  # the number of modes that the chains move between, if more than one
    surrogate: int = 0  # the coordinates of a polynomial that proposes most draws, if one does

    def __str__(self) -> str:
        metric = {"unit_e": "unit", "diag_e": "diagonal", "dense_e": "dense"}.get(
            self.metric, f"rank-{self.rank}"
        )
        maps = "".join(f", {name} map on {len(moved)}" for name, moved in self.maps.items())
        paths = f", paths of {self.path_length}" if self.path_length else ""
        surrogate = f", surrogate on {self.surrogate}" if self.surrogate else ""
        repeats = f", {self.repeats} transitions a draw" if self.repeats > 1 else ""
        jumps = f", jumps among {self.jumps} modes" if self.jumps else ""
        return (
            f"{self.iterations} warm-up iterations, {metric} metric, "
            f"step {self.step_size:.3g}{paths}{surrogate}{repeats}{jumps}{maps}"
        )


@dataclass(frozen=True, eq=False)
class Run:
    """Draws are unconstrained, in Stan's coordinates."""

    draws: Array  # (chains, draws, dimension)
    stats: Array  # (chains, draws, COLUMNS)
    warmup_draws: Array  # with no draws, unless they were asked for
    warmup_stats: Array
    adaptation: Adaptation
    warmup_gradients: int
    sampling_gradients: int
    state: dict[str, Array]  # all that `extend` needs to go on with the same streams

    @property
    def iterations(self) -> int:
        """That each chain has made since warm-up, kept or not."""
        return int(self.state["iteration"][0]) - self.adaptation.iterations


class InitializationError(SamplingError):
    """No start was found. `q` is the last point tried, and `failure` the check that it failed."""

    def __init__(self, message: str, q: Any = None, failure: Any = None) -> None:
        super().__init__(message)
        self.q, self.failure = q, failure
