"""Random draws from NumPy's C samplers, equal in plain Python and in machine code.

NumPy's samplers check nothing, and some never return from a bad argument. Such an argument is
kept from them here: a real draw is then NaN and a count is 0.
"""

import ctypes
from collections.abc import Callable
from math import inf, nan

from instan.compiler.ir.subset import Ints, Random, external, require, zeros

# Stan's limit, which keeps a draw within its 32-bit integers.
MAX_POISSON_RATE = 2.0**30
# NumPy's `binomial_t` takes 17 words. Zeros mark it as holding nothing yet.
_BINOMIAL_WORDS = 24


def _sampler(name: str) -> Callable[[], int]:
    """NumPy exports its samplers from this module on every platform; its cffi example does so."""

    def find_address() -> int:
        from numpy.random import _generator

        function = getattr(ctypes.CDLL(_generator.__file__), f"random_{name}")
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    return find_address


@external(_sampler("standard_uniform"))
def uniform(random: Random) -> float:
    """In [0, 1)."""
    return random.random()


@external(_sampler("standard_normal"))
def normal(random: Random) -> float:
    return random.standard_normal()


@external(_sampler("standard_exponential"))
def exponential(random: Random) -> float:
    return random.standard_exponential()


@external(_sampler("standard_gamma"))
def _gamma(random: Random, shape: float) -> float:
    return random.standard_gamma(shape)


@external(_sampler("beta"))
def _beta(random: Random, a: float, b: float) -> float:
    return random.beta(a, b)


@external(_sampler("vonmises"))
def _von_mises(random: Random, mu: float, kappa: float) -> float:
    return random.vonmises(mu, kappa)


@external(_sampler("poisson"))
def _poisson(random: Random, rate: float) -> int:
    return random.poisson(rate)


@external(_sampler("binomial"), writes=("scratch",))
def _binomial(random: Random, p: float, n: int, scratch: Ints) -> int:
    return random.binomial(n, p)


@external(_sampler("hypergeometric"))
def _hypergeometric(random: Random, good: int, bad: int, taken: int) -> int:
    return random.hypergeometric(good, bad, taken)


def gamma(random: Random, shape: float) -> float:
    """With scale 1."""
    return _gamma(random, shape) if shape > 0.0 and shape < inf else nan


def beta(random: Random, a: float, b: float) -> float:
    return _beta(random, a, b) if a > 0.0 and b > 0.0 and a + b < inf else nan


def von_mises(random: Random, kappa: float) -> float:
    """Centred on 0, in [-pi, pi]."""
    return _von_mises(random, 0.0, kappa) if kappa >= 0.0 and kappa < inf else nan


def below(random: Random, n: int) -> int:
    """One of 0, ..., n - 1."""
    return int(uniform(random) * n)


def poisson(random: Random, rate: float) -> int:
    valid = rate >= 0.0 and rate < MAX_POISSON_RATE
    require(valid, "the rate of a Poisson draw is {}, but must be below 2^30", rate)
    return _poisson(random, rate) if valid else 0


def binomial(random: Random, n: int, p: float) -> int:
    scratch = zeros(_BINOMIAL_WORDS, int)
    return _binomial(random, p, n, scratch) if n >= 0 and p >= 0.0 and p <= 1.0 else 0


def hypergeometric(random: Random, good: int, bad: int, taken: int) -> int:
    """How many of those taken, without replacement, are good."""
    valid = min(good, bad) >= 0 and max(good, bad) < 10**9 and taken >= 0 and taken <= good + bad
    require(valid, "a hypergeometric draw needs fewer than 10^9 items of each kind")
    return _hypergeometric(random, good, bad, taken) if valid else 0
