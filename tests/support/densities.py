"""Densities written as routines, so that the samplers are tested apart from the compiler."""

from types import SimpleNamespace

import numpy as np

from instan.backend import native
from instan.ir.subset import Floats, routine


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
        sites=sites and SimpleNamespace(evaluate=entry(sites[0]), pull_back=entry(sites[1])),
    )
