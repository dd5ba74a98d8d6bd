"""The highest point of a density, or the reason why there is none.

L-BFGS does the climbing. Where a Hessian is affordable it rescales each further climb, and
Newton's method takes the last digits, which the rounded log density cannot tell apart.
"""

import dataclasses
import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from instan.compiler.backend import native
from instan.compiler.density import UNBOUNDED
from instan.compiler.ir.subset import Array, routine
from instan.inference.approximate.curvature import Curvature, affords_hessian, curvature
from instan.inference.approximate.gaussian import Gaussian, log_densities
from instan.inference.chain import Chain, Q, Z, evaluate
from instan.inference.lbfgs import Memory, climb
from instan.inference.team import Team

HISTORY = 10
POINTS = 3  # that a chain needs for a search
_CHEAP = 1e5  # nanoseconds for a gradient, below which every start is tried
_ROUNDS = 30
_FIRST_CLIMB = 100
_TOLERANCE = 1e-10
# A bounded coordinate may be running away when it is far, and has done so when it is extreme.
FAR, _EXTREME = 8.0, 25.0
_VAST = 1e15  # the same for an unbounded one
_MOST_PROBED, _SUSPECTS = 100, 10  # coordinates probed one by one
_CLOSE = 1e-6  # twice the rise left at a point that counts as stationary
_SETTLED = 1e-28  # and at one where the next step would be rounding error


class Outcome(enum.Enum):
    PEAK = enum.auto()
    SHARP = enum.auto()  # nothing near is higher, but no parabola fits
    RIDGE = enum.auto()  # as high, both ways along a direction
    PLATEAU = enum.auto()  # as high or higher, one way along a direction
    RISING = enum.auto()  # still climbing when the numbers gave out
    WALL = enum.auto()  # uphill lie points that the program rejects
    UNFINISHED = enum.auto()


_STATIONARY = (Outcome.PEAK, Outcome.SHARP, Outcome.RIDGE, Outcome.PLATEAU)


@dataclass(frozen=True, eq=False)
class Mode:
    """Where a search ended. The rows of `directions` are those that `outcome` speaks of."""

    q: Array
    log_density: float
    iterations: int
    outcome: Outcome
    directions: Array
    curvature: Curvature | None = None
    failure: Any = None  # the check that makes a wall
    local: bool = False  # whether another search went higher, but found no top


@routine()
def _ascend(chain: Chain, memory: Memory, limit: int, tolerance: float) -> int:
    """Climb until several steps in a row promise next to nothing. Returns the steps tried."""
    chain.value = evaluate(chain, chain.points[chain.here])
    count, calm = 0, 0
    while count < limit and calm < 5:
        count += 1
        if not climb(chain, memory):
            break
        calm = calm + 1 if memory.promise < tolerance else 0
    return count


class _Climb(NamedTuple):
    start: Array
    q: Array
    value: float
    steps: int
    scale: Array  # of each coordinate, as L-BFGS has learned it
    promise: float


def _climb(team: Team, z: Array, limit: int, history: int, tolerance: float) -> _Climb:
    """Take the first chain up from `z`, in the team's coordinates."""
    chain, d = team.chains[0], team.dimension
    memory = Memory.empty(len(team.space.centre), history)
    if affords_hessian(team):
        limit = min(limit, 100 + 10 * d)
    else:
        tolerance *= 0.01
    chain.points[chain.here, Z, :d] = z
    steps = native(_ascend)(team.workspaces[0], chain, memory, limit, tolerance)
    team.check()
    q = chain.points[chain.here, Q, :d].copy()
    return _Climb(z, q, chain.value, steps, np.sqrt(memory.diagonal[:d]), memory.promise)


class _Search:
    def __init__(self, team: Team, q: Array, history: int, tolerance: float) -> None:
        self.team, self.history, self.tolerance = team, history, tolerance
        self.unit, self.bounded = team.metric, team.density.bounds != UNBOUNDED
        self.start, self.iterations = q, 0
        self.curvature: Curvature | None = None
        self.move(q)
        self.shape = Gaussian.diagonal(q, np.ones(len(q)))

    def move(self, q: Array) -> None:
        (value,), (self.gradient,) = self.team.evaluate(q[None])
        self.q, self.value = q, float(value)

    @property
    def noise(self) -> float:
        """A change in the log density that rounding might make."""
        return 1e-12 * (1 + abs(self.value))

    def run(self, limit: int) -> Mode:
        for _ in range(max(_ROUNDS, limit // 300)):
            before = self.value
            promise = self.ascend(limit - self.iterations)
            self.curvature = curvature(self.team, self.q) if affords_hessian(self.team) else None
            if self.curvature is not None:
                self.shape = self.curvature.gaussian
                promise = self.polish()
            directions = self.directions()
            heights = self.probe(directions, promise)
            stalled = self.value - before < max(_CLOSE, self.noise) and self.iterations < limit
            finished = heights is not None and (stalled or promise < self.tolerance)
            if finished or self.iterations >= limit:
                break
        if heights is not None and promise < max(self.tolerance, _CLOSE, 1e3 * self.noise):
            outcome, along = self.judge_top(directions, heights)
        else:
            outcome, along = self.judge_stall(exhausted=not finished)
        failure = self.team.workspaces[0].failure() if outcome is Outcome.WALL else None
        return Mode(self.q, self.value, self.iterations, outcome, along, self.curvature, failure)

    def ascend(self, limit: int) -> float:
        """Climb in the coordinates of `shape`. Returns twice the rise left."""
        self.team.install(None, dataclasses.replace(self.shape, centre=self.q))
        made = _climb(self.team, np.zeros(len(self.q)), limit, self.history, self.tolerance)
        self.team.install(None, self.unit)
        self.follow(made)
        return made.promise

    def follow(self, made: _Climb) -> None:
        self.iterations += made.steps
        self.move(made.q if np.isfinite(made.q).all() else self.q)
        if not self.shape.rank:
            self.shape = Gaussian.diagonal(self.q, self.shape.scale * made.scale)

    def polish(self) -> float:
        """Take Newton steps while they shrink the gradient. Returns twice the rise left."""
        promise, noise = np.inf, self.noise
        kept = self.q, self.value, self.gradient
        for _ in range(4):
            step = self.shape.newton_step(self.gradient)
            left = float(step @ self.gradient)
            if not (left < promise and self.value >= kept[1] - noise):
                break
            promise, kept = left, (self.q, self.value, self.gradient)
            if left < _SETTLED:
                break
            self.move(self.q + step)
        self.q, self.value, self.gradient = kept
        return promise

    @property
    def far(self) -> Array:
        return np.flatnonzero(np.abs(self.q) > np.where(self.bounded, FAR, _VAST))[:_MOST_PROBED]

    def along(self, coordinates: Array) -> Array:
        """A long step away from 0 in each of these coordinates."""
        at = self.q[coordinates]
        steps = np.zeros((len(at), len(self.q)))
        steps[np.arange(len(at)), coordinates] = np.copysign(np.maximum(np.abs(at), 1), at)
        return steps

    def directions(self) -> Array:
        """Steps over which the log density should fall clearly, if this is a peak."""
        if self.curvature is None:
            loosest = np.argsort(-self.shape.scale)[:_SUSPECTS]
            idle = np.flatnonzero(self.q == self.start)[:_SUSPECTS]
            steps = self.along(np.unique(np.concatenate([self.far, loosest, idle])))
            return steps * np.where(self.bounded, 1, np.maximum(self.shape.scale, 1))
        # A step is long enough to lead back from a bound, but a longer one might overflow.
        longest = 1.5 * np.abs(self.q[self.bounded]).max(initial=FAR)
        axes = self.shape.axes
        reach = np.abs(axes[:, self.bounded]).max(axis=1, initial=longest, keepdims=True)
        return np.vstack([self.along(self.far), axes * (longest / reach)])

    def probe(self, directions: Array, promise: float) -> Array | None:
        """The change in log density each way along each direction; None after a move uphill.

        This gets a search off a saddle, and off the plateau beside a bound that it overshot.
        """
        lengths = [1.0, 0.75, 0.1, 0.003]
        if self.curvature is not None and not promise < _CLOSE:
            # At a kink the gradient misleads, and the coordinates are the likeliest ways on.
            directions = np.vstack([directions, np.diag(self.shape.scale)])
        elif self.curvature is not None and self.curvature.peaked.all() and not len(self.far):
            lengths = [1.0]
        steps = np.multiply.outer(np.outer(lengths, [1, -1]), directions)
        points = self.q + steps.reshape(-1, len(self.q))
        rises = log_densities(self.team, points) - self.value
        if rises.max() > max(self.tolerance, self.noise):
            self.move(points[rises.argmax()])
            return None
        return rises.reshape(steps.shape[:3])[0]

    def judge_stall(self, exhausted: bool) -> tuple[Outcome, Array]:
        """Why the search ended at a point that is not stationary."""
        far = self.far
        pulled = (self.gradient[far] * np.sign(self.q[far]) > 0.1) & (not exhausted)
        if (running := far[pulled | (np.abs(self.q[far]) > _EXTREME)]).size:
            return Outcome.RISING, self.along(running)
        uphill = self.gradient / np.abs(self.gradient).max() * np.maximum(np.abs(self.q), 1e-3)
        if not exhausted and not np.isfinite(self.team.evaluate(self.q + 1e-5 * uphill[None])[0]):
            return Outcome.WALL, uphill[None]
        return Outcome.UNFINISHED if exhausted else Outcome.SHARP, uphill[None]

    def judge_top(self, directions: Array, heights: Array) -> tuple[Outcome, Array]:
        """What kind of stationary point this is, by the heights around it."""
        forward, backward = heights[:, : len(directions)] > -max(_CLOSE, 1e3 * self.noise)
        if (forward != backward).any():
            signs = np.where(forward, 1, -1)[:, None]
            return Outcome.PLATEAU, (signs * directions)[forward != backward]
        flat, found = forward, self.curvature
        if found is not None:
            # A straight step leaves a curved ridge, but the Hessian still shows it.
            flat[-len(self.q) :][: found.ridges] |= ~found.peaked[: found.ridges]
        if flat.any():
            return Outcome.RIDGE, directions[flat]
        smooth = found is None or found.peaked.all()
        return Outcome.PEAK if smooth else Outcome.SHARP, directions[:0]


def find_mode(team: Team, q: Array, limit: int, tolerance: float = _TOLERANCE) -> Mode:
    """Climb from `q`, with the first chain of a team that has the unit metric.

    The search ends when twice the rise that is left falls below `tolerance`.
    """
    return _Search(team, q, HISTORY, tolerance).run(limit)


def _searches(team: Team, starts: list[Array], limit: int, history: int) -> Iterator[_Search]:
    """A search from each start. Where that is cheap, a short climb tells which to try first."""
    if len(starts) == 1 or team.density.gradient_cost >= _CHEAP:
        yield from (_Search(team, q, history, _TOLERANCE) for q in starts)
        return
    climbs = [_climb(team, q, min(limit // 2, _FIRST_CLIMB), history, _TOLERANCE) for q in starts]
    for made in sorted(climbs, key=lambda made: -made.value):
        search = _Search(team, made.start, history, _TOLERANCE)
        search.follow(made)
        yield search


def best_mode(team: Team, starts: Array, limit: int, history: int = HISTORY) -> Mode:
    """The best end of a few searches, since one may find a lesser peak, a plateau or a funnel."""
    ends = []
    for search in _searches(team, list({q.tobytes(): q for q in starts}.values()), limit, history):
        ends.append(search.run(limit))
        if ends[-1].outcome is Outcome.PLATEAU and len(search.far):
            # While a scale is near 0, what it multiplies is not learned, and so it stays there.
            freed = search.q.copy()
            freed[search.bounded & (np.abs(freed) > FAR)] = 0
            again = _Search(team, freed, history, _TOLERANCE)
            ends += [again.run(limit)] if np.isfinite(again.value) else []
        if ends[-1].outcome is Outcome.PEAK or search.iterations >= limit:
            break
    best = max(ends, key=lambda end: (end.outcome in _STATIONARY, end.log_density))
    higher = any(end.log_density > best.log_density + 1 for end in ends)
    return dataclasses.replace(best, local=higher)
