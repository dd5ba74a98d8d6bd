"""Densities for testing the samplers. Most are routines, which leaves the compiler out of it."""

import functools
from types import SimpleNamespace

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.maths import exp
from instan.compiler.ir.subset import Floats, routine
from instan.compiler.program import Program
from instan.files.data import to_arrays
from instan.files.sources import read_values


@functools.cache
def entry(function):
    return SimpleNamespace(code=native(routine("out")(function)), env=0)


def density(gradient, dimension, bounds=None, sites=None, owners=None, cost=50.0):
    """`gradient(env, q, out)` is in the subset, and so are the two functions in `sites`."""
    return SimpleNamespace(
        dimension=dimension,
        gradient=entry(gradient),
        gradient_cost=cost,
        bounds=np.zeros(dimension, int) if bounds is None else np.array(bounds),
        owners=np.arange(dimension) if owners is None else np.array(owners),
        prior=None,
        latent=None,
        is_mixture=False,
        sites=sites and SimpleNamespace(evaluate=entry(sites[0]), pull_back=entry(sites[1])),
    )


def standard_normal(env: int, q: Floats, out: Floats) -> float:
    value = 0.0
    for i in range(len(q)):
        value -= 0.5 * q[i] * q[i]
        out[i] = -q[i]
    return value


def funnel(env: int, q: Floats, out: Floats) -> float:
    """q[0] is standard normal, and is the log of the others' sd."""
    value, out[0] = -0.5 * q[0] * q[0], -q[0]
    for i in range(1, len(q)):
        z = q[i] * exp(-q[0])
        value -= 0.5 * z * z + q[0]
        out[0] += z * z - 1.0
        out[i] = -z * exp(-q[0])
    return value


def funnel_draws(random, count, dimension):
    draws = random.normal(size=(count, dimension))
    draws[:, 1:] *= np.exp(draws[:, :1])
    return draws


def common_factor(env: int, q: Floats, out: Floats) -> float:
    """q[0] is standard normal, and the others lie within 0.1 of it."""
    value, out[0] = -0.5 * q[0] * q[0], -q[0]
    for i in range(1, len(q)):
        z = 10.0 * (q[i] - q[0])
        value -= 0.5 * z * z
        out[0] += 10.0 * z
        out[i] = -10.0 * z
    return value


def without_latent(target):
    """The same density, as the sampler sees it when the latent map would be too dear."""
    target.latent = None
    return target


def bind(code, data=None):
    """A Stan program as a density."""
    program = Program(code)
    return program.bind(to_arrays(read_values(data or {}), program.inputs), 0)
