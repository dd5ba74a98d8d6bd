"""Fitting the latent map: a quadratic for each term that is not Gaussian, and a place to start."""

from collections.abc import Callable

import numpy as np

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, interrupted, lanes, routine
from instan.inference.maps.latent.factor import unsolve
from instan.inference.maps.latent.graph import Graph, TooLarge, evaluate
from instan.inference.maps.latent.layout import Layout
from instan.inference.maps.latent.stage import FACTOR, FEATURES, ROOT, LatentMap, X, assemble
from instan.inference.maps.learning import FARTHEST_PEAK, Points
from instan.inference.maps.stages import Maps, new_work
from instan.inference.streams import random_bits
from instan.inference.team import Team

_NEAR, _SECANT = 1e-4, 0.5  # steps for a curvature: at one point, and in sds among several
_MOST_POINTS = 100  # from which quadratics are fitted
_NEWTON_STEPS, _SETTLED = 12, 0.5  # and the rise in log density at which they end
_VALUE, _SQUARE, _SLOPE, _CURVATURE = range(4)


class Reader(Record):
    """What is needed to find the graph's nodes, and the density's slope in each cut, at a point."""

    graph: Graph
    members: Ints
    cuts: Ints
    nodes: Ints  # of the columns
    values: Floats
    slopes: Callable[[int, Floats, Floats, Floats], float]
    slopes_env: int

    def read(self, q: Floats, features: Floats) -> None:
        count = len(self.members)
        for i in range(count):
            self.values[i + 1] = q[self.members[i]]
        self.values[count + 1] = -1.0
        evaluate(self.graph, features, count + 2, self.values)


@routine("sums", "work")
def _add_values(reader: Reader, latent: LatentMap, q: Floats2, sums: Floats2, work: Floats) -> None:
    for row in range(len(q) - 1):
        latent.features(latent.features_env, q[row], work[: latent.slots])
        reader.read(q[row], work)
        for k in range(len(reader.cuts)):
            value = reader.values[reader.cuts[k]]
            sums[_VALUE, k] += value
            sums[_SQUARE, k] += value * value


@routine("sums", "work")
def _add_slopes(reader: Reader, q: Floats2, steps: Floats, sums: Floats2, work: Floats2) -> None:
    """The steps' signs are random, so that a function of several cuts adds only noise."""
    count, shifts, here, there = len(steps), work[0], work[1], work[2]
    for row in range(len(q) - 1):
        for k in lanes(count):
            shifts[k], here[k], there[k] = 0.0, 0.0, 0.0
        reader.slopes(reader.slopes_env, q[row], shifts[:count], here[:count])
        for k in lanes(count):
            shifts[k] = steps[k] if random_bits(row, k) < 0 else -steps[k]
        reader.slopes(reader.slopes_env, q[row], shifts[:count], there[:count])
        for k in lanes(count):
            curvature = (here[k] - there[k]) / shifts[k]
            sums[_SLOPE, k] += here[k]
            sums[_CURVATURE, k] += curvature if curvature == curvature else 0.0


@routine("q", "work")
def _standardise(reader: Reader, latent: LatentMap, q: Floats2, work: Floats2) -> None:
    """Turn each row of q into u."""
    x, count = work[X], latent.plan.count
    for row in range(len(q) - 1):
        assemble(latent, q[row], work)
        reader.read(q[row], work[FEATURES])
        for j in range(count + 1):
            x[j] = reader.values[reader.nodes[j]]
        unsolve(latent.plan, work[FACTOR], x)
        for j in range(count):
            q[row, latent.coordinates[j]] = x[j] / work[ROOT, j]
        if interrupted():
            return


def _spaced(q: Array) -> Array:
    """With a spare row, since the model may read one element past its own."""
    return np.concatenate([q, q[:1]])


class Latents:
    """The latent coordinates of a team's density."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.team, traced = layout, layout.team, layout.traced
        latent = layout.latent
        self.members, self.cuts = latent.members, len(traced.cuts)
        self._reader = Reader(
            graph=traced.graph,
            members=latent.members,
            cuts=np.ascontiguousarray(traced.cuts),
            nodes=layout.nodes,
            values=np.zeros(len(traced.graph.labels)),
            slopes=latent.slopes.code,
            slopes_env=latent.slopes.env,
        )
        self._plain = layout.map(np.zeros((2, self.cuts)))

    @classmethod
    def of(cls, team: Team, budget: float) -> "Latents | None":
        """None if there are none, or if their map would take more than `budget` nanoseconds."""
        if (latent := team.density.latent) is None:
            return None
        try:
            return cls(Layout(team, latent, budget))
        except TooLarge:
            return None

    def map(self, quadratics: Array) -> LatentMap:
        """The map whose cuts have these precisions and pulls."""
        return self.layout.map(quadratics) if self.cuts else self._plain

    def quadratics(self, q: Array) -> Array:
        """The precisions and pulls that match each cut's mean slope and curvature over the rows."""
        q = _spaced(q[:: -(-len(q) // _MOST_POINTS)])
        n, sums = len(q) - 1, np.zeros((4, self.cuts))
        if self.cuts:
            features = np.zeros(self._plain.slots + 1)
            self.team.explore(_add_values, self._reader, self._plain, q, sums, features)
            sds = np.sqrt(np.maximum(sums[_SQUARE] / n - (sums[_VALUE] / n) ** 2, 0))
            steps, work = np.maximum(_SECANT * sds, _NEAR), np.zeros((3, self.cuts + 1))
            self.team.explore(_add_slopes, self._reader, q, steps, sums, work)
        value, _, slope, curvature = sums / n
        # At one point, a convex term is in its far tail, and this size leads back from there.
        least = -curvature if n == 1 else (slope / FARTHEST_PEAK) ** 2
        precision = np.maximum(curvature, least)
        return np.nan_to_num([precision, slope + precision * value], posinf=0, neginf=0)

    def standardised(self, stage: LatentMap, q: Array) -> Array:
        u, work = _spaced(q), new_work(self.team.dimension, Maps(None, stage))
        self.team.explore(_standardise, self._reader, stage, u, work[1:])
        return u[:-1]

    def fit(self, q: Array, gradients: Array, n: int) -> Points:
        """Draws and the model's gradients, under the map that the first `n` of them suggest."""
        stage = self.map(self.quadratics(q[:n]))
        maps, u = Maps(None, stage), self.standardised(stage, q)
        return Points(maps, u, self.team.pulled_back(maps, u, gradients))

    def at_peak(self, q: Array) -> Array:
        """The quadratics at the peak of the latent coordinates, by Newton's method from a point."""
        team, lengths = self.team, np.r_[0, 0.5 ** np.arange(10)][:, None]
        for _ in range(_NEWTON_STEPS if self.cuts else 0):
            u = q.copy()
            u[self.members] = 0
            mean = team.placed(Maps(None, self.map(self.quadratics(q[None]))), u)
            tried = q + lengths * (mean - q)
            heights = np.nan_to_num(team.evaluate_under(None, tried)[0], nan=-np.inf)
            q = tried[heights.argmax()]
            if not heights.max() > heights[0] + _SETTLED:
                break
        return self.quadratics(q[None])
