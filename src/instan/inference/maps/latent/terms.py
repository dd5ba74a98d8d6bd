"""Multiplying rows out, into a sparse matrix whose cells are polynomials in the features."""

import numpy as np

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Array, Floats, Ints, Ints2, interrupted, routine, wrap
from instan.inference.maps.latent.graph import CODE, PARENT, SLOT, Rows, TooLarge, more_room
from instan.inference.maps.latent.table import Table
from instan.inference.streams import random_bits
from instan.inference.team import Team

# Of a term: its cell, the hash of its monomial, and the three links whose product that is.
LOW, HIGH, HASH, LINKS = range(4)


class Terms(Record):
    """The matrix M for which a sum of products of rows is -x'Mx / 2."""

    rows: Rows
    variables: Ints  # of the rows' entries
    pairs: Ints2  # two rows, and the link of a monomial that multiplies them
    table: Table
    listed: Ints2

    @classmethod
    def of(cls, team: Team, rows: Rows, variables: Array, pairs: Array, most: int) -> "Terms":
        room = min(2 * len(variables), most)
        while True:
            found = cls(rows=rows, variables=variables, pairs=pairs, table=Table.holding(room))
            found.listed = np.empty((room, LINKS + 3), int)
            if team.call(_multiply, found, np.ones(len(pairs)), np.zeros(room)):
                found.listed = found.listed[: found.table.count + 1].copy()
                return found
            room = more_room(room, most)

    def constants(self, team: Team, weights: Array) -> Array:
        """Those of the terms, when the pairs have these weights."""
        found = np.zeros(self.table.count)
        team.call(_multiply, self, weights, found)
        return found

    def monomials(self, most: int) -> tuple[Array, Array]:
        """Each term's monomial, and a row of signed slots for each of those, padded with 0."""
        terms, links = self.listed[:-1], self.rows.links
        _, first, chosen = np.unique(terms[:, HASH], return_index=True, return_inverse=True)
        at = terms[first, LINKS:] * (terms[first, HASH, None] != 0)
        columns = [np.zeros((len(first), 1), int)]
        while at.any():
            if at.size * len(columns) > most:
                raise TooLarge
            columns.append(links[at, SLOT])
            at = links[at, PARENT]
        return chosen, np.hstack(columns)


@routine("constants")
def _multiply(terms: Terms, weights: Floats, constants: Floats) -> bool:
    """List the terms that are new, and add to the constants of all. False if there is no room."""
    rows, table, listed = terms.rows, terms.table, terms.listed
    starts, links, monomials = rows.starts, rows.links, rows.monomials
    for pair in range(len(weights)):
        a, b, link = terms.pairs[pair, 0], terms.pairs[pair, 1], terms.pairs[pair, 2]
        for i in range(starts[a], starts[a + 1]):
            partial = wrap(links[link, CODE] + links[monomials[i], CODE])
            for j in range(starts[b], i + 1 if a == b else starts[b + 1]):
                one, other = terms.variables[i], terms.variables[j]
                low, high = min(one, other), max(one, other)
                code, known = wrap(partial + links[monomials[j], CODE]), table.count
                if known == len(listed):
                    return False
                k = table.number(random_bits(code, (high << 31) + low))
                if k == known:
                    listed[k, LOW], listed[k, HIGH], listed[k, HASH] = low, high, code
                    listed[k, LINKS], listed[k, LINKS + 1] = link, monomials[i]
                    listed[k, LINKS + 2] = monomials[j]
                times = (2.0 if a == b and i != j else 1.0) * (2.0 if low == high else 1.0)
                constants[k] -= times * weights[pair] * rows.constants[i] * rows.constants[j]
        if interrupted():
            break
    return table.count < len(listed)
