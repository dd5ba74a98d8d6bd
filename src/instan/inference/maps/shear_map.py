"""The shear, q = u + B y, where y holds a few bounded parameters on their own scale."""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, routine
from instan.inference.maps.stage import Form, Stage
from instan.inference.vectors import add_product, project

_VALUES, _RATES, _BARS, _ROWS = range(4)


class Shear(Stage):
    sources: Ints
    intervals: Ints  # 1 for a source with two bounds
    shear: Floats2

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        self.rows = _ROWS

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        return {"shear": np.flatnonzero(self.shear.any(axis=0))}

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        n = min(count("sources"), d)
        return {"sources": Form((n,), d), "intervals": Form((n,), 2), "shear": Form((n, d))}


@routine("q", "work")
def place(stage: Shear, q: Floats, work: Floats2) -> float:
    for j in range(len(stage.sources)):
        if stage.intervals[j] == 1:
            value = 1.0 / (1.0 + exp(-q[stage.sources[j]]))
            rate = value * (1.0 - value)
        else:
            value = exp(q[stage.sources[j]])
            rate = value
        work[_VALUES, j], work[_RATES, j] = value, rate
    add_product(q, work[_VALUES], stage.shear)
    return 0.0


@routine("gradient", "work")
def pull(stage: Shear, q: Floats, gradient: Floats, work: Floats2) -> None:
    project(work[_BARS], stage.shear, gradient)
    for j in range(len(stage.sources)):
        gradient[stage.sources[j]] += work[_BARS, j] * work[_RATES, j]
