"""What the algorithms know of a model."""

from typing import Any, Protocol

from instan.compiler.ir.subset import Array

UNBOUNDED, HALF_LINE, INTERVAL, JOINT, SIMPLEX = range(5)


class Entry(Protocol):
    """Machine code, and the address of the data that it reads."""

    @property
    def code(self) -> Any: ...
    @property
    def env(self) -> int: ...


class Sites(Protocol):
    """The location, scale and multiplier that the model gives each coordinate.

    `evaluate` is `code(workspace, env, q, out)`: it writes the locations to `out[:d]`, the scales
    to `out[d:2d]` and the multipliers to `out[2d:]`, and skips those that do not exist.
    `pull_back` is `code(workspace, env, q, out_bar, q_bar)`: it adds to `q_bar`.
    """

    @property
    def evaluate(self) -> Entry: ...
    @property
    def pull_back(self) -> Entry: ...


class Latent(Protocol):
    """The coordinates `members`, in which the density is nearly Gaussian given the others.

    `ir.traces` has the terms. Each entry is `code(workspace, env, q, ...)`, with these arrays:
    - `trace`: features and a trace, to fill. It returns the number of slots, counting slot 0;
    - `features`: the features alone;
    - `pull_back`: the features' adjoints, and `q_bar` to add to;
    - `slopes`: a shift for each cut, and an array to which it adds the density's slope in each.
    """

    @property
    def members(self) -> Array: ...
    @property
    def trace(self) -> Entry: ...
    @property
    def features(self) -> Entry: ...
    @property
    def pull_back(self) -> Entry: ...
    @property
    def slopes(self) -> Entry: ...


class Prior(Protocol):
    """`entry` is `code(workspace, env, q, out, 0)`, which returns 0 unless it rejects the point.

    It writes log densities: of `count` top-level priors, the rest of the prior, and the Jacobian.
    """

    @property
    def entry(self) -> Entry: ...
    @property
    def count(self) -> int: ...


class Density(Protocol):
    """A log density on unconstrained coordinates `q`."""

    @property
    def dimension(self) -> int: ...

    @property
    def gradient(self) -> Entry:
        """`code(workspace, env, q, gradient)` returns the log density: -inf or NaN to reject."""

    @property
    def gradient_cost(self) -> float:
        """Roughly the nanoseconds that a gradient takes, from a count of its operations."""

    @property
    def bounds(self) -> Array:
        """Each coordinate's UNBOUNDED, HALF_LINE (a bound ± exp q), INTERVAL, SIMPLEX or JOINT."""

    @property
    def owners(self) -> Array:
        """For each coordinate, a number that stands for its parameter."""

    @property
    def sites(self) -> Sites | None: ...

    @property
    def latent(self) -> Latent | None: ...

    @property
    def prior(self) -> Prior | None: ...

    @property
    def is_mixture(self) -> bool:
        """Whether the likelihood sums over components, whose labels may mean nothing."""
