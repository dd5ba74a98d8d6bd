"""Generated quantities, each draw's on a random stream of its own."""

import ctypes
import math
from collections.abc import Callable

import numpy as np

from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import Floats, Floats2, Ints, Random, routine, shift_right, wrap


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
    seed: int

    def __init__(self, seed: int) -> None:
        generator = np.random.Generator(np.random.SFC64(0))
        words = (ctypes.c_int64 * 5).from_address(generator.bit_generator.ctypes.state_address)
        super().__init__(random=generator, state=np.ctypeslib.as_array(words), seed=_mix(seed))

    def start(self, chain: int, draw: int) -> None:
        word = _mix(_mix(self.seed ^ chain) ^ _mix(draw))
        for k in range(3):
            word = _mix(word)
            self.state[k] = word
        self.state[3], self.state[4] = 1, 0


class Job(Record):
    """Calls of a function on each point and its row. The points are chain after chain."""

    function: Callable[[int, Floats, Floats, Random], float]
    table: int
    draws: int  # in each chain
    first_chain: int
    first_draw: int
    clears: int  # whether a row starts as NaN
    done: int


@routine("rows")
def fill_rows(job: Job, stream: Stream, points: Floats2, rows: Floats2) -> None:
    """Go on until all are done, or one has failed."""
    while job.done < len(points):
        k = job.done
        job.done += 1
        stream.start(job.first_chain + k // job.draws, job.first_draw + k % job.draws)
        if job.clears:
            rows[k, :] = math.nan
        if job.function(job.table, points[k], rows[k], stream.random) != 0.0:
            break
