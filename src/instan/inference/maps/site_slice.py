"""How a map reaches the compiled slice that gives each coordinate's location and scale."""

from collections.abc import Callable

from instan.compiler.density import Density
from instan.compiler.ir.subset import Array, Floats
from instan.inference.maps.stage import Stage
from instan.inference.vectors import padded

# The least scale, as a share of the location, that rounding leaves any meaning to.
RESOLUTION = 1e-13


class UsesSites(Stage):
    evaluate: Callable[[int, Floats, Floats], float]
    evaluate_env: int
    pull_back: Callable[[int, Floats, Floats, Floats], float]
    pull_back_env: int

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        if (sites := density.sites) is None:
            raise ValueError("the sampler's state belongs to another model")
        self.evaluate, self.evaluate_env = sites.evaluate.code, sites.evaluate.env
        self.pull_back, self.pull_back_env = sites.pull_back.code, sites.pull_back.env
        self.columns = 3 * padded(self.dimension)
