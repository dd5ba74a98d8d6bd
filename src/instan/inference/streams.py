"""Random numbers as a function of a key and a counter (SplitMix64; Steele, Lea and Flood, 2014).

A chain's stream is thus just its key and its iteration, and normals can be made side by side.
"""

import math

from instan.compiler.ir.maths import log, polynomial
from instan.compiler.ir.subset import Floats, from_bits, lanes, routine, shift_right, sqrt, wrap

_ONE = 0x3FF0000000000000
_GOLDEN = wrap(0x9E3779B97F4A7C15)
_MIXERS = ((30, wrap(0xBF58476D1CE4E5B9)), (27, wrap(0x94D049BB133111EB)))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8)))


def random_bits(key: int, counter: int) -> int:
    """64 random bits, which also serve as the key of another stream."""
    mixed = wrap(key + wrap(counter * _GOLDEN))
    for places, factor in _MIXERS:
        mixed = wrap((mixed ^ shift_right(mixed, places)) * factor)
    return mixed ^ shift_right(mixed, 31)


def uniform(key: int, counter: int) -> float:
    """In [0, 1)."""
    return from_bits(shift_right(random_bits(key, counter), 12) | _ONE) - 1.0


@routine("out")
def fill_normal(out: Floats, key: int) -> None:
    """Box and Muller's method, on an even number of entries."""
    half = len(out) // 2
    for i in lanes(half):
        radius = sqrt(-2.0 * log(1.0 - uniform(key, i)))
        # A quarter of the angle is small enough for a short series. It is then doubled twice.
        quarter = (uniform(key, half + i) - 0.5) * (0.5 * math.pi)
        sine = quarter * polynomial(quarter * quarter, _SINE)
        cosine = 1.0 - 2.0 * sine * sine
        sine = 2.0 * sine * sqrt(1.0 - sine * sine)
        out[i] = radius * (1.0 - 2.0 * sine * sine)
        out[half + i] = radius * 2.0 * sine * cosine
