"""The warp: given a few coordinates, the rest have a polynomial mean and Cholesky factor."""

from collections.abc import Callable

from instan.compiler.density import Density
from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, Ints2, lanes, routine, sqrt
from instan.inference.maps.stage import Form, Stage
from instan.inference.vectors import project, set_product

MOST_WARPED = 40
MOST_TERMS = 24
SATURATION = 8.0  # the polynomials level off at this many sds
GIVEN, GIVEN_RATE, TERMS, FACTOR, SCALED, SOLVED, BARS, _ROWS = range(8)


class Warp(Stage):
    warped: Ints
    given: Ints
    standard: Floats2  # the mean and the sd of those
    terms: Ints2  # term k + 1 is term `terms[k, 0]` times input `terms[k, 1]`
    # `terms @ warp` holds the means, the log scales, and then the precision's unit upper
    # triangular factor, row by row.
    warp: Floats2

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        self.rows, self.columns = _ROWS, max(self.columns, self.warp.shape[1], MOST_TERMS)

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        return {"warp": self.warped}

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        most = d if d <= MOST_WARPED else 0
        warped, given = min(count("warped"), most), min(count("given"), most)
        terms = min(count("terms"), MOST_TERMS - 1)
        return {
            "warped": Form((warped,), d),
            "given": Form((given,), d),
            "standard": Form((2, given)),
            "terms": Form((terms, 2), (MOST_TERMS, given)),
            "warp": Form((terms + 1, warped * (warped + 3) // 2)),
        }


def _row_start(row: int, count: int) -> int:
    """Where column 0 of a row of the warp's triangle would be."""
    return 2 * count + row * (2 * count - row - 3) // 2 - 1


@routine("q", "work")
def place(warp: Warp, q: Floats, work: Floats2) -> float:
    count, terms, factor, solved = len(warp.warped), work[TERMS], work[FACTOR], work[SOLVED]
    for j in range(len(warp.given)):
        standard = (q[warp.given[j]] - warp.standard[0, j]) / warp.standard[1, j]
        damping = 1.0 / sqrt(1.0 + (standard / SATURATION) ** 2)
        work[GIVEN, j], work[GIVEN_RATE, j] = standard * damping, damping**3 / warp.standard[1, j]
    terms[0] = 1.0
    for k in range(len(warp.terms)):
        terms[k + 1] = terms[warp.terms[k, 0]] * work[GIVEN, warp.terms[k, 1]]
    set_product(factor, terms, warp.warp)
    jacobian = 0.0
    for i in lanes(count):
        work[SCALED, i] = exp(factor[count + i])
        jacobian += factor[count + i]
    for step in range(count):
        i = count - 1 - step
        start, at = _row_start(i, count), warp.warped[i]
        value = q[at] * work[SCALED, i]
        work[SCALED, count + i] = value
        for j in range(count - 1, i, -1):
            value -= factor[start + j] * solved[j]
        solved[i], q[at] = value, factor[i] + value
    return jacobian


@routine("gradient", "work")
def pull(warp: Warp, q: Floats, gradient: Floats, work: Floats2) -> None:
    """The factor's entries give way to their adjoints."""
    count, factor, solved, bars = len(warp.warped), work[FACTOR], work[SOLVED], work[BARS]
    for i in range(count):
        bars[i] = factor[i] = gradient[warp.warped[i]]
    for i in range(count):
        start, bar = _row_start(i, count), bars[i]
        gradient[warp.warped[i]] = bar * work[SCALED, i]
        factor[count + i] = bar * work[SCALED, count + i] + 1.0
        for j in range(i + 1, count):
            bars[j] -= factor[start + j] * bar
            factor[start + j] = -bar * solved[j]
    project(bars, warp.warp, factor)
    for k in range(len(warp.terms) - 1, -1, -1):
        parent, j = warp.terms[k, 0], warp.terms[k, 1]
        bars[parent] += bars[k + 1] * work[GIVEN, j]
        gradient[warp.given[j]] += bars[k + 1] * work[TERMS, parent] * work[GIVEN_RATE, j]
