"""Every scalar function and univariate distribution, compiled from Stan, against mpmath."""

import functools

import numpy as np
import pytest
from support.family_oracles import FAMILIES
from support.scalar_oracles import FUNCTIONS, gradient, precise, value
from support.scalar_programs import Statements, call, operands

from instan.compiler.library import catalogue
from instan.compiler.library.signatures import overloads

CASES = {name: (name, *case) for name, case in FUNCTIONS.items()} | {
    f"{name} {suffix}": (
        f"{name}_{suffix}",
        getattr(family, suffix.replace("lpmf", "lpdf")),
        family.points,
    )
    for name, family in FAMILIES.items()
    for suffix in ("lpdf", "lpmf", "lcdf", "lccdf")
    if overloads(f"{name}_{suffix}")
}
NAMES = list(CASES)
BATCH = 16
# More than the widest SIMD register holds, and no multiple of any.
ROWS = {"alone": 1, "in a loop": 19}


def statement(name, point, place):
    if place == "alone":
        return f"target += {call(name, operands(point))};"
    return f"for (i in 1:N) target += {call(name, operands(point, row='i'))};"


@functools.cache
def batch(number, place):
    cases = [CASES[key] for key in NAMES[BATCH * number :][:BATCH]]
    return Statements(statement(name, p, place) for name, _, points in cases for p in points)


@pytest.mark.parametrize("key", NAMES)
def test_value_and_gradient(key):
    name, oracle, points = CASES[key]
    for point in points:
        with precise():
            wanted, wanted_slopes = value(oracle, point), gradient(oracle, point)
        for place, rows in ROWS.items():
            program = batch(NAMES.index(key) // BATCH, place)
            got, slopes = program.run(statement(name, point, place), point, rows)
            where = f"{name}{point} {place}"
            np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-60, err_msg=where)
            if np.isfinite(wanted):
                noise = 1e-16 * max(map(abs, wanted_slopes), default=0)
                np.testing.assert_allclose(slopes, wanted_slopes, 1e-9, noise, err_msg=where)


def test_nothing_in_the_library_lacks_an_oracle():
    library = catalogue()

    def ours(code):
        return code.__module__.split(".")[3] in ("scalar", "univariate", "maths")

    functions = {f.name for fs in library.functions.values() for f in fs if ours(f.body)}
    families = {d.name for d in library.distributions.values() if ours(d.methods)}
    assert functions == set(FUNCTIONS)
    assert families == set(FAMILIES)
