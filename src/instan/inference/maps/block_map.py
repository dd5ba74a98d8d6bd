"""The block map, for sites that the data tie to each other and to unbounded coefficients.

Their effects, c q, have one dense Gaussian in place of their likelihood. The map standardises
them under that times their priors, which takes a Cholesky factor at every point.
"""

from collections.abc import Callable

from instan.compiler.density import Density
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    Ints,
    copysign,
    fma,
    lanes,
    routine,
    sqrt,
)
from instan.inference.maps.site_slice import RESOLUTION, UsesSites
from instan.inference.maps.stage import Form
from instan.inference.vectors import BLOCK, ROWS, project, whole

_FAINTEST = 1e-50  # multiplier
# Rows of the workspace. From BLOCK_ROWS on there is one for each member: a row of the precision's
# upper factor U, and beside it the same row of the inverse of U's transpose.
_SITES, _BARS, _MULTIPLIER, _PRIOR, _PULL, _MEAN, _NOISE, _SCATTER = range(8)
_LOCATION, _DIAGONAL, _EFFECT_BAR, _PULL_BAR, _PRIOR_BAR, BLOCK_ROWS = range(8, 14)


def block_cost(n: int) -> float:
    """Roughly the nanoseconds that a block of so many members adds to a gradient."""
    return 100 + 30 * n + 0.5 * n**2 + n**3 / 80


class Block(UsesSites):
    members: Ints
    sited: Floats  # 0 for a member whose prior is fixed, and so counts as likelihood
    # The likelihood's gradient is exp(exponents @ q[noises]) (force - curvature @ effects).
    noises: Ints
    exponents: Floats
    force: Floats
    curvature: Floats2

    def __init__(self, density: Density, **coefficients: Array) -> None:
        super().__init__(density, **coefficients)
        self.rows, self.cost = BLOCK_ROWS + len(self.curvature), block_cost(len(self.members))

    @staticmethod
    def routines() -> tuple[Callable[..., float], Callable[..., None]]:
        return place, pull

    def moved(self) -> dict[str, Array]:
        return {"block": self.members}

    @staticmethod
    def forms(count: Callable[[str], int], d: int) -> dict[str, Form]:
        n, noises = min(count("members"), d), count("noises")
        return {
            "members": Form((n,), d),
            "sited": Form((n,)),
            "noises": Form((noises,), d),
            "exponents": Form((noises,)),
            "force": Form((n,)),
            "curvature": Form((n, n)),
        }


def _end(width: int, row: int) -> int:
    """Where the part of a row of the factors that is not zero ends."""
    return width + whole(row + BLOCK)


def _eliminate(rows: Floats2, target: int, source: int, end: int) -> None:
    """Take four finished rows from four later ones."""
    a, b, c, d = rows[source], rows[source + 1], rows[source + 2], rows[source + 3]

    def shares(row: int) -> tuple[float, float, float, float]:
        return -a[row], -b[row], -c[row], -d[row]

    factors = shares(target), shares(target + 1), shares(target + 2), shares(target + 3)
    for i in lanes(whole(target), end):
        w, x, y, z = a[i], b[i], c[i], d[i]
        for k in (0, 1, 2, 3):
            f, value = factors[k], rows[target + k, i]
            rows[target + k, i] = fma(f[0], w, fma(f[1], x, fma(f[2], y, fma(f[3], z, value))))


def _finish(rows: Floats2, first: int, end: int) -> None:
    """Eliminate among four rows in one pass, from the factor of their square on the diagonal."""
    a, b, c, d = rows[first], rows[first + 1], rows[first + 2], rows[first + 3]
    aa = 1.0 / sqrt(a[first])
    ab, ac, ad = aa * a[first + 1], aa * a[first + 2], aa * a[first + 3]
    bb = 1.0 / sqrt(b[first + 1] - ab * ab)
    bc, bd = bb * (b[first + 2] - ab * ac), bb * (b[first + 3] - ab * ad)
    cc = 1.0 / sqrt(c[first + 2] - ac * ac - bc * bc)
    cd = cc * (c[first + 3] - ac * ad - bc * bd)
    dd = 1.0 / sqrt(d[first + 3] - ad * ad - bd * bd - cd * cd)
    for i in lanes(whole(first), end):
        w = aa * a[i]
        x = bb * (b[i] - ab * w)
        y = cc * (c[i] - ac * w - bc * x)
        a[i], b[i], c[i], d[i] = w, x, y, dd * (d[i] - ad * w - bd * x - cd * y)


@routine("rows")
def _factor(curvature: Floats2, prior: Floats, rows: Floats2) -> None:
    """Gaussian elimination on the precision and, beside it, the identity."""
    width = whole(curvature.shape[1])
    for first in range(0, len(curvature), ROWS):
        start, end = whole(first), _end(width, first)
        for j in range(first, first + ROWS):
            for i in lanes(start, width):
                rows[j, i] = curvature[j, i] + (prior[j] if i == j else 0.0)
            for i in lanes(width, end):
                rows[j, i] = 1.0 if i == width + j else 0.0
        for source in range(0, first, ROWS):
            _eliminate(rows, first, source, _end(width, source))
        _finish(rows, first, end)


def _noise_scale(block: Block, q: Floats) -> float:
    total = 0.0
    for j in range(len(block.noises)):
        total += block.exponents[j] * q[block.noises[j]]
    return exp(-0.5 * total)


def _inverse_row(block: Block, work: Floats2, j: int) -> Floats:
    width = whole(len(block.force))
    return work[BLOCK_ROWS + j, width : _end(width, j)]


def _dot(row: Floats, vector: Floats) -> float:
    total = 0.0
    for i in lanes(whole(len(row))):
        total += row[i] * vector[i]
    return total


def _is_located(block: Block, work: Floats2) -> bool:
    locations = work[_LOCATION, : len(block.force)]
    return _dot(locations, locations) != 0.0


@routine("work")
def _condition(block: Block, q: Floats, work: Floats2) -> float:
    """Factor the precision, find the effects' mean less the priors', and return the noise scale."""
    d, n, sites = block.dimension, len(block.members), work[_SITES]
    for i in lanes(d):
        sites[d + i], sites[2 * d + i] = 1.0, 1.0
    block.evaluate(block.evaluate_env, q[:d], sites)
    noise, pull, mean = _noise_scale(block, q), work[_PULL], work[_MEAN]
    for k in lanes(whole(len(block.force))):
        work[_PRIOR, k], work[_LOCATION, k], pull[k], mean[k] = 1.0, 0.0, 0.0, 0.0
    for k in lanes(n):
        at = block.members[k]
        multiplier = copysign(max(abs(sites[2 * d + at]), _FAINTEST), sites[2 * d + at])
        work[_MULTIPLIER, k], work[_LOCATION, k] = multiplier, multiplier * sites[at]
        work[_PRIOR, k] = block.sited[k] * (noise / (sites[d + at] * multiplier)) ** 2
    _factor(block.curvature, work[_PRIOR], work[BLOCK_ROWS:])
    if _is_located(block, work):
        project(pull, block.curvature, work[_LOCATION])
    for k in lanes(whole(len(block.force))):
        pull[k] = block.force[k] - pull[k]
    for j in range(n):
        row = _inverse_row(block, work, j)
        along = _dot(row, pull)
        for i in lanes(whole(len(row))):
            mean[i] = fma(along, row[i], mean[i])
    return noise


@routine("q", "work")
def place(block: Block, q: Floats, work: Floats2) -> float:
    d, n, scatter = block.dimension, len(block.members), work[_SCATTER]
    noise = _condition(block, q, work)
    for i in lanes(whole(len(block.force))):
        scatter[i] = 0.0
    for j in range(n):
        row, along = _inverse_row(block, work, j), noise * q[block.members[j]]
        work[_NOISE, j], work[_DIAGONAL, j] = along, row[j]
        for i in lanes(whole(len(row))):
            scatter[i] = fma(along, row[i], scatter[i])
    jacobian = 0.0
    for k in lanes(n):
        at, multiplier = block.members[k], work[_MULTIPLIER, k]
        location = work[_SITES, at]
        q[at] = location + (work[_MEAN, k] + scatter[k]) / multiplier
        resolved = work[_SITES, d + at] > RESOLUTION * abs(location)
        jacobian += log(noise * work[_DIAGONAL, k] / abs(multiplier) if resolved else 0.0)
    return jacobian


@routine("q", "work")
def standardise_rows(block: Block, q: Floats2, work: Floats2) -> None:
    """The inverse of `place`, on each row."""
    n, scatter = len(block.members), work[_SCATTER]
    for row in range(len(q)):
        noise = _condition(block, q[row], work)
        for k in range(n):
            at = block.members[k]
            scatter[k] = (q[row, at] - work[_SITES, at]) * work[_MULTIPLIER, k] - work[_MEAN, k]
        for j in range(n):
            total = 0.0
            for i in lanes(j, n):
                total += work[BLOCK_ROWS + j, i] * scatter[i]
            q[row, block.members[j]] = total / noise


@routine("gradient", "work")
def pull(block: Block, q: Floats, gradient: Floats, work: Floats2) -> None:
    d, n, sites, bars = block.dimension, len(block.members), work[_SITES], work[_BARS]
    effect_bar, pull_bar, prior_bar = work[_EFFECT_BAR], work[_PULL_BAR], work[_PRIOR_BAR]
    for k in lanes(whole(len(block.force))):
        effect_bar[k], pull_bar[k], prior_bar[k] = 0.0, 0.0, 0.0
    for k in lanes(n):
        effect_bar[k] = gradient[block.members[k]] / work[_MULTIPLIER, k]
    noise, log_noise_bar = _noise_scale(block, q), float(n)
    # Only the precision's diagonal varies, so running sums give all of the factor's adjoint.
    for j in range(n):
        row, along = _inverse_row(block, work, j), work[_NOISE, j]
        bar = _dot(row, effect_bar)
        own = 0.5 * (1.0 + along * bar)
        for i in lanes(whole(len(row))):
            prior_bar[i] -= row[i] * fma(along, pull_bar[i], own * row[i])
            pull_bar[i] = fma(bar, row[i], pull_bar[i])
        gradient[block.members[j]] = bar * noise
        log_noise_bar += bar * along
    if _is_located(block, work):  # else the locations are fixed, and their adjoints do not matter
        project(work[_PULL], block.curvature, pull_bar)
    for k in lanes(n):
        at, multiplier = block.members[k], work[_MULTIPLIER, k]
        reach_bar = -2.0 * (prior_bar[k] - pull_bar[k] * work[_MEAN, k]) * work[_PRIOR, k]
        log_noise_bar += -reach_bar
        moved = effect_bar[k] * (work[_MEAN, k] + work[_SCATTER, k])
        multiplier_bar = (reach_bar - moved - 1.0) / multiplier - work[_PULL, k] * sites[at]
        bars[at] = (effect_bar[k] - work[_PULL, k]) * multiplier
        bars[d + at] = reach_bar / sites[d + at]
        bars[2 * d + at] = multiplier_bar if abs(multiplier) > _FAINTEST else 0.0
    for j in range(len(block.noises)):
        gradient[block.noises[j]] -= 0.5 * block.exponents[j] * log_noise_bar
    block.pull_back(block.pull_back_env, q[:d], bars, gradient[:d])
