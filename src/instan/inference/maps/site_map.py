"""The site map, for coordinates whose prior has a location or a scale that others decide.

With multiplier c, a likelihood whose gradient in c q is about pull - precision c q stands in for
the true one, and u is q standardised under the product of that and its prior.
"""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.maths import log
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, Ints2, fma, lanes, routine, sqrt
from instan.inference.maps.site_slice import RESOLUTION, UsesSites
from instan.inference.maps.stage import Form
from instan.inference.vectors import BLOCK, whole

MOST_LEVELS = 8
SITES, PULL, INPUT, SHRINK, EFFECT_BAR, BARS = range(6)  # BARS begins a row for each level


class Sites(UsesSites):
    # Sites of one level depend only on lower ones. Level k + 1 lies within `spans[k]`.
    level: Floats
    spans: Ints2
    precision: Floats
    pull: Floats  # to which each driver of a lower level adds its c q times its row of `coupling`
    drivers: Ints
    coupling: Floats2

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        self.rows = BARS + len(self.spans)

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        return {"site": np.flatnonzero(self.level)}

    def prepare(self, work: Floats2) -> None:
        work[SITES, self.dimension : 3 * self.dimension] = 1.0  # where the model gives none

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        forms = dict.fromkeys(("level", "precision", "pull"), Form((d,)))
        forms["spans"] = Form((min(count("spans"), MOST_LEVELS), 2), d + 1)
        if drivers := min(count("drivers"), d):
            forms |= {"drivers": Form((drivers,), d), "coupling": Form((drivers, d))}
        return forms


@routine("q", "work")
def place(stage: Sites, q: Floats, work: Floats2) -> float:
    d, sites, force = stage.dimension, work[SITES], work[PULL]
    jacobian = 0.0
    for level in range(len(stage.spans)):
        start, end = whole(stage.spans[level, 0]), whole(stage.spans[level, 1] + BLOCK - 1)
        stage.evaluate(stage.evaluate_env, q[:d], sites)
        for i in lanes(start, end):
            force[i] = stage.pull[i] if stage.level[i] == float(level + 1) else force[i]
        for j in range(len(stage.drivers)):
            at = stage.drivers[j]
            if stage.level[at] <= float(level):
                effect = q[at] * sites[2 * d + at]
                for i in lanes(start, end):
                    pulled = fma(effect, stage.coupling[j, i], force[i])
                    force[i] = pulled if stage.level[i] == float(level + 1) else force[i]
        for i in lanes(start, end):
            u, chosen = q[i], stage.level[i] == float(level + 1)
            scale = sites[d + i]
            reach = scale * sites[2 * d + i]
            shrink = 1.0 / sqrt(1.0 + stage.precision[i] * reach * reach)
            mean = (sites[i] + force[i] * scale * reach) * (shrink * shrink)
            q[i] = mean + u * scale * shrink if chosen else u
            work[INPUT, i] = u if chosen else work[INPUT, i]
            work[SHRINK, i] = shrink if chosen else work[SHRINK, i]
            # Rounding would put q on its location, where the model's density is spuriously high.
            resolved = scale > RESOLUTION * abs(sites[i])
            jacobian += log((scale * shrink if resolved else 0.0) if chosen else 1.0)
    return jacobian


@routine("gradient", "work")
def pull(stage: Sites, q: Floats, gradient: Floats, work: Floats2) -> None:
    d, sites, force = stage.dimension, work[SITES], work[PULL]
    for step in range(len(stage.spans)):
        level = len(stage.spans) - 1 - step
        start, end, bars = stage.spans[level, 0], stage.spans[level, 1], work[BARS + level]
        for i in lanes(start, end):
            bar, chosen = gradient[i], stage.level[i] == float(level + 1)
            scale, multiplier, shrink = sites[d + i], sites[2 * d + i], work[SHRINK, i]
            reach, share, spread = scale * multiplier, shrink * shrink, work[INPUT, i] * shrink
            stiffening = stage.precision[i] * reach * share
            slope = force[i] * scale * share - stiffening * (2.0 * q[i] - spread * scale)
            reach_bar = bar * slope - stiffening
            scale_bar = bar * (force[i] * reach * share + spread) + 1.0 / scale
            bars[i] = bar * share if chosen else 0.0
            bars[d + i] = scale_bar + reach_bar * multiplier if chosen else 0.0
            bars[2 * d + i] = reach_bar * scale if chosen else 0.0
            gradient[i] = bar * scale * shrink if chosen else bar
            work[EFFECT_BAR, i] = bar * scale * reach * share if chosen else 0.0
        for j in range(len(stage.drivers)):
            at = stage.drivers[j]
            if stage.level[at] <= float(level):
                effect_bar = 0.0
                for i in lanes(start, end):
                    effect_bar += stage.coupling[j, i] * work[EFFECT_BAR, i]
                gradient[at] += effect_bar * sites[2 * d + at]
                bars[2 * d + at] = effect_bar * q[at]
        stage.pull_back(stage.pull_back_env, q[:d], bars, gradient[:d])
