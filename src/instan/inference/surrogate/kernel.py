"""An exact transition that takes one evaluation of the density, and none of its maps' gradients.

Candidates come from a Student t with two degrees of freedom. The polynomial weighs them and picks
one, as in multiple-try Metropolis (Liu, Liang and Wong, 2000), and the true density accepts or
refuses it. Coordinates that a map has made standard normal are drawn afresh.
"""

import math
from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    Ints,
    Ints2,
    fma,
    halted,
    interrupted,
    lanes,
    routine,
    sqrt,
)
from instan.inference.chain import MOMENTUM, Chain, Z, copy_point, evaluate, height
from instan.inference.maps.stage import Form
from instan.inference.nuts import trees
from instan.inference.nuts.integrator import energy_at
from instan.inference.nuts.trees import ACCEPT, DEPTH, DIVERGENT, ENERGY, STEP
from instan.inference.polynomials import monomials
from instan.inference.streams import fill_normal, random_bits, uniform
from instan.inference.vectors import aligned, whole

MOST_FREE, HIGHEST_DEGREE = 12, 6
# The least weight, against a mean of 1. Proposals keep this share of the Student's tails, whatever
# the polynomial does where it was not fitted.
LEAST_WEIGHT = 0.1
FEW_TRIES, MANY_TRIES = 16, 64


class Scratch(Record):
    """Each column is for one candidate, and the first for the chain's own point."""

    candidates: Floats2
    values: Floats2  # of the monomials
    weights: Floats
    noise: Floats

    def __init__(self, inputs: int, terms: int, tries: int) -> None:
        noise = aligned(inputs * tries)
        super().__init__(candidates=noise.reshape(inputs, tries), noise=noise)
        self.values, self.weights = aligned(terms, tries), aligned(tries)


class Surrogate(Record):
    """The polynomial in the `free` whitened coordinates is about the log density."""

    free: Ints
    terms: Ints2
    coefficients: Floats
    heaviest: float  # the most weight
    reach: float  # the squared distance beyond which it is not used
    tries: int

    def __init__(self, free: Array, coefficients: Array, limits: Array, tries: Array) -> None:
        self.saved = {"free": free, "coefficients": coefficients}
        self.saved |= {"limits": limits, "tries": tries}
        degrees = range(1, HIGHEST_DEGREE + 1)
        degree = next(k for k in degrees if math.comb(len(free) + k, k) >= len(coefficients))
        super().__init__(free=free, terms=monomials(len(free), degree), coefficients=coefficients)
        (self.heaviest, self.reach), self.tries = limits, tries[0]

    @classmethod
    def restored(cls, saved: Mapping[str, Array], d: int) -> "Surrogate":
        """Raises KeyError or ValueError for a damaged one."""
        h = min(len(saved["free"]), MOST_FREE)
        sizes = [math.comb(h + k, k) for k in range(1, HIGHEST_DEGREE + 1)]
        size = len(saved["coefficients"])
        forms = {
            "free": Form((max(h, 1),), d),
            "coefficients": Form((size if size in sizes else sizes[0],)),
            "limits": Form((2,)),
            "tries": Form((1,), MANY_TRIES + 1),
        }
        for name, form in forms.items():
            form.check(name, saved[name])
        if saved["tries"][0] not in (FEW_TRIES, MANY_TRIES):
            raise ValueError("the sampler's state has a surrogate of another kind")
        return cls(**{name: np.ascontiguousarray(saved[name]) for name in forms})

    def advance(self, workspace: Any, chain: Chain, *arguments: Any) -> None:
        """In place of the plain kernel's routine."""
        scratch = Scratch(len(self.free), len(self.coefficients), self.tries)
        native(_advance)(workspace, chain, self, scratch, *arguments)


@routine()
def draw_candidates(scratch: Scratch, key: int) -> None:
    candidates, tries = scratch.candidates, whole(len(scratch.weights))
    fill_normal(scratch.noise, random_bits(key, 0))
    for t in lanes(tries):
        exponential = -log(1.0 - uniform(key, 1 + t))
        scratch.weights[t] = 1.0 / sqrt(max(exponential, 1e-30))
    for j in range(len(candidates)):
        for t in lanes(tries):
            candidates[j, t] *= scratch.weights[t]


def log_student(square: Any, inputs: int, log: Any = log) -> Any:
    """The candidates' log density at a squared distance from the centre."""
    return -0.5 * float(2 + inputs) * log(1.0 + 0.5 * square)


def _weigh(surrogate: Surrogate, scratch: Scratch) -> None:
    candidates, values, terms = scratch.candidates, scratch.values, surrogate.terms
    for t in lanes(whole(len(scratch.weights))):
        total, square, values[0, t] = surrogate.coefficients[0], 0.0, 1.0
        for k in range(len(terms)):
            values[k + 1, t] = value = values[terms[k, 0], t] * candidates[terms[k, 1], t]
            total = fma(surrogate.coefficients[k + 1], value, total)
        for j in range(len(candidates)):
            square = fma(candidates[j, t], candidates[j, t], square)
        weight = exp(min(100.0, total - log_student(square, len(candidates))))
        most = surrogate.heaviest if square < surrogate.reach else 0.0
        scratch.weights[t] = max(LEAST_WEIGHT, min(most, weight))


def log_proposal(free: Ints, z: Floats) -> float:
    """The log density of a candidate and of the standard normals that go with it."""
    total, square = 0.0, 0.0
    for i in lanes(whole(len(z))):
        total += z[i] * z[i]
    for j in range(len(free)):
        square += z[free[j]] * z[free[j]]
    return float(log_student(square, len(free)) - 0.5 * (total - square))


def _propose(chain: Chain, surrogate: Surrogate, scratch: Scratch, stats: Floats) -> bool:
    here, there = chain.points[chain.here], chain.points[len(chain.points) - 1]
    free, candidates, weights = surrogate.free, scratch.candidates, scratch.weights
    draw_candidates(scratch, random_bits(chain.stream, -1))
    for j in range(len(free)):
        candidates[j, 0] = here[Z, free[j]]
    _weigh(surrogate, scratch)
    others = 0.0
    for t in range(1, len(weights)):
        others += weights[t]
    chosen, left = 1, chain.uniform() * others - weights[1]
    while left > 0.0 and chosen < len(weights) - 1:
        chosen += 1
        left -= weights[chosen]

    for i in lanes(whole(here.shape[1])):
        there[Z, i] = here[MOMENTUM, i]
    for j in range(len(free)):
        there[Z, free[j]] = candidates[j, chosen]
    value = height(chain, there)
    if interrupted() or halted():
        return False
    gain = value - log_proposal(free, there[Z]) - (chain.value - log_proposal(free, here[Z]))
    odds = exp(min(gain, 100.0)) if abs(gain) < inf else 0.0
    odds *= weights[0] / weights[chosen] * others / (others - weights[chosen] + weights[0])
    stats[ENERGY], stats[ACCEPT] = energy_at(here, chain.value), min(odds, 1.0)
    stats[STEP], stats[DEPTH], stats[DIVERGENT] = chain.step, 0.0, 0.0
    if chain.chance(odds, 1.0):
        copy_point(here, there)
        chain.value, chain.log_density = value, chain.latest
    return True


@routine("draws", "gradients", "stats")
def _advance(
    chain: Chain,
    surrogate: Surrogate,
    scratch: Scratch,
    count: int,
    thin: int,
    skip: int,
    draws: Floats2,
    gradients: Floats2,
    stats: Floats2,
) -> bool:
    def move(row: Floats) -> bool:
        if not chain.chance(chain.tree_share, 1.0):
            return _propose(chain, surrogate, scratch, row)
        evaluate(chain, chain.points[chain.here])  # for its gradient
        return trees.move(chain, 1.0, row)

    return trees.iterate(chain, move, count, thin, skip, draws, gradients, stats)
