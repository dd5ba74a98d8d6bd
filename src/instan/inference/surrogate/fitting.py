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
_POINTS_FOR_EACH, _FEWEST_POINTS, _MOST_TERMS = 3, 256, 500
# Nanoseconds: of a proposal, fixed and for each term; and of the fit, for each of its products.
_PROPOSAL, _TERM, _PRODUCT = 200.0, 2.5, 0.15
_DRAWS = 4000  # over which the fit's cost is spread
_PROPOSALS = 1.3  # for an effective draw
_FORWARD = 0.45  # the share of a map's cost that its gradient has no part in
# What the surrogate may miss: in total variation, before a higher degree is tried and at most; and
# as a ratio at any one point.
_CLOSE, _MOST_DISTANCE, _MOST_RATIO = 0.04, 0.15, 10.0


def plan_surrogate(team: Team, rival: float) -> Surrogate | None:
    """One that makes an effective draw in under `rival` nanoseconds, if there is one."""
    maps = team.maps
    free = np.delete(np.arange(team.dimension), maps.exact if maps else [])
    cost = team.leapfrog_cost + (_FORWARD * maps.cost if maps else 0)
    best, count = None, 0
    for terms in _affordable(len(free), cost, rival):
        if count < _points_for(len(terms)):
            count = _points_for(len(terms))
            points, logs = _surveyed(team, free, count)
            if _has_long_arms(points, logs):
                return None
        features = np.empty((len(terms) + 1, len(logs)))
        team.call(_expand, terms, points, features)
        with one_thread(len(features)):
            distance, coefficients, limits = _fitted(features.T, points, logs, count)
        if distance < _MOST_DISTANCE:
            is_dear = cost > 10 * (_PROPOSAL + _TERM * len(terms))
            tries = np.array([MANY_TRIES if is_dear else FEW_TRIES])
            best = Surrogate(free, coefficients, limits, tries)
        if distance < _CLOSE:
            break
    return best


def _points_for(terms: int) -> int:
    return padded(max(_POINTS_FOR_EACH * terms, _FEWEST_POINTS))


def _affordable(inputs: int, cost: float, rival: float) -> list[Array]:
    """The terms of each degree worth trying, from the highest that the fewest points can fit."""
    found: list[Array] = []
    for degree in range(2, HIGHEST_DEGREE + 1) if 0 < inputs <= MOST_FREE else ():
        size = math.comb(inputs + degree, degree)
        fit = _points_for(size) * (cost + _PRODUCT * size**2)
        time = _PROPOSALS * (cost + _PROPOSAL + _TERM * size + fit / _DRAWS)
        if size <= _MOST_TERMS and time < rival:
            lower = found if _points_for(size) > _FEWEST_POINTS else []
            found = [*lower, monomials(inputs, degree)]
    return found


def _has_long_arms(points: Array, logs: Array) -> bool:
    is_far = np.square(points).sum(axis=0) > _FAR + 2 * len(points)
    return not np.isfinite(logs.max()) or bool((logs[is_far] > np.log(_HEAVIEST_ARM)).any())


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


def _fitted(features: Array, points: Array, logs: Array, count: int) -> tuple[float, Array, Array]:
    """The polynomial's distance when it predicts each point from the others; it; and its limits."""
    squares, weights = np.square(points).sum(axis=0), np.exp(logs)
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
    return distance if ratio < _MOST_RATIO else np.inf, coefficients, np.array([heaviest, reach])
