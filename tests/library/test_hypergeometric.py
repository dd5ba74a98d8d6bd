"""Series that end, because an upper parameter is 0 or a negative integer. Their slopes go on."""

import functools

import mpmath as mp
import numpy as np
import pytest
from support.scalar_programs import Statements, call, operands

ORACLES = {"1F0": lambda a, z: (1 - z) ** -a, "2F1": mp.hyp2f1, "3F2": mp.hyp3f2, "pFq": mp.hyp1f2}
SMOOTH = [
    ("1F0", (0.0, 0.4)),
    ("1F0", (-2.0, 0.4)),
    ("2F1", (0.0, 1.5, 2.2, 0.6)),
    ("2F1", (1e-20, 1.5, 2.2, 0.6)),
    ("2F1", (1.5, -3.0, 2.2, 0.9)),
    ("2F1", (-2.0 + 1e-13, 1.5, 2.2, 0.9)),
    ("2F1", (-2.0, -4.0, 2.2, 0.7)),
    ("2F1", (-2.0, -2.0, 2.2, 0.7)),
    ("2F1", (-1.0, 0.7, 2.2, -5.0)),
    ("2F1", (0.5, 3.0, 2.0, -2.0)),  # which ends only after Pfaff's transformation
    ("2F1", (-2.0, 0.5, 4.0, 1.0)),
    ("3F2", (0.5, -1.0, 2.0, 2.2, 3.0, 0.8)),
    ("3F2", (0.0, 0.3, 2.0, 4.0, 1.5, -0.5)),
    ("pFq", (-2.0, 1.5, 2.2, 40.0)),
    ("pFq", (0.0, 0.4, 2.0, -2.0)),
]
# The first parameter has no finite slope here, but the value and the slope in z must survive.
POLYNOMIALS = [
    ("2F1", (-2.0, 1.5, 2.2, 3.0)),
    ("2F1", (-2.0, 9.0, 2.2, 1.0)),
    ("2F1", (-2.0, 1.5, -4.0, 0.5)),
    ("pFq", (-2.0, 1.5, 2.2, 1e7)),
]


def statement(name, point):
    return f"target += {call(f'hypergeometric_{name}', operands(point))};"


@functools.cache
def program():
    return Statements(statement(*case) for case in SMOOTH + POLYNOMIALS)


def slope(name, point, i):
    """From the left, since z may be at the edge of convergence."""
    with mp.workdps(40):
        at, step = [mp.mpf(x) for x in point], mp.mpf(10) ** -18
        before = [x - step if k == i else x for k, x in enumerate(at)]
        return float((ORACLES[name](*at) - ORACLES[name](*before)) / step)


@pytest.mark.parametrize(("name", "point"), SMOOTH + POLYNOMIALS)
def test_a_series_that_ends_has_the_value_and_slopes_of_mpmath(name, point):
    value, slopes = program().run(statement(name, point), point)
    assert value == pytest.approx(float(ORACLES[name](*point)), rel=1e-12)
    assert np.isfinite(slopes).all()
    for i in range(len(point)) if (name, point) in SMOOTH else [len(point) - 1]:
        assert slopes[i] == pytest.approx(slope(name, point, i), rel=1e-10, abs=1e-14)
