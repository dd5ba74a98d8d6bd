"""What the latent map of one density needs that no fit changes."""

from typing import Any

import numpy as np

from instan.compiler.density import Latent
from instan.compiler.ir.subset import Array
from instan.inference.maps.latent.cells import LISTED
from instan.inference.maps.latent.factor import COUNT, INSIDE, PANEL, WIDTH, Plan
from instan.inference.maps.latent.graph import PRODUCT, Graph, TooLarge, expand, read_trace
from instan.inference.maps.latent.ordering import order
from instan.inference.maps.latent.stage import LatentMap
from instan.inference.maps.latent.states import take_states
from instan.inference.maps.latent.terms import HIGH, LOW, Terms
from instan.inference.team import Team

# Nanoseconds, forwards and back: of an update in SIMD and alone, and of an entry or a term.
_BATCHED, _ALONE, _ENTRY = 0.3, 1.3, 1.5
_FEW_ITEMS = 100_000  # which take no time to list
_MOST_ITEMS = 40_000_000  # in any list, which keeps memory to a few gigabytes
_SHORTEST_RUN = 8


class Layout:
    """Raises `TooLarge` for a density whose map would take more than `budget` nanoseconds."""

    def __init__(self, team: Team, latent: Latent, budget: float) -> None:
        self.team, self.latent, count = team, latent, len(latent.members)
        self._most = int(min(_FEW_ITEMS + budget / _BATCHED, _MOST_ITEMS))
        self.traced = read_trace(team, latent, self._most)
        graph = self.traced.graph.copy()
        powers, slots = take_states(team, graph, count), len(graph.codes) - 1
        nodes = np.flatnonzero(graph.labels >= 0)
        nodes = nodes[np.argsort(graph.labels[nodes])]
        replaced = np.flatnonzero(nodes != self.traced.variables)
        self._weights, self._terms = self._multiplied(graph, replaced)

        # The terms of the replaced coordinates get cells of their own, after the matrix's.
        low, high = self._terms.listed[:-1, LOW], self._terms.listed[:-1, HIGH]
        inside = high <= count
        plan, columns, positions = order(team, count, low[inside], high[inside], self._most)
        self._cells = len(plan.rows) - 1 + np.cumsum(~inside)
        self._cells[inside] = positions
        readings = latent.members[replaced[high[~inside] - count - 1]], columns[low[~inside]]
        variables = np.argsort(columns)
        self.nodes = nodes[variables]  # of the columns
        self._size = len(plan.rows) + len(readings[0])
        self._fields: dict[str, Any] = self._by_monomial(slots) | {
            "features": latent.features.code,
            "features_env": latent.features.env,
            "pull_back": latent.pull_back.code,
            "pull_back_env": latent.pull_back.env,
            "slots": slots,
            "plan": plan,
            "coordinates": latent.members[variables[:-1]],
            "replaced": columns[replaced],
            "readings": np.stack(readings, axis=1),
            "powers": powers[: slots if powers.any() else 0],
        }
        items = self._size + len(self._varying) + len(self._fields["factors"]) + slots
        self._fields["cost"] = _factor_cost(plan) + _ENTRY * items
        if self._fields["cost"] > budget:
            raise TooLarge

    def _multiplied(self, graph: Graph, replaced: Array) -> tuple[Array, Terms]:
        """The weights of the target's own products of two rows, and the terms of all products.

        The others are a square and a linear term for each cut, and each replaced coordinate's row
        times a variable of its own.
        """
        traced, count, most = self.traced, len(self.latent.members), self._most
        summed = expand(self.team, graph, traced.terms, most)
        leaves, cuts = summed.leaves[: summed.starts[-1]], traced.cuts
        is_product = graph.labels[leaves] == PRODUCT
        left = np.where(is_product, graph.children[leaves, 0], leaves)
        right = np.where(is_product, graph.children[leaves, 1], traced.one)
        sides = np.r_[left, cuts, cuts, traced.variables[replaced], right, cuts]
        roots, places = np.unique(np.r_[sides, np.full(len(cuts), traced.one)], return_inverse=True)
        rows = expand(self.team, graph, np.r_[traced.terms, roots], most)
        size, extra = rows.starts[-1], np.arange(len(replaced))
        numbers = np.r_[len(traced.terms) + places, len(rows.starts) - 1 + extra].reshape(2, -1)
        links = np.r_[summed.monomials[: len(leaves)], np.zeros(2 * len(cuts) + len(extra), int)]
        variables = np.r_[graph.labels[rows.leaves[:size]], count + 1 + extra]
        rows.starts = np.r_[rows.starts, size + 1 + extra]
        rows.constants = np.r_[rows.constants[:size], np.ones(len(extra))]
        rows.monomials = np.r_[rows.monomials[:size], np.zeros(len(extra), int)]
        if np.diff(rows.starts)[numbers].prod(axis=0, dtype=float).sum() > 4 * most:
            raise TooLarge
        terms = Terms.of(self.team, rows, variables, np.vstack([numbers, links]).T.copy(), most)
        return summed.constants[: len(leaves)].copy(), terms

    def _by_monomial(self, slots: int) -> dict[str, Array]:
        """The terms that vary, in the order of their monomials and then of their cells."""
        chosen, factors = self._terms.monomials(self._most)
        self._is_fixed = np.count_nonzero(factors, axis=1)[chosen] == 0
        is_corner = self._cells == len(self.latent.members)  # which nothing reads
        varying = np.flatnonzero(~self._is_fixed & ~is_corner)
        self._varying = varying[np.lexsort((self._cells[varying], chosen[varying]))]
        cells, chosen = self._cells[self._varying], chosen[self._varying]
        is_new = np.diff(chosen, prepend=-1) != 0
        run = np.cumsum(is_new | (np.diff(cells, prepend=0) != 1))
        run[np.bincount(run)[run] < _SHORTEST_RUN] = 0
        firsts = np.flatnonzero(is_new | (np.diff(run, prepend=0) != 0))
        heads = np.where(run[firsts] > 0, LISTED - 1 - cells[firsts], LISTED)
        factors = factors[chosen[is_new]]
        starts = np.r_[0, np.cumsum(np.count_nonzero(factors, axis=1))]
        factors = factors[factors != 0]
        return {
            "starts": np.c_[starts, np.flatnonzero(np.r_[is_new[firsts], True])],
            "factors": np.where(factors > 0, factors, slots - factors),
            "stretches": np.c_[np.r_[firsts, len(cells)], np.r_[heads, 0]],
            "cells": cells,
        }

    def map(self, quadratics: Array) -> LatentMap:
        """The map in which each cut e has the term pull * e - precision * e ** 2 / 2."""
        precision, pull = quadratics
        spare = -np.ones(len(self._fields["replaced"]))
        weights = np.concatenate([self._weights, -precision / 2, pull, spare])
        constants = self._terms.constants(self.team, weights)
        fixed = np.bincount(self._cells, constants * self._is_fixed, self._size)
        fields = self._fields | {"fixed": fixed, "constants": constants[self._varying]}
        return LatentMap(self.team.density, quadratics, **fields)


def _factor_cost(plan: Plan) -> float:
    widths, counts = plan.batches[:, WIDTH], plan.batches[:, COUNT]
    is_inside = plan.batches[:, PANEL] == INSIDE
    each = np.select([widths > 1, is_inside], [_BATCHED * (widths + 16), _BATCHED], _ALONE)
    return float(each @ (counts * (counts + 1) / 2))
