"""Fitting the surrogate at fresh points, wider than the posterior, and judging it on them."""

import math

import numpy as np

from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    Ints,
    Ints2,
    interrupted,
    lanes,
    routine,
)
from instan.inference.blas import one_thread
from instan.inference.chain import Chain, Z, height
from instan.inference.polynomials import monomials
from instan.inference.streams import fill_normal, random_bits
from instan.inference.surrogate.kernel import (
    FEW_TRIES,
    HIGHEST_DEGREE,
    LEAST_WEIGHT,
    MANY_TRIES,
    MOST_FREE,
    Scratch,
    Surrogate,
    draw_candidates,
    log_proposal,
    log_student,
)
from instan.inference.team import Team
from instan.inference.vectors import padded

# Arms are followed in rounds. Each moves one point in so many outwards by a factor, with noise.
_ROUNDS, _FOLLOWED, _OUTWARDS, _JITTER = 4, 12, 1.2, 0.4
# Squared distances, less two for each coordinate: where arms begin, and how far they are followed.
_FAR, _FARTHEST = 16, 25
_HEAVIEST_ARM = 2.0  # more weight shows a long ridge, which only gradients can follow to its end
_LOWEST_DEGREE = 3
_MOST_TERMS = 500
_POINTS_FOR_EACH, _FEWEST_POINTS = 3, 256
# Nanoseconds: of a proposal, fixed and for each term; and of the fit, for each of its products.
_PROPOSAL, _TERM, _PRODUCT = 200.0, 2.5, 0.15
_DRAWS = 4000  # over which the fit's cost is spread
_FORWARD = 0.45  # the share of a map's cost that its gradient has no part in
_DEAR = 4000  # nanoseconds, at which more candidates cost nothing to speak of
# The most that the surrogate may miss: in total variation, and as a ratio at any one point.
_MOST_DISTANCE, _MOST_RATIO = 0.2, 10.0


def plan_surrogate(team: Team, rival: float) -> Surrogate | None:
    """One that makes an effective draw in well under `rival` nanoseconds, if there is one."""
    maps, d = team.maps, team.dimension
    free = np.delete(np.arange(d), maps.exact if maps else [])
    cost = team.leapfrog_cost + (_FORWARD * maps.cost if maps else 0)
    if not 0 < len(free) <= MOST_FREE or not (degree := _degree(len(free), cost, rival)):
        return None
    terms = monomials(len(free), degree)
    count = padded(max(_POINTS_FOR_EACH * len(terms), _FEWEST_POINTS))
    points, logs = _surveyed(team, free, count)
    features = np.empty((len(terms) + 1, len(logs)))
    team.call(_expand, terms, points, features)
    with one_thread(len(features)):
        found = _fitted(features.T, points, logs, count)
    if found is None:
        return None
    coefficients, limits = found
    tries = MANY_TRIES if cost > _DEAR and cost > 20 * len(terms) else FEW_TRIES
    return Surrogate(free, coefficients, limits, np.array([tries]))


def _degree(inputs: int, cost: float, rival: float) -> int:
    """The highest that adds little to the `cost` of an evaluation, or 0 if none would pay."""

    def overhead(degree: int) -> float:
        terms = math.comb(inputs + degree, degree)
        points = _POINTS_FOR_EACH * terms
        fit = points * (cost + _PRODUCT * terms**2)
        return _PROPOSAL + _TERM * terms + fit / _DRAWS if terms <= _MOST_TERMS else math.inf

    if not 1.3 * (cost + overhead(_LOWEST_DEGREE)) < rival:
        return 0
    spare = max(0.3 * cost, 0.25 * rival)
    higher = range(_LOWEST_DEGREE + 1, HIGHEST_DEGREE + 1)
    return max((k for k in higher if overhead(k) < spare + _PROPOSAL), default=_LOWEST_DEGREE)


def _surveyed(team: Team, free: Array, count: int) -> tuple[Array, Array]:
    """Points in columns, and the logarithms of their true weights.

    The first `count` are candidates. The rest follow the posterior's arms outwards, since a chain
    would stick wherever the surrogate missed one.
    """
    chain, scratch = team.chains[0], Scratch(len(free), 0, count)

    def weighed(points: Array) -> Array:
        logs = np.empty(points.shape[1])
        team.explore(_weigh_truly, chain, free, points, logs)
        return np.where(np.abs(logs) < np.inf, logs, -np.inf)

    team.call(draw_candidates, scratch, random_bits(chain.key, -3))
    points, logs = scratch.candidates, weighed(scratch.candidates)
    logs -= (level := np.logaddexp.reduce(logs) - np.log(count))
    noise = np.empty((_ROUNDS, len(free), padded(count // _FOLLOWED)))
    team.call(fill_normal, noise.reshape(-1), random_bits(chain.key, -4))
    for jitter in noise:
        squares = np.square(points).sum(axis=0)
        farness = squares * (squares < _FARTHEST + 2 * len(free)) * np.exp(np.minimum(logs, 0) / 2)
        chosen = np.argsort(-farness)[: jitter.shape[1]]
        further = np.ascontiguousarray(_OUTWARDS * points[:, chosen] + _JITTER * jitter)
        points, logs = np.hstack([points, further]), np.r_[logs, weighed(further) - level]
    return points, logs


@routine("logs")
def _weigh_truly(chain: Chain, free: Ints, points: Floats2, logs: Floats) -> None:
    point = chain.points[len(chain.points) - 1]
    for i in lanes(point.shape[1]):
        point[Z, i] = 0.0
    for t in range(len(logs)):
        for j in range(len(free)):
            point[Z, free[j]] = points[j, t]
        logs[t] = height(chain, point) - log_proposal(free, point[Z])
        if interrupted():
            return


@routine("values")
def _expand(terms: Ints2, points: Floats2, values: Floats2) -> None:
    for t in lanes(values.shape[1]):
        values[0, t] = 1.0
    for k in range(len(terms)):
        for t in lanes(values.shape[1]):
            values[k + 1, t] = values[terms[k, 0], t] * points[terms[k, 1], t]


def _fitted(features: Array, points: Array, logs: Array, count: int) -> tuple[Array, Array] | None:
    """The polynomial and its limits, if it predicts each point well from the others."""
    squares, weights = np.square(points).sum(axis=0), np.exp(logs)
    in_arms = weights[squares > _FAR + 2 * len(points)]
    if not np.isfinite(logs.max()) or in_arms.max(initial=0) > _HEAVIEST_ARM:
        return None
    base = log_student(squares, len(points), np.log)
    heights = np.maximum(logs, -100) + base
    # A point matters less as it lies further out, where the density is also less like a polynomial.
    roots = np.minimum(weights, 1) ** 0.5
    design = features * roots[:, None]
    gram = design.T @ design
    inverse = np.linalg.inv(gram + np.diag(1e-9 * gram.diagonal() + 1e-12))
    coefficients = inverse @ (design.T @ (heights * roots))
    leverages = np.einsum("ij,ij->i", design @ inverse, design).clip(0, 0.999)
    predicted = heights - (heights - features @ coefficients) / (1 - leverages)
    heaviest, reach = weights.max(), 1.1 * squares[weights > LEAST_WEIGHT].max()
    predicted[squares > reach] = -np.inf
    stand_in = np.exp(np.clip(predicted - base, np.log(LEAST_WEIGHT), np.log(heaviest)))
    stand_in /= stand_in[:count].mean()
    distance, ratio = np.abs(weights - stand_in)[:count].mean() / 2, (weights / stand_in).max()
    if distance < _MOST_DISTANCE and ratio < _MOST_RATIO:
        return coefficients, np.array([heaviest, reach])
    return None
