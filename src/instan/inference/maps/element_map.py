"""Maps of single coordinates, each q = offset + curve(u, width).

- softplus: a positive parameter is b softplus(u), not exp(u), so its upper tail is gentle.
- floor: for a scale whose posterior reaches down to 0. Its logarithm has an exponential tail, which
  chains are slow to enter and to leave. With u = s - 1 / s, the curve log s - a / s ** 2 makes that
  tail Gaussian, and the upper one linear in the scale.
- tail: width sinh(u), for heavy tails.

A curve returns its value, its slope, the logarithm of that, and the slope of the logarithm.
"""

from collections.abc import Callable

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.maths import exp, log, log1p_unit
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, lanes, routine, sqrt
from instan.inference.maps.stage import Form, Stage
from instan.inference.vectors import BLOCK

SOFTPLUS, TAIL, FLOOR = 1.0, 2.0, 3.0
_NAMES = {SOFTPLUS: "softplus", FLOOR: "floor", TAIL: "tail"}
_SLOPE, _BEND, _ROWS = range(3)
Curved = tuple[float, float, float, float]


class Elements(Stage):
    kind: Floats
    offset: Floats
    width: Floats  # or the floor map's a
    # The starts of the blocks that hold each kind.
    softened: Ints
    floored: Ints
    stretched: Ints

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        self.rows, blocks = _ROWS, self.kind.reshape(-1, BLOCK)
        self.softened, self.floored, self.stretched = (
            BLOCK * np.flatnonzero((blocks == kind).any(axis=1)) for kind in _NAMES
        )

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        return {name: np.flatnonzero(self.kind == kind) for kind, name in _NAMES.items()}

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        return dict.fromkeys(("kind", "offset", "width"), Form((d,)))


def _softplus(u: float, width: float) -> Curved:
    held = max(u, -40.0)  # below this it is the identity to the last bit, and exp would underflow
    odds = exp(-abs(held))
    excess = log1p_unit(odds)
    softplus = max(held, 0.0) + excess
    logistic = (1.0 if held > 0.0 else odds) / (1.0 + odds)
    slope, logged = logistic / softplus, log(softplus)
    return logged + (u - held), slope, min(held, 0.0) - excess - logged, 1.0 - logistic - slope


def floored(u: float, a: float) -> Curved:
    large = 0.5 * (abs(u) + sqrt(u * u + 4.0))
    inverse = 1.0 / large if u > 0.0 else large
    t = inverse * inverse
    rate, pulled = inverse / (1.0 + t), 1.0 + 2.0 * a * t
    bend = rate * (2.0 * t / (1.0 + t) - 4.0 * a * t / pulled - 1.0)
    return -log(inverse) - a * t, rate * pulled, log(rate * pulled), bend


def _tail(u: float, width: float) -> Curved:
    rising = 0.5 * exp(u)
    falling = 0.25 / rising
    sinh, cosh = rising - falling, rising + falling
    return width * sinh, width * cosh, log(width * cosh), sinh / cosh


@routine("q", "work")
def place(stage: Elements, q: Floats, work: Floats2) -> float:
    def apply(blocks: Ints, kind: float, curve: Callable[[float, float], Curved]) -> float:
        total = 0.0
        for block in range(len(blocks)):
            start = blocks[block]
            for i in lanes(start, start + BLOCK):
                chosen = stage.kind[i] == kind
                value, slope, log_slope, bend = curve(q[i], stage.width[i])
                q[i] = stage.offset[i] + value if chosen else q[i]
                work[_SLOPE, i] = slope if chosen else work[_SLOPE, i]
                work[_BEND, i] = bend if chosen else work[_BEND, i]
                total += log_slope if chosen else 0.0
        return total

    jacobian = apply(stage.softened, SOFTPLUS, _softplus) + apply(stage.floored, FLOOR, floored)
    jacobian += apply(stage.stretched, TAIL, _tail)
    return jacobian


@routine("gradient", "work")
def pull(stage: Elements, q: Floats, gradient: Floats, work: Floats2) -> None:
    lists = (stage.softened, SOFTPLUS), (stage.floored, FLOOR), (stage.stretched, TAIL)
    for blocks, kind in lists:
        for block in range(len(blocks)):
            start = blocks[block]
            for i in lanes(start, start + BLOCK):
                pulled = gradient[i] * work[_SLOPE, i] + work[_BEND, i]
                gradient[i] = pulled if stage.kind[i] == kind else gradient[i]
