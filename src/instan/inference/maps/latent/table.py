"""A hash table that numbers keys in the order in which it first sees them."""

import numpy as np

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Ints2
from instan.inference.streams import random_bits


class Table(Record):
    places: Ints2  # a key, and 1 more than its number
    count: int

    @classmethod
    def holding(cls, most: int) -> "Table":
        return cls(places=np.zeros((1 << (3 * most // 2).bit_length(), 2), int))

    def number(self, key: int) -> int:
        """That of a key, which is added if it is new. The caller sees that there is room."""
        places, mask = self.places, len(self.places) - 1
        at = random_bits(key, 1) & mask
        while places[at, 1] != 0 and places[at, 0] != key:
            at = (at + 1) & mask
        if places[at, 1] == 0:
            self.count += 1
            places[at, 0], places[at, 1] = key, self.count
        return int(places[at, 1]) - 1
