"""The spread map, which widens groups of coordinates about their means as other means move.

A group may be a single coordinate. No mean changes, so every group may depend on every other.
"""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints2, fma, lanes, routine, sqrt
from instan.inference.maps.stage import Form, Stage
from instan.inference.vectors import project, set_product, whole

REACH = 4.0  # in sds: far beyond this, a mean has no more effect
_OFFSET, _MEAN, _INPUT, _RATE, _FACTOR, _SUM, _BAR, _ROWS = range(8)


class Spread(Stage):
    # Group k + 1 is the coordinates that have that number in `group`. They lie within `extents[k]`.
    group: Floats
    extents: Ints2
    # The rows of `census` are each group's size, and the mean and sd of its mean.
    census: Floats2
    widening: Floats2  # the standardised means, times this, are the log factors

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        self.rows = _ROWS

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        sizes = np.append(0, self.census[0])
        return {"spread": np.flatnonzero(sizes[self.group.astype(int)] > 1)}

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        n = min(count("extents"), d)
        return {
            "group": Form((d,)),
            "extents": Form((n, 2), d + 1),
            "census": Form((3, n)),
            "widening": Form((n, n)),
        }


@routine("q", "work")
def place(spread: Spread, q: Floats, work: Floats2) -> float:
    count, group, census = len(spread.extents), spread.group, spread.census
    for k in range(count):
        total = 0.0
        for i in lanes(spread.extents[k, 0], spread.extents[k, 1]):
            total += q[i] if group[i] == float(k + 1) else 0.0
        work[_MEAN, k] = total
    for k in lanes(count):
        mean = work[_MEAN, k] / census[0, k]
        standard = (mean - census[1, k]) / census[2, k]
        damping = 1.0 / sqrt(1.0 + (standard / REACH) ** 2)
        work[_MEAN, k], work[_INPUT, k] = mean, standard * damping
        work[_RATE, k] = damping**3 / census[2, k]
    set_product(work[_FACTOR], work[_INPUT], spread.widening)
    jacobian = 0.0
    for k in lanes(whole(census.shape[1])):
        jacobian += (census[0, k] - 1.0) * work[_FACTOR, k]
        work[_FACTOR, k] = exp(work[_FACTOR, k])
    for k in range(count):
        if census[0, k] > 1.0:
            mean, factor = work[_MEAN, k], work[_FACTOR, k]
            for i in lanes(spread.extents[k, 0], spread.extents[k, 1]):
                chosen, offset = group[i] == float(k + 1), (q[i] - mean) * factor
                work[_OFFSET, i] = offset if chosen else work[_OFFSET, i]
                q[i] = mean + offset if chosen else q[i]
    return jacobian


@routine("gradient", "work")
def pull(spread: Spread, q: Floats, gradient: Floats, work: Floats2) -> None:
    count, group, census = len(spread.extents), spread.group, spread.census
    for k in range(count):
        total, bar = 0.0, census[0, k] - 1.0
        if bar > 0.0:
            for i in lanes(spread.extents[k, 0], spread.extents[k, 1]):
                own = gradient[i] if group[i] == float(k + 1) else 0.0
                total += own
                bar += own * work[_OFFSET, i]
        work[_SUM, k], work[_BAR, k] = total, bar
    project(work[_MEAN], spread.widening, work[_BAR])
    for k in range(count):
        factor = work[_FACTOR, k] if census[0, k] > 1.0 else 1.0
        shared = (work[_MEAN, k] * work[_RATE, k] + (1.0 - factor) * work[_SUM, k]) / census[0, k]
        for i in lanes(spread.extents[k, 0], spread.extents[k, 1]):
            pulled = fma(factor, gradient[i], shared)
            gradient[i] = pulled if group[i] == float(k + 1) else gradient[i]
