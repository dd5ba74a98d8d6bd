"""How a map reaches the compiled slice that gives each coordinate's location and scale."""

from collections.abc import Callable

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats

# The least scale, as a share of the location, that rounding leaves any meaning to.
RESOLUTION = 1e-13


class UsesSites(Record):
    evaluate: Callable[[int, Floats, Floats], float]
    evaluate_env: int
    pull_back: Callable[[int, Floats, Floats, Floats], float]
    pull_back_env: int
