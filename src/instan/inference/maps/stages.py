"""The learned maps from the sampler's coordinates u to Stan's q, and their pull-back.

The stages act in turn on one vector, each on the coordinates chosen for it:
- warp: given a few coordinates, the rest have a mean and a Cholesky factor that are polynomials;
- spread: groups widen about their means as other means move, as `spread_map` describes;
- softplus: a positive parameter is b softplus(u), not exp(u);
- floor: or, if its posterior reaches down to 0, as `floor_map` describes;
- tail: q = centre + width sinh(u);
- shear: q = u + B y, where y holds a few bounded parameters on their own scale;
- site: with prior location m, prior scale s, multiplier c, and a likelihood whose gradient in
  c q is about pull - precision c q, u is q standardised under the product of the two;
- block: the same for sites with one dense likelihood, as `block_map` describes;
- latent: or for all that is nearly Gaussian at once, as `latent` describes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from instan.compiler.backend import native
from instan.compiler.density import Density
from instan.compiler.ir.maths import exp, log, log1p_unit
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, Ints2, fma, lanes, routine, sqrt
from instan.inference.maps import block_map, floor_map, spread_map
from instan.inference.maps.block_map import BLOCK_ROWS, Block
from instan.inference.maps.latent import stage as latent_map
from instan.inference.maps.latent.stage import LATENT_ROWS, LatentMap
from instan.inference.maps.site_slice import RESOLUTION, UsesSites
from instan.inference.maps.spread_map import SPREAD_ROWS, Spread
from instan.inference.vectors import (
    BLOCK,
    add_product,
    aligned,
    pad,
    padded,
    project,
    set_product,
    whole,
)

MOST_LEVELS = 8
MOST_WARPED = 40
MOST_TERMS = 24
SATURATION = 8.0  # the warp's polynomials level off at this many sds
SOFTPLUS, TAIL, FLOOR = 1.0, 2.0, 3.0
# Rows of a chain's workspace, which `new_work` makes. BARS begins one for each level.
SITES, PULL, INPUT, SHRINK, SLOPE, BEND, SOURCES, RATES, FEW = range(9)
GIVEN, GIVEN_RATE, TERMS, FACTOR, SCALED, SOLVED, BARS = range(9, 16)
SPREAD = BARS + MOST_LEVELS
LAST = SPREAD + SPREAD_ROWS  # the rows of the block or the latent map, which exclude each other
BLOCK_NAMES = ("members", "sited", "noises", "exponents", "force", "curvature")
SPREAD_NAMES = ("group", "extents", "census", "widening")


def _bound(values: Array) -> Array:
    return pad(values) if values.dtype == float else values


class Maps(UsesSites):
    """The maps' coefficients. Vectors and matrices are padded."""

    dimension: int
    # The warp moves `warped`, given the coordinates `given`, whose mean and sd are in `standard`.
    # Term k + 1 is term `terms[k, 0]` times input `terms[k, 1]`. `terms @ warp` holds the means,
    # the log scales, and then the precision's unit upper triangular factor, row by row.
    warped: Ints
    given: Ints
    standard: Floats2
    terms: Ints2
    warp: Floats2
    # `softened`, `stretched` and `floored` list the starts of the blocks that hold each `kind`.
    kind: Floats
    softened: Ints
    stretched: Ints
    floored: Ints
    offset: Floats  # log b, or the centre
    width: Floats  # or the floor map's a
    # The shear reads the coordinates `sources`. `intervals` is 1 for those with two bounds.
    sources: Ints
    intervals: Ints
    shear: Floats2
    # Sites of one level depend only on lower ones. Level k + 1 lies within `spans[k]`.
    level: Floats
    spans: Ints2
    precision: Floats
    pull: Floats  # to which each driver of a lower level adds its c q times its row of `coupling`
    drivers: Ints
    coupling: Floats2
    # Pointers, so that these stages are compiled only for a model that needs them.
    blocking: bool
    block: Block
    place_block: Callable[[Block, Floats, Floats2], float]
    pull_block: Callable[[Block, Floats, Floats, Floats2], None]
    has_latent: bool
    latent: LatentMap
    place_latent: Callable[[LatentMap, Floats, Floats2], float]
    pull_latent: Callable[[LatentMap, Floats, Floats, Floats2], None]
    spreading: bool
    spread: Spread
    widen: Callable[[Spread, Floats, Floats2], float]
    pull_spread: Callable[[Spread, Floats, Floats2], None]

    def __init__(self, density: Density, base: "Maps | None" = None, **coefficients: Array) -> None:
        """The stages of `base`, and more. One that is given no coefficients does nothing."""
        self._model = {"dimension": density.dimension}
        if (sites := density.sites) is not None:
            for name, entry in (("evaluate", sites.evaluate), ("pull_back", sites.pull_back)):
                self._model |= {name: entry.code, f"{name}_env": entry.env}
        super().__init__(**self._model)
        self.coefficients: dict[str, Array] = {}
        held = dict(base.coefficients) if base else {}
        if base and base.has_latent:
            self.add_latent(base.latent, held.pop("quadratics"))
        self.update(**held | coefficients)

    def update(self, **coefficients: Array) -> None:
        """Bind unpadded coefficients, and the fields that follow from them."""
        self.coefficients |= coefficients

        def taken(names: tuple[str, ...]) -> dict[str, Array]:
            return {name: _bound(coefficients.pop(name)) for name in names}

        def code(*routines: Any) -> Any:
            return map(native, routines)

        if "group" in coefficients:
            self.spreading, self.spread = True, Spread(**taken(SPREAD_NAMES))
            self.widen, self.pull_spread = code(spread_map.widen, spread_map.pull)
        if "members" in coefficients:
            self.blocking, self.block = True, Block(**self._model, **taken(BLOCK_NAMES))
            self.place_block, self.pull_block = code(block_map.place, block_map.pull)
        for name, values in coefficients.items():
            setattr(self, name, _bound(values))
        if "kind" in coefficients:
            blocks = self.kind.reshape(-1, BLOCK)
            self.softened, self.stretched, self.floored = (
                BLOCK * np.flatnonzero((blocks == kind).any(axis=1))
                for kind in (SOFTPLUS, TAIL, FLOOR)
            )

    def add_latent(self, latent: LatentMap, quadratics: Array) -> None:
        """Only the quadratics are coefficients: the rest follows from the density."""
        self.has_latent, self.latent, self.coefficients["quadratics"] = True, latent, quadratics
        stage: Any = native(latent_map.place), native(latent_map.pull)
        self.place_latent, self.pull_latent = stage

    @property
    def cost(self) -> float:
        """Roughly, the nanoseconds of those stages that can cost more than the model."""
        if self.has_latent:
            return self.latent.cost
        return block_map.block_cost(len(self.coefficients["members"])) if self.blocking else 0.0

    def moved(self) -> dict[str, Array]:
        """The coordinates that each stage in use moves."""
        held, none = self.coefficients, np.zeros(0, int)
        kind, sizes = held.get("kind", none), held.get("census", none[None])[0]
        places = {
            "spread": np.flatnonzero(np.append(0, sizes)[held.get("group", none).astype(int)] > 1),
            "warp": held.get("warped", none),
            "site": np.flatnonzero(held.get("level", none)),
            "block": held.get("members", none),
            "latent": np.sort(self.latent.coordinates) if self.has_latent else none,
            "shear": np.flatnonzero(held.get("shear", none[None]).any(axis=0)),
            "softplus": np.flatnonzero(kind == SOFTPLUS),
            "floor": np.flatnonzero(kind == FLOOR),
            "tail": np.flatnonzero(kind == TAIL),
        }
        return {name: moved for name, moved in places.items() if len(moved)}


@routine("q", "work")
def forward(maps: Maps, q: Floats, work: Floats2) -> float:
    """Turn u into q in place, and return the log Jacobian. `backward` reads what is in `work`."""
    jacobian = _warp(maps, q, work) if len(maps.warped) > 0 else 0.0
    if maps.spreading:
        jacobian += maps.widen(maps.spread, q, work[SPREAD:LAST])
    jacobian += _soften(maps, q, work) + _stretch(maps, q, work) + _floor(maps, q, work)
    if len(maps.sources) > 0:
        _shear(maps, q, work)
    if len(maps.spans) > 0:
        jacobian += _place_sites(maps, q, work)
    if maps.blocking:
        jacobian += maps.place_block(maps.block, q, work[LAST:])
    if maps.has_latent:
        jacobian += maps.place_latent(maps.latent, q, work[LAST:])
    return jacobian


@routine("gradient", "work")
def backward(maps: Maps, q: Floats, gradient: Floats, work: Floats2) -> None:
    """Turn the model's gradient at q into that of the density of u, in place."""
    if maps.has_latent:
        maps.pull_latent(maps.latent, q, gradient, work[LAST:])
    if maps.blocking:
        maps.pull_block(maps.block, q, gradient, work[LAST:])
    if len(maps.spans) > 0:
        _pull_sites(maps, q, gradient, work)
    if len(maps.sources) > 0:
        project(work[FEW], maps.shear, gradient)
        for j in range(len(maps.sources)):
            gradient[maps.sources[j]] += work[FEW, j] * work[RATES, j]
    for blocks, kind in ((maps.softened, SOFTPLUS), (maps.stretched, TAIL), (maps.floored, FLOOR)):
        _pull_elements(maps, blocks, kind, gradient, work)
    if maps.spreading:
        maps.pull_spread(maps.spread, gradient, work[SPREAD:LAST])
    if len(maps.warped) > 0:
        _pull_warp(maps, gradient, work)


def _row_start(row: int, count: int) -> int:
    """Where column 0 of a row of the warp's triangle would be."""
    return 2 * count + row * (2 * count - row - 3) // 2 - 1


def _warp(maps: Maps, q: Floats, work: Floats2) -> float:
    count, terms, factor, solved = len(maps.warped), work[TERMS], work[FACTOR], work[SOLVED]
    for j in range(len(maps.given)):
        standard = (q[maps.given[j]] - maps.standard[0, j]) / maps.standard[1, j]
        damping = 1.0 / sqrt(1.0 + (standard / SATURATION) ** 2)
        work[GIVEN, j], work[GIVEN_RATE, j] = standard * damping, damping**3 / maps.standard[1, j]
    terms[0] = 1.0
    for k in range(len(maps.terms)):
        terms[k + 1] = terms[maps.terms[k, 0]] * work[GIVEN, maps.terms[k, 1]]
    set_product(factor, terms, maps.warp)
    jacobian = 0.0
    for i in lanes(count):
        work[SCALED, i] = exp(factor[count + i])
        jacobian += factor[count + i]
    for step in range(count):
        i = count - 1 - step
        start, at = _row_start(i, count), maps.warped[i]
        value = q[at] * work[SCALED, i]
        work[SCALED, count + i] = value
        for j in range(count - 1, i, -1):
            value -= factor[start + j] * solved[j]
        solved[i], q[at] = value, factor[i] + value
    return jacobian


def _pull_warp(maps: Maps, gradient: Floats, work: Floats2) -> None:
    """The factor's entries give way to their adjoints."""
    count, factor, solved, bars = len(maps.warped), work[FACTOR], work[SOLVED], work[FEW]
    for i in range(count):
        bars[i] = factor[i] = gradient[maps.warped[i]]
    for i in range(count):
        start, bar = _row_start(i, count), bars[i]
        gradient[maps.warped[i]] = bar * work[SCALED, i]
        factor[count + i] = bar * work[SCALED, count + i] + 1.0
        for j in range(i + 1, count):
            bars[j] -= factor[start + j] * bar
            factor[start + j] = -bar * solved[j]
    project(bars, maps.warp, factor)
    for k in range(len(maps.terms) - 1, -1, -1):
        parent, j = maps.terms[k, 0], maps.terms[k, 1]
        bars[parent] += bars[k + 1] * work[GIVEN, j]
        gradient[maps.given[j]] += bars[k + 1] * work[TERMS, parent] * work[GIVEN_RATE, j]


def _soften(maps: Maps, q: Floats, work: Floats2) -> float:
    jacobian = 0.0
    for block in range(len(maps.softened)):
        start = maps.softened[block]
        for i in lanes(start, start + BLOCK):
            u, chosen = q[i], maps.kind[i] == SOFTPLUS
            # Below -40 the map is the identity to the last bit, and exp would underflow.
            held = max(u, -40.0)
            odds = exp(-abs(held))
            excess = log1p_unit(odds)
            softplus = max(held, 0.0) + excess
            logistic = (1.0 if held > 0.0 else odds) / (1.0 + odds)
            slope, logged = logistic / softplus, log(softplus)
            q[i] = maps.offset[i] + logged + (u - held) if chosen else u
            work[SLOPE, i], work[BEND, i] = slope, 1.0 - logistic - slope
            jacobian += min(held, 0.0) - excess - logged if chosen else 0.0
    return jacobian


def _stretch(maps: Maps, q: Floats, work: Floats2) -> float:
    jacobian = 0.0
    for block in range(len(maps.stretched)):
        start = maps.stretched[block]
        for i in lanes(start, start + BLOCK):
            u, chosen = q[i], maps.kind[i] == TAIL
            rising = 0.5 * exp(u)
            falling = 0.25 / rising
            slope = maps.width[i] * (rising + falling)
            q[i] = maps.offset[i] + maps.width[i] * (rising - falling) if chosen else u
            work[SLOPE, i] = slope if chosen else work[SLOPE, i]
            work[BEND, i] = (rising - falling) / (rising + falling) if chosen else work[BEND, i]
            jacobian += log(slope if chosen else 1.0)
    return jacobian


def _floor(maps: Maps, q: Floats, work: Floats2) -> float:
    jacobian = 0.0
    for block in range(len(maps.floored)):
        start = maps.floored[block]
        for i in lanes(start, start + BLOCK):
            chosen = maps.kind[i] == FLOOR
            value, slope, bend = floor_map.floored(q[i], maps.width[i])
            q[i] = maps.offset[i] + value if chosen else q[i]
            work[SLOPE, i] = slope if chosen else work[SLOPE, i]
            work[BEND, i] = bend if chosen else work[BEND, i]
            jacobian += log(slope if chosen else 1.0)
    return jacobian


def _pull_elements(maps: Maps, blocks: Ints, kind: float, gradient: Floats, work: Floats2) -> None:
    for block in range(len(blocks)):
        start = blocks[block]
        for i in lanes(start, start + BLOCK):
            pulled = gradient[i] * work[SLOPE, i] + work[BEND, i]
            gradient[i] = pulled if maps.kind[i] == kind else gradient[i]


def _shear(maps: Maps, q: Floats, work: Floats2) -> None:
    for j in range(len(maps.sources)):
        if maps.intervals[j] == 1:
            value = 1.0 / (1.0 + exp(-q[maps.sources[j]]))
            rate = value * (1.0 - value)
        else:
            value = exp(q[maps.sources[j]])
            rate = value
        work[SOURCES, j], work[RATES, j] = value, rate
    add_product(q, work[SOURCES], maps.shear)


def _place_sites(maps: Maps, q: Floats, work: Floats2) -> float:
    d, sites, pull = maps.dimension, work[SITES], work[PULL]
    jacobian = 0.0
    for level in range(len(maps.spans)):
        start, end = whole(maps.spans[level, 0]), whole(maps.spans[level, 1] + BLOCK - 1)
        maps.evaluate(maps.evaluate_env, q[:d], sites)
        for i in lanes(start, end):
            pull[i] = maps.pull[i] if maps.level[i] == float(level + 1) else pull[i]
        for j in range(len(maps.drivers)):
            at = maps.drivers[j]
            if maps.level[at] <= float(level):
                effect = q[at] * sites[2 * d + at]
                for i in lanes(start, end):
                    pulled = fma(effect, maps.coupling[j, i], pull[i])
                    pull[i] = pulled if maps.level[i] == float(level + 1) else pull[i]
        for i in lanes(start, end):
            u, chosen = q[i], maps.level[i] == float(level + 1)
            scale = sites[d + i]
            reach = scale * sites[2 * d + i]
            shrink = 1.0 / sqrt(1.0 + maps.precision[i] * reach * reach)
            mean = (sites[i] + pull[i] * scale * reach) * (shrink * shrink)
            q[i] = mean + u * scale * shrink if chosen else u
            work[INPUT, i] = u if chosen else work[INPUT, i]
            work[SHRINK, i] = shrink if chosen else work[SHRINK, i]
            # Rounding would put q on its location, where the model's density is spuriously high.
            resolved = scale > RESOLUTION * abs(sites[i])
            jacobian += log((scale * shrink if resolved else 0.0) if chosen else 1.0)
    return jacobian


def _pull_sites(maps: Maps, q: Floats, gradient: Floats, work: Floats2) -> None:
    d, sites, pull = maps.dimension, work[SITES], work[PULL]
    for step in range(len(maps.spans)):
        level = len(maps.spans) - 1 - step
        start, end, bars = maps.spans[level, 0], maps.spans[level, 1], work[BARS + level]
        for i in lanes(start, end):
            bar, chosen = gradient[i], maps.level[i] == float(level + 1)
            scale, multiplier, shrink = sites[d + i], sites[2 * d + i], work[SHRINK, i]
            reach, share, spread = scale * multiplier, shrink * shrink, work[INPUT, i] * shrink
            stiffening = maps.precision[i] * reach * share
            reach_bar = bar * (pull[i] * scale * share - stiffening * (2.0 * q[i] - spread * scale))
            reach_bar -= stiffening
            scale_bar = bar * (pull[i] * reach * share + spread) + 1.0 / scale
            bars[i] = bar * share if chosen else 0.0
            bars[d + i] = scale_bar + reach_bar * multiplier if chosen else 0.0
            bars[2 * d + i] = reach_bar * scale if chosen else 0.0
            gradient[i] = bar * scale * shrink if chosen else bar
            work[FEW, i] = bar * scale * reach * share if chosen else 0.0
        for j in range(len(maps.drivers)):
            at = maps.drivers[j]
            if maps.level[at] <= float(level):
                effect_bar = 0.0
                for i in lanes(start, end):
                    effect_bar += maps.coupling[j, i] * work[FEW, i]
                gradient[at] += effect_bar * sites[2 * d + at]
                bars[2 * d + at] = effect_bar * q[at]
        maps.pull_back(maps.pull_back_env, q[:d], bars, gradient[:d])


def new_work(dimension: int, maps: Maps | None = None) -> Floats2:
    """A workspace for these maps. A scale or multiplier that the model lacks is 1."""
    rows, width = FEW + 1, max(3 * padded(dimension), MOST_TERMS)
    if maps is not None:
        rows = LAST + (BLOCK_ROWS + len(maps.block.curvature) if maps.blocking else 0)
        if maps.has_latent:
            rows, width = rows + LATENT_ROWS, max(width, padded(latent_map.width(maps.latent)))
        width = max(width, maps.warp.shape[1] if "warp" in maps.coefficients else 0)
    work = aligned(rows, width)
    work[SITES, dimension : 3 * dimension] = 1.0
    return work


@routine("gradients", "pair", "work")
def pull_rows(maps: Maps, u: Floats2, gradients: Floats2, pair: Floats2, work: Floats2) -> None:
    """Turn the model's gradient at each row into that of u. `pair` has two padded rows."""
    q, gradient = pair[0], pair[1]
    for row in range(len(u)):
        for i in lanes(whole(len(q))):
            q[i], gradient[i] = 0.0, 0.0
        for i in lanes(maps.dimension):
            q[i], gradient[i] = u[row, i], gradients[row, i]
        forward(maps, q, work)
        backward(maps, q, gradient, work)
        for i in lanes(maps.dimension):
            gradients[row, i] = gradient[i]
