"""The compiler's trace as a graph of affine values, and those values written out as sparse rows."""

from typing import NamedTuple

import numpy as np

from instan.compiler.density import Latent
from instan.compiler.ir import traces
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Floats, Floats2, Ints, Ints2, routine, wrap
from instan.inference.streams import fill_normal, random_bits
from instan.inference.team import Team
from instan.inference.vectors import padded

# A node is (weight 0 * child 0 + weight 1 * child 1) times its feature, unless it is a leaf.
# Node 0 is zero. A leaf's label is its variable, or PRODUCT; other nodes have INNER.
INNER, PRODUCT = -1, -2
PARENT, SLOT, CODE = range(3)  # of a link


class TooLarge(Exception):
    """The map would cost more than it could save."""


class Graph(Record):
    """There is a variable for each latent coordinate, and a last one whose value is -1."""

    labels: Ints
    children: Ints2
    weights: Floats2
    slots: Ints  # of the features: negative to divide, and 0 for none
    codes: Ints  # for each slot, a hash of its feature's values. 0 stands for the value 1.

    def copy(self) -> "Graph":
        return Graph(**{name: value.copy() for name, value in self._bound.items()})


class Traced(NamedTuple):
    """A graph in which children come before parents, and some of its nodes."""

    graph: Graph
    variables: Array
    one: int
    terms: Array
    cuts: Array


def trace_size(team: Team, latent: Latent) -> tuple[int, int]:
    """The rows and the slots of a trace, which are the same at any point."""
    return _fill(team, latent, _random_points(team)[0], np.zeros(2), np.zeros(traces.WIDTH + 1))


def _random_points(team: Team) -> Array:
    noise = np.empty((2, padded(team.dimension + 1)))  # models need a spare cell after each array
    team.call(fill_normal, noise.reshape(-1), 1)
    return np.vstack([noise / 4, -noise[0]])[:, : team.dimension]


def _fill(team: Team, latent: Latent, q: Array, features: Array, trace: Array) -> tuple[int, int]:
    workspace = team.workspaces[0]
    slots = int(latent.trace.code(workspace, latent.trace.env, q, features[:-1], trace[:-1]))
    workspace.reset()
    return max(int(trace[0]), traces.FIRST_NODE), slots


def read_trace(team: Team, latent: Latent, most: int) -> Traced:
    """Features that are equal at a few random points are taken for one."""
    workspace, points = team.workspaces[0], _random_points(team)
    rows, slots = trace_size(team, latent)
    if max(rows, slots) > most:
        raise TooLarge
    features, trace = np.ones((len(points), slots + 1)), np.zeros(traces.WIDTH * rows + 1)
    _fill(team, latent, points[0], features[0], trace)
    for q, row in zip(points, features, strict=True):
        latent.features.code(workspace, latent.features.env, q, row[:-1])
    workspace.reset()
    features[:, 0] = 1.0
    return _as_graph(trace[:-1].reshape(rows, -1)[traces.FIRST_NODE :], latent.members, features)


def _as_graph(trace: Array, members: Array, features: Array) -> Traced:
    count, kind = len(members), trace[:, 0]
    first = count + 3  # after zero, the variables, and one
    nodes = np.zeros(members[-1] + 1, int)
    nodes[members] = np.arange(count) + 1
    is_times, is_sum = kind == traces.TIMES, kind == traces.SUM
    handles = trace[:, 1:3].astype(int)
    # A vector with no cells can still be read in a branch that is not taken.
    slots = np.where(is_times, handles[:, 1], 0).clip(2 - features.shape[1], features.shape[1] - 2)
    handles[is_times, 1] = 0
    children = np.where(handles < 0, nodes.take(-1 - handles, mode="clip"), handles)
    children[handles > 0] += first - traces.FIRST_NODE
    weights = np.stack([np.where(is_times, trace[:, 3], 1.0), trace[:, 3] * is_sum], axis=1)
    weights[~features[:, np.abs(slots)].any(axis=0)] = 0
    words = features.view(np.int64)
    codes = (words[0] ^ words[1] >> 1 ^ words[2] >> 2) * (features != 1).any(axis=0)
    graph = Graph(
        labels=np.r_[INNER, : count + 1, INNER, np.where(kind == traces.PRODUCT, PRODUCT, INNER)],
        children=np.vstack([np.zeros((first - 1, 2), int), (count + 1, 0), children]),
        weights=np.vstack([np.zeros((first - 1, 2)), (-1, 0), weights]),
        slots=np.r_[np.zeros(first, int), slots],
        codes=codes,
    )
    terms, cuts = (children[kind == each, 0] for each in (traces.TERM, traces.CUT))
    return Traced(graph, np.arange(count + 1) + 1, first - 1, terms, cuts)


@routine("values")
def evaluate(graph: Graph, features: Floats, first: int, values: Floats) -> None:
    """Fill in the affine nodes from `first` on. Children must come before their parents."""
    children, weights = graph.children, graph.weights
    for node in range(first, len(graph.labels)):
        value = weights[node, 0] * values[children[node, 0]]
        value += weights[node, 1] * values[children[node, 1]]
        slot = graph.slots[node]
        if slot != 0:
            value = value * features[slot] if slot > 0 else value / features[-slot]
        values[node] = value


class Rows(Record):
    """Row k is a sum of the entries from `starts[k]`: each a leaf, times a constant and a monomial.

    A monomial is a product of features. It is known by its link, which holds one feature, the link
    of the rest, and a hash of them all. Link 0 is the empty product.
    """

    starts: Ints
    leaves: Ints
    constants: Floats
    monomials: Ints
    links: Ints2
    linked: int  # how many links are in use


@routine("stack", "scales")
def _expand(graph: Graph, roots: Ints, rows: Rows, stack: Ints2, scales: Floats) -> bool:
    """Walk down from each root. False if `rows` has too little room."""
    count, links, steps = 0, rows.links, 0
    for row in range(len(roots)):
        stack[0, 0], stack[0, 1], scales[0], depth = roots[row], 0, 1.0, 1
        while depth > 0:
            depth, steps = depth - 1, steps + 1
            node, link, scale = stack[depth, 0], stack[depth, 1], scales[depth]
            if count == len(rows.leaves) or rows.linked == len(links) or steps > 16 * len(links):
                return False
            if graph.labels[node] != INNER:
                rows.leaves[count], rows.monomials[count], rows.constants[count] = node, link, scale
                count += 1
                continue
            slot = graph.slots[node]
            if graph.codes[abs(slot)] != 0:
                code, new = random_bits(graph.codes[abs(slot)], 1), rows.linked
                links[new, PARENT], links[new, SLOT] = link, slot
                links[new, CODE] = wrap(links[link, CODE] + (code if slot > 0 else -code))
                link, rows.linked = new, new + 1
            for side in (0, 1):
                if graph.children[node, side] != 0 and graph.weights[node, side] != 0.0:
                    stack[depth, 0], stack[depth, 1] = graph.children[node, side], link
                    scales[depth] = scale * graph.weights[node, side]
                    depth += 1
        rows.starts[row + 1] = count
    return True


def expand(team: Team, graph: Graph, roots: Array, most: int) -> Rows:
    """The same roots give the same links, whatever roots follow them."""
    size = len(graph.labels) + 2
    stack, scales, room = np.empty((size, 2), int), np.empty(size), 2 * size + len(roots)
    while True:
        rows = Rows(
            starts=np.zeros(len(roots) + 1, int),
            leaves=np.empty(room, int),
            constants=np.empty(room),
            monomials=np.empty(room, int),
            links=np.zeros((room, 3), int),
            linked=1,
        )
        if team.call(_expand, graph, roots, rows, stack, scales):
            return rows
        room = more_room(room, most)


def more_room(room: int, most: int) -> int:
    if room >= most:
        raise TooLarge
    return min(4 * room, most)
