"""The walk map, for coordinates whose prior location is a + r times an earlier one of them.

Each of these links has a Gaussian in place of its likelihood. A backward pass gathers what a link
and all that follow it say of it, and a forward pass then standardises it given its parent. The
map is triangular whatever the model is, and gives a standard normal if that is linear and Gaussian.
"""

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Floats, Floats2, Ints, routine, sqrt
from instan.inference.maps.site_slice import UsesSites

RESOLUTION = 1e-13  # the least scale, as a share of the location
# Rows of the workspace. The first three begin pairs: with every link at 0, and at 1.
_POINT, _SITES, _BARS = 0, 2, 4
_FILTER, _ADJOINT, _STATE, WALK_ROWS = 6, 7, 8, 9


class Walk(UsesSites):
    """Links are numbered from 1. Number 0 is the parent of those that have none."""

    dimension: int
    links: Ints
    parents: Ints
    # A likelihood's gradient is exp(powers @ inputs) (pull + inputs @ coupling - precision q).
    # The rows of `evidence` are the precision, the pull and the coupling.
    inputs: Ints
    powers: Floats
    evidence: Floats2


def _prior(walk: Walk, k: int, work: Floats2) -> tuple[float, float, float]:
    """The intercept, slope and scale of link k + 1."""
    at = walk.links[k]
    intercept = work[_SITES, at]
    return intercept, work[_SITES + 1, at] - intercept, work[_SITES, walk.dimension + at]


def _weight(walk: Walk, q: Floats) -> float:
    total = 0.0
    for j in range(len(walk.inputs)):
        total += walk.powers[j] * q[walk.inputs[j]]
    return exp(total)


def _own_pull(walk: Walk, k: int, q: Floats) -> float:
    pull = walk.evidence[1, k]
    for j in range(len(walk.inputs)):
        pull += walk.evidence[2 + j, k] * q[walk.inputs[j]]
    return pull


def _filter(walk: Walk, q: Floats, work: Floats2) -> None:
    """Gather each link's precision, and `dimension` places further on its pull."""
    d, n, gathered = walk.dimension, len(walk.links), work[_FILTER]
    for side in range(2):
        for i in range(d):
            work[_POINT + side, i] = q[i]
        for k in range(n):
            work[_POINT + side, walk.links[k]] = float(side)
        walk.evaluate(walk.evaluate_env, work[_POINT + side, :d], work[_SITES + side])
    weight = _weight(walk, q)
    gathered[0], gathered[d] = 0.0, 0.0
    for k in range(n):
        gathered[k + 1] = weight * walk.evidence[0, k]
        gathered[d + k + 1] = weight * _own_pull(walk, k, q)
    for k in range(n - 1, -1, -1):
        a, r, s = _prior(walk, k, work)
        precision, pull, parent = gathered[k + 1], gathered[d + k + 1], walk.parents[k]
        passed = r / (1.0 + s * s * precision)
        gathered[parent] += passed * r * precision
        gathered[d + parent] += passed * (pull - precision * a)


def _conditional(walk: Walk, k: int, work: Floats2) -> tuple[float, float]:
    """The mean and sd of link k + 1, given the value of its parent in the row _STATE."""
    a, r, s = _prior(walk, k, work)
    share = 1.0 / (1.0 + s * s * work[_FILTER, k + 1])
    location = a + r * work[_STATE, walk.parents[k]]
    return (location + s * s * work[_FILTER, walk.dimension + k + 1]) * share, s * sqrt(share)


@routine("q", "work")
def place(walk: Walk, q: Floats, work: Floats2) -> float:
    """Turn the links' u into q in place, and return the log Jacobian."""
    _filter(walk, q, work)
    jacobian = 0.0
    for k in range(len(walk.links)):
        at = walk.links[k]
        mean, sd = _conditional(walk, k, work)
        work[_STATE, walk.dimension + k + 1] = q[at]
        q[at] = work[_STATE, k + 1] = mean + sd * q[at]
        jacobian += log(sd if sd > RESOLUTION * abs(mean) else 0.0)
    return jacobian


@routine("q", "work")
def standardise_rows(walk: Walk, q: Floats2, work: Floats2) -> None:
    """The inverse of `place`, on each row."""
    for row in range(len(q)):
        _filter(walk, q[row], work)
        for k in range(len(walk.links)):
            at = walk.links[k]
            mean, sd = _conditional(walk, k, work)
            work[_STATE, k + 1] = q[row, at]
            q[row, at] = (q[row, at] - mean) / sd


@routine("gradient", "work")
def pull(walk: Walk, q: Floats, gradient: Floats, work: Floats2) -> None:
    """Turn the gradient at q into that of the density of u, in place, after `place`."""
    d, n, bars = walk.dimension, len(walk.links), work[_ADJOINT]
    # `bars` holds the adjoints of the precisions, the pulls and the values, d places apart.
    bars[0], bars[d], bars[2 * d] = 0.0, 0.0, 0.0
    for k in range(n):
        bars[2 * d + k + 1] = gradient[walk.links[k]]
    for k in range(n - 1, -1, -1):
        a, r, s = _prior(walk, k, work)
        share = 1.0 / (1.0 + s * s * work[_FILTER, k + 1])
        bars[2 * d + walk.parents[k]] += bars[2 * d + k + 1] * share * r
    weight, log_weight_bar = _weight(walk, q), 0.0
    for k in range(n):
        at, parent, bar = walk.links[k], walk.parents[k], bars[2 * d + k + 1]
        a, r, s = _prior(walk, k, work)
        precision, gathered = work[_FILTER, k + 1], work[_FILTER, d + k + 1]
        share = 1.0 / (1.0 + s * s * precision)
        noise, excess = work[_STATE, d + k + 1] * sqrt(share), gathered - precision * a
        # The adjoints of what this link passed to its parent.
        stiff, pulled = bars[parent] * share, bars[d + parent] * share
        log_share_bar = bar * (work[_STATE, k + 1] - 0.5 * s * noise) + 0.5
        log_share_bar += r * (r * precision * stiff + excess * pulled)
        bars[k + 1] = r * (r * stiff - a * pulled) - log_share_bar * share * s * s
        bars[d + k + 1] = bar * s * s * share + r * pulled
        r_bar = bar * share * work[_STATE, parent] + 2.0 * r * precision * stiff + excess * pulled
        work[_BARS, at] = bar * share - r * precision * pulled - r_bar
        work[_BARS + 1, at] = r_bar
        s_bar = 2.0 * s * share * (bar * gathered - log_share_bar * precision)
        work[_BARS, d + at] = s_bar + bar * noise + 1.0 / s
        bars[2 * d + k + 1] = bar * s * sqrt(share)
        own = bars[k + 1] * walk.evidence[0, k] + bars[d + k + 1] * _own_pull(walk, k, q)
        log_weight_bar += weight * own
    for j in range(len(walk.inputs)):
        total = 0.0
        for k in range(n):
            total += walk.evidence[2 + j, k] * bars[d + k + 1]
        gradient[walk.inputs[j]] += weight * total + walk.powers[j] * log_weight_bar
    for side in range(2):
        point = work[_POINT + side, :d]
        walk.pull_back(walk.pull_back_env, point, work[_BARS + side], gradient[:d])
    for k in range(n):
        gradient[walk.links[k]] = bars[2 * d + k + 1]
