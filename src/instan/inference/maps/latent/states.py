"""Taking the states of a recurrence as variables, in place of its innovations.

In h[t] = phi h[t - 1] + sigma z[t], every h reads all earlier z, but every z reads only two h. So
the sum becomes the variable, and what was the variable is written in terms of it. Long sums, as in
a sum-to-zero constraint, go the same way.
"""

import numpy as np

from instan.compiler.ir.subset import Array, Floats, Ints, Ints2, routine
from instan.inference.maps.latent.graph import INNER, Graph
from instan.inference.team import Team

_LONG = 24  # sums in a chain. A shorter one costs little as a dense block.
_LAST = 3  # sums at the top of a chain, which only add it to other things
# A coordinate that is added in many places is a coefficient, and a state so used is in a window.
_MOST_USES, _MOST_USES_OF_STATE = 12, 2
_LEAST_WEIGHT = 1e-6  # a smaller one may be rounding, and is not divided by
_FARTHEST = 200  # nodes that are searched to show that a change makes no cycle
# For each node: the longest chain of sums below it and above it, and the sums that use it.
_BELOW, _ABOVE, _USES = range(3)


def take_states(team: Team, graph: Graph, count: int) -> Array:
    """Rewrite a graph of `count` variables in place.

    Returns the power of each feature in the Jacobian from the new variables to the old.
    """
    size = len(graph.labels)
    lengths, powers = np.zeros(size), np.zeros(len(graph.codes))
    lengths[1 : count + 1] = 1
    scratch = np.zeros((2, _FARTHEST + 2), int)
    team.call(_take_states, graph, lengths, np.zeros((size, 3), int), scratch, powers)
    return powers


def _joins(graph: Graph, lengths: Floats, node: int) -> bool:
    """Whether it is a sum of two values that both read variables."""
    a, b = graph.children[node, 0], graph.children[node, 1]
    return bool(graph.labels[node] == INNER and lengths[a] > 0.0 and lengths[b] > 0.0)


def _measure(graph: Graph, lengths: Floats, counts: Ints2) -> None:
    """A node's length is the number of variables in its row, with repeats."""
    size, children = len(lengths), graph.children
    for node in range(size):
        if graph.labels[node] == INNER:
            a, b = children[node, 0], children[node, 1]
            lengths[node] = lengths[a] + lengths[b]
            below = max(counts[a, _BELOW], counts[b, _BELOW])
            counts[node, _BELOW] = below + int(_joins(graph, lengths, node))
    for node in range(size - 1, 0, -1):
        if graph.labels[node] == INNER:
            joins = int(_joins(graph, lengths, node))
            for side in (0, 1):
                child = children[node, side]
                counts[child, _ABOVE] = max(counts[child, _ABOVE], counts[node, _ABOVE] + joins)
                counts[child, _USES] += 1 if joins == 1 else counts[node, _USES]


@routine("lengths", "counts", "scratch", "powers")
def _take_states(
    graph: Graph, lengths: Floats, counts: Ints2, scratch: Ints2, powers: Floats
) -> None:
    _measure(graph, lengths, counts)
    children, path = graph.children, scratch[0]
    for node in range(len(lengths)):
        above = counts[node, _ABOVE]
        if above < _LAST or above + counts[node, _BELOW] < _LONG:
            continue
        if not _joins(graph, lengths, node):
            continue
        side = int(lengths[children[node, 1]] <= lengths[children[node, 0]])
        path[0], path[1] = node, children[node, side]
        last = _descend(graph, lengths, path)
        pivot = path[last]
        most = _MOST_USES if counts[pivot, _BELOW] == 0 else _MOST_USES_OF_STATE
        if last == 0 or counts[pivot, _USES] > most:
            continue
        if not _may_read(graph, children[node, 1 - side], pivot, scratch[1]):
            for k in range(last, 0, -1):
                _flip(graph, path[k - 1], path[k], powers)


def _descend(graph: Graph, lengths: Floats, path: Ints) -> int:
    """Go on from a path's first two nodes to a variable. Returns its place, or 0 for none."""
    last = 0
    for k in range(1, _FARTHEST):
        parent, node = path[k - 1], path[k]
        weight = graph.weights[parent, int(graph.children[parent, 0] != node)]
        if abs(weight) < _LEAST_WEIGHT or node > parent or _joins(graph, lengths, node):
            break
        if graph.labels[node] != INNER:
            last = k
            break
        path[k + 1] = graph.children[node, int(lengths[graph.children[node, 0]] == 0.0)]
    return last


@routine("stack")
def _may_read(graph: Graph, root: int, variable: int, stack: Ints) -> bool:
    stack[0], depth = root, 1
    for _ in range(_FARTHEST):
        if depth == 0:
            return False
        depth -= 1
        node = stack[depth]
        if node == variable:
            return True
        for side in (0, 1):
            if graph.labels[node] == INNER and graph.children[node, side] != 0:
                stack[depth] = graph.children[node, side]
                depth += 1
    return True


def _flip(graph: Graph, parent: int, child: int, powers: Floats) -> None:
    """Solve for the child, and make the parent the variable. A node with a feature is no sum."""
    side, slot = int(graph.children[parent, 0] != child), graph.slots[parent]
    weight = graph.weights[parent, side]
    graph.children[child, 0], graph.children[child, 1] = parent, graph.children[parent, 1 - side]
    graph.weights[child, 0] = 1.0 / weight
    graph.weights[child, 1] = -graph.weights[parent, 1 - side] / weight
    graph.slots[child] = -slot
    graph.labels[parent], graph.labels[child] = graph.labels[child], INNER
    if slot != 0:
        powers[abs(slot)] -= 1.0 if slot > 0 else -1.0
