"""The learned maps from the sampler's coordinates u to Stan's q: stages that act in turn."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from instan.compiler.density import Density
from instan.compiler.ir.records import Record, Records
from instan.compiler.ir.subset import Array, Floats, Floats2, lanes, routine
from instan.inference.maps.block_map import Block
from instan.inference.maps.element_map import Elements
from instan.inference.maps.latent.stage import LatentMap
from instan.inference.maps.shear_map import Shear
from instan.inference.maps.site_map import Sites
from instan.inference.maps.spread_map import Spread
from instan.inference.maps.stage import Stage
from instan.inference.maps.warp_map import Warp
from instan.inference.vectors import aligned, padded, whole

S = TypeVar("S", bound=Stage)

ORDER: tuple[type[Stage], ...] = (Warp, Spread, Elements, Shear, Sites, Block, LatentMap)


class Maps(Record):
    stages: Records[Stage]

    def __init__(self, base: "Maps | None", *stages: Stage) -> None:
        """The stages of `base`, and more. One replaces another of its kind."""
        kinds = {type(stage): stage for stage in (*(base.stages if base else ()), *stages)}
        super().__init__(stages=Records(kinds[kind] for kind in ORDER if kind in kinds))

    @classmethod
    def restored(cls, density: Density, saved: Mapping[str, Array]) -> "Maps":
        """From `coefficients`, less the latent map's. Damaged ones raise an error."""
        found = (kind.restored(density, saved) for kind in ORDER if kind is not LatentMap)
        maps = cls(None, *(stage for stage in found if stage))
        if not saved.keys() <= maps.coefficients.keys():
            raise ValueError("the sampler's state holds an unknown map")
        return maps

    def get(self, kind: type[S]) -> S | None:
        return next((stage for stage in self.stages if isinstance(stage, kind)), None)

    @property
    def coefficients(self) -> dict[str, Array]:
        return {name: held for stage in self.stages for name, held in stage.coefficients.items()}

    @property
    def cost(self) -> float:
        return sum(stage.cost for stage in self.stages)

    @property
    def exact(self) -> Array:
        """The coordinates that are exactly standard normal, whatever the others are."""
        return np.concatenate([np.zeros(0, int), *(stage.exact for stage in self.stages)])

    def moved(self) -> dict[str, Array]:
        """The coordinates that each map in use moves, from the model's end."""
        found = (stage.moved() for stage in reversed(self.stages))
        return {name: moved for each in found for name, moved in each.items() if len(moved)}


def new_work(dimension: int, maps: Maps | None = None) -> Floats2:
    """A chain's workspace: a row for the metric, and then those of each stage."""
    stages = list(maps.stages) if maps else []
    width = max([dimension + 1, *(stage.columns for stage in stages)])
    work, row = aligned(1 + sum(stage.rows for stage in stages), padded(width)), 1
    for stage in stages:
        stage.prepare(work[row:])
        row += stage.rows
    return work


@routine("q", "work")
def forward(maps: Maps, q: Floats, work: Floats2) -> float:
    """`place_all`, for Python to call."""
    return place_all(maps, q, work)


def place_all(maps: Maps, q: Floats, work: Floats2) -> float:
    """Turn u into q in place, and return the log Jacobian. `pull_all` reads what is in `work`."""
    jacobian, row = 0.0, 1
    for k in range(len(maps.stages)):
        stage = maps.stages[k]
        jacobian += stage.forward(stage, q, work[row:])
        row = row + stage.rows
    return jacobian


def pull_all(maps: Maps, q: Floats, gradient: Floats, work: Floats2) -> None:
    """Turn the model's gradient at q into that of the density of u, in place."""
    row = len(work)
    for k in range(len(maps.stages) - 1, -1, -1):
        stage = maps.stages[k]
        row = row - stage.rows
        stage.backward(stage, q, gradient, work[row:])


@routine("gradients", "pair", "work")
def pull_rows(maps: Maps, u: Floats2, gradients: Floats2, pair: Floats2, work: Floats2) -> None:
    """Turn the model's gradient at each row into that of u. `pair` has two padded rows."""
    q, gradient = pair[0], pair[1]
    for row in range(len(u)):
        for i in lanes(whole(len(q))):
            q[i], gradient[i] = 0.0, 0.0
        for i in lanes(u.shape[1]):
            q[i], gradient[i] = u[row, i], gradients[row, i]
        place_all(maps, q, work)
        pull_all(maps, q, gradient, work)
        for i in lanes(u.shape[1]):
            gradients[row, i] = gradient[i]
