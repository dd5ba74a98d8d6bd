"""Generated quantities, each draw's on a random stream of its own."""

import ctypes
from collections.abc import Callable

import numpy as np

from instan.ir.records import Record
from instan.ir.subset import Floats, Floats2, Ints, Random, routine, shift_right, wrap


def _mix(x: int) -> int:
    """The SplitMix64 step, which makes neighbouring keys unrelated."""
    x = wrap(x + 0x9E3779B97F4A7C15)
    x = wrap((x ^ shift_right(x, 30)) * 0xBF58476D1CE4E5B9)
    x = wrap((x ^ shift_right(x, 27)) * 0x94D049BB133111EB)
    return x ^ shift_right(x, 31)


class Stream(Record):
    """NumPy's SFC64 generator, whose state machine code can set for any draw."""

    random: Random
    state: Ints  # three words, a counter, and whether half a word is waiting
    key: int

    def __init__(self, seed: int, chain: int) -> None:
        generator = np.random.Generator(np.random.SFC64(0))
        words = (ctypes.c_int64 * 5).from_address(generator.bit_generator.ctypes.state_address)
        super().__init__(
            random=generator, state=np.ctypeslib.as_array(words), key=_mix(_mix(seed) ^ chain)
        )
        self.start(0)

    def start(self, draw: int) -> None:
        word = _mix(self.key ^ _mix(draw))
        for k in range(3):
            word = _mix(word)
            self.state[k] = word
        self.state[3], self.state[4] = 1, 0


class Outputs(Record):
    function: Callable[[int, Floats, Floats, Random], float]
    table: int
    first: int  # the number of the first draw in its chain
    done: int


@routine("values")
def write_draws(job: Outputs, stream: Stream, points: Floats2, values: Floats2) -> None:
    """Go on until all draws are done, or one has failed."""
    while job.done < len(points):
        draw = job.done
        job.done += 1
        stream.start(job.first + draw)
        if job.function(job.table, points[draw], values[draw], stream.random) != 0.0:
            break
