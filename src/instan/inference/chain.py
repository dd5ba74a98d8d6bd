"""A chain's state, and the density as it sees it.

Chains move in whitened coordinates z. The metric takes z to u, and the maps take u to Stan's q.
"""

from collections.abc import Callable

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats, Floats2, fma, halted, interrupted, lanes, routine
from instan.inference.maps.stages import Maps, place_all, pull_all
from instan.inference.streams import uniform
from instan.inference.vectors import Floats3, add_product, project, set_product, whole

# The rows of a point: z and its gradient, q and its gradient, the momentum, and u's gradient.
Z, GRADIENT, Q, Q_GRADIENT, MOMENTUM, U_GRADIENT, POINT_ROWS = range(7)
DIAGONAL, LOW_RANK, DENSE = range(3)


class Space(Record):
    """What all chains share. Vectors and matrices are padded.

    u is `centre + scale * z` (DIAGONAL), the same once z has been stretched by `1 + excess`
    along each row of `basis` (LOW_RANK), or `centre + z @ factor` (DENSE).
    """

    gradient: Callable[[int, Floats, Floats], float]
    env: int
    dimension: int
    form: int
    centre: Floats
    scale: Floats
    basis: Floats2
    excess: Floats
    factor: Floats2
    transposed: Floats2
    mapped: bool
    matched: bool  # whether most coordinates are so near standard that trees take matched steps
    maps: Maps


class Chain(Record):
    """One chain, which one thread at a time works on."""

    space: Space
    points: Floats3
    here: int  # the point where the chain stands
    value: float  # its log density in z, up to a constant
    log_density: float  # and in q
    latest: float  # the log density in q at the point last evaluated
    reached: float  # and in z, after a step
    work: Floats2
    gradients: int

    key: int
    iteration: int
    transition: int  # the number of the next one, which chooses its random numbers
    stream: int  # the key of this transition's uniforms, of which `used` are gone
    used: int
    normals: Floats  # momenta for a batch of transitions

    step: float
    jitter: float
    repeats: int  # transitions in an iteration, if more than 1
    halvings: int  # the most that one step may undergo
    halved: int  # the most that any step of this iteration has undergone
    reversible: bool  # whether the last step that was halved would be undone by a step back
    deepest: int
    # All but `tree_share` of the transitions are fixed paths (unless `path_length` is 0).
    path_length: int
    path_step: float
    tree_share: float
    # While `patience` is positive, the step is steered to an acceptance rate of `target`.
    target: float
    patience: float
    surplus: float

    def uniform(self) -> float:
        self.used += 1
        return uniform(self.stream, self.used)

    def chance(self, part: float, total: float) -> bool:
        return self.uniform() * total < part


def _components(space: Space, vector: Floats, out: Floats) -> None:
    project(out, space.basis, vector)
    for j in range(len(space.basis)):
        out[j] *= space.excess[j]


def _outwards(chain: Chain, point: Floats2) -> float:
    space, work = chain.space, chain.work
    z, q, q_gradient = point[Z], point[Q], point[Q_GRADIENT]
    d, n, form = space.dimension, whole(point.shape[1]), space.form
    centre, scale = space.centre, space.scale

    if form == DENSE:
        for i in lanes(n):
            q[i] = centre[i]
        add_product(q, z, space.factor)
    elif form == LOW_RANK:
        _components(space, z, work[0])
        set_product(q, work[0], space.basis)
        for i in lanes(n):
            q[i] = fma(scale[i], z[i] + q[i], centre[i])
    else:
        for i in lanes(n):
            q[i] = fma(scale[i], z[i], centre[i])

    jacobian = place_all(space.maps, q, work) if space.mapped else 0.0
    chain.latest = space.gradient(space.env, q[:d], q_gradient[:d])
    chain.gradients += 1
    return chain.latest + jacobian


@routine("point")
def height(chain: Chain, point: Floats2) -> float:
    """The log density at a point's z. Its q is filled in, but not the gradient in z."""
    return _outwards(chain, point)


@routine("point")
def evaluate(chain: Chain, point: Floats2) -> float:
    """The log density at a point's z. Its q and both gradients are filled in."""
    value, space, work = _outwards(chain, point), chain.space, chain.work
    gradient, q, q_gradient = point[GRADIENT], point[Q], point[Q_GRADIENT]
    n, form, scale = whole(point.shape[1]), space.form, space.scale
    source = Q_GRADIENT
    if space.mapped:
        source = U_GRADIENT
        for i in lanes(n):
            point[source, i] = q_gradient[i]
        pull_all(space.maps, q, point[source], work)

    if form == DENSE:
        set_product(gradient, point[source], space.transposed)
    else:
        for i in lanes(n):
            gradient[i] = scale[i] * point[source, i]
        if form == LOW_RANK:
            _components(space, gradient, work[0])
            add_product(gradient, work[0], space.basis)
    return value


@routine("target")
def copy_point(target: Floats2, source: Floats2) -> None:
    """Copy z, q and their gradients."""
    for i in lanes(whole(source.shape[1])):
        for row in (Z, GRADIENT, Q, Q_GRADIENT):
            target[row, i] = source[row, i]


@routine("values", "gradients")
def evaluate_rows(chain: Chain, positions: Floats2, values: Floats, gradients: Floats2) -> None:
    """The log density and its gradient at each row's z. The chain stays where it is."""
    point = chain.points[len(chain.points) - 1]
    for row in range(len(positions)):
        for i in lanes(positions.shape[1]):
            point[Z, i] = positions[row, i]
        values[row] = evaluate(chain, point)
        for i in lanes(positions.shape[1]):
            gradients[row, i] = point[GRADIENT, i]
        if interrupted() or halted():
            return
