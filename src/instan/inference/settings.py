"""What a user can ask of the sampler."""

import math
import numbers
from dataclasses import dataclass

import numpy as np

from instan.compiler.ir.subset import Array
from instan.errors import SamplingError

METRICS = ("auto", "unit_e", "diag_e", "low_rank", "dense_e")
DEEPEST = 30
THREADS = "parallel_chains", "threads_per_chain"  # which have no effect on the draws


@dataclass(frozen=True, eq=False)
class Settings:
    """`None` leaves a choice to the sampler. Bad values raise `SamplingError`."""

    chains: int = 4
    parallel_chains: int | None = None
    threads_per_chain: int | None = None
    seed: int = 0
    iter_warmup: int | None = None
    iter_sampling: int = 1000
    thin: int = 1
    save_warmup: bool = False
    # Unconstrained, of shape (d,) or (chains, d). A NaN is drawn from ±init_radius.
    inits: Array | None = None
    init_radius: float = 2.0
    adapt_delta: float | None = None
    max_treedepth: int = 10
    # One of METRICS, or an inverse metric in Stan's coordinates, of shape (d,) or (d, d).
    metric: str | Array = "auto"
    step_size: float | None = None
    reparameterize: bool = True
    adapt_engaged: bool = True  # if not, `step_size` and `metric` are kept, and not just the first

    def __post_init__(self) -> None:
        for name in ("chains", "thin", *THREADS):
            check_whole(name, getattr(self, name), 1, optional=name in THREADS)
        for name in ("seed", "iter_sampling", "iter_warmup"):
            check_whole(name, getattr(self, name), 0, optional=name == "iter_warmup")
        check_whole("max_treedepth", self.max_treedepth, 1, DEEPEST)
        if self.adapt_delta is not None and not _between(0, self.adapt_delta, 1):
            raise SamplingError(f"adapt_delta must lie between 0 and 1, not {self.adapt_delta!r}.")
        if self.step_size is not None and not _between(0, self.step_size, math.inf):
            raise SamplingError(f"step_size must be a positive number, not {self.step_size!r}.")
        if self.init_radius != 0 and not _between(0, self.init_radius, math.inf):
            raise SamplingError(f"The radius of inits must be 0 or more, not {self.init_radius!r}.")
        if isinstance(self.metric, str) and self.metric not in METRICS:
            raise SamplingError(
                f"metric must be an array or one of {', '.join(METRICS)}, not {self.metric!r}."
            )

    @property
    def is_free(self) -> bool:
        """Whether the user has left it to the sampler where the chains start."""
        return (self.inits is None or bool(np.isnan(self.inits).all())) and self.init_radius > 0

    def starts(self, dimension: int) -> Array:
        """The given initial values, with a row for each chain."""
        given = np.asarray(np.nan if self.inits is None else self.inits, float)
        if given.shape not in ((), (dimension,), (1, dimension), (self.chains, dimension)):
            raise SamplingError(
                f"inits has shape {given.shape}, but there are {self.chains} chains "
                f"and {dimension} unconstrained parameters."
            )
        return np.broadcast_to(given, (self.chains, dimension))


def check_whole(
    name: str, value: object, least: int, most: float = math.inf, optional: bool = False
) -> None:
    if value is None and optional:
        return
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        limits = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise SamplingError(f"{name} must be a whole number {limits}, not {value!r}.")


def _between(low: float, value: object, high: float) -> bool:
    return isinstance(value, numbers.Real) and low < float(value) < high
