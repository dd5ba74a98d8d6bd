"""Scalar functions at infinities and corners, over containers, and given what they refuse."""

import functools
from math import inf, log, nan

import numpy as np
import pytest
import stanli
from support.scalar_programs import Statements, call, operands

from instan.compiler.backend import Workspace, native
from instan.compiler.ir.subset import Floats, Random, routine
from instan.compiler.library import random as draw
from instan.compiler.program import Program
from instan.errors import DataError

# A call, its value, and its slopes where they matter.
EDGES = [
    ("log_sum_exp", (-inf, -inf), -inf, None),
    ("log_sum_exp", (inf, inf), inf, None),
    ("log_sum_exp", (-inf, 2.0), 2.0, [0, 1]),
    ("log_sum_exp", (2.0, -inf), 2.0, [1, 0]),
    ("log_sum_exp", (nan, -inf), nan, None),
    ("log_sum_exp", (1.0, nan), nan, None),
    ("log_diff_exp", (2.0, -inf), 2.0, [1, 0]),
    ("log_diff_exp", (-inf, -inf), -inf, None),
    ("log_diff_exp", (2.0, 2.0), -inf, None),
    ("log_diff_exp", (1.0, 2.0), nan, None),
    ("log_mix", (1.0, -3.0, 900.0), -3.0, None),
    ("log_mix", (0.25, -3.0, -inf), log(0.25) - 3, [4, 1, 0]),
    ("log_inv_logit_diff", (inf, 0.0), log(0.5), [0, -0.5]),
    ("log_inv_logit_diff", (0.0, -inf), log(0.5), [0.5, 0]),
    ("inv_logit", (inf,), 1.0, [0]),
    ("inv_logit", (-inf,), 0.0, [0]),
    ("inv_logit", (nan,), nan, None),
    ("log1p_exp", (-inf,), 0.0, [0]),
    ("logit", (0.0,), -inf, None),
    ("logit", (1.0,), inf, None),
    ("inv_Phi", (0.0,), -inf, None),
    ("inv_Phi", (1.0,), inf, None),
    ("lmultiply", (0.0, 0.0), 0.0, [0, 0]),
    ("pow", (0.0, 0.0), 1.0, None),
    ("pow", (0.0, 1.5), 0.0, [0, 0]),
    ("pow", (0.0, -1.5), inf, None),
    ("pow", (-2.0, 0.5), nan, None),
    ("round", (2.5,), 3.0, [0]),
    ("round", (-0.5,), -1.0, [0]),
    ("step", (0.0,), 1.0, [0]),
    ("fmax", (nan, 2.0), 2.0, [0, 1]),
    ("fmin", (2.0, nan), 2.0, [1, 0]),
    ("is_nan", (nan,), 1.0, None),
    ("is_inf", (-inf,), 1.0, None),
    ("lchoose", (4.0, 5.0), -inf, None),
    ("gamma_p", (2.0, 0.0), 0.0, [0, 0]),
    ("gamma_q", (2.0, inf), 0.0, [0, 0]),
    ("binomial_lpmf", (0, 5, 0.0), 0.0, [-5]),
    ("binomial_lpmf", (5, 5, 1.0), 0.0, [5]),
    ("bernoulli_lpmf", (0, 0.0), 0.0, [-1]),
    ("poisson_lpmf", (0, 0.0), 0.0, [-1]),
    ("beta_lpdf", (0.0, 1.0, 2.0), log(2), None),
    # The Poisson limit, which a difference of two lgammas would lose.
    ("neg_binomial_2_lpmf", (2, 3.0, 1e18), log(4.5) - 3, None),
]
REFUSED = [
    ("log_mix", (1.5, 0.0, 0.0), "weight in log_mix is 1.5"),
    ("inv_Phi", (-0.1,), "between 0 and 1"),
    ("gamma_p", (-1.0, 2.0), "must be positive"),
    ("choose", (40, 20), "outside the range of an integer"),
    ("hypergeometric_2F1", (1.0, 2.0, 1.5, 3.0), "does not converge"),
    ("divide", (1, 0), "divided by zero"),
    ("modulus", (1, 0), "divided by zero"),
]


def statement(name, point):
    return f"for (i in 1:N) target += {call(name, operands(point, row='i'))};"


@functools.cache
def program():
    return Statements(statement(name, point) for name, point, *_ in EDGES + REFUSED)


@pytest.mark.parametrize(("name", "point", "wanted", "wanted_slopes"), EDGES)
def test_edges(name, point, wanted, wanted_slopes):
    target, slopes = program().run(statement(name, point), point)
    np.testing.assert_allclose(target, wanted, rtol=1e-13)
    assert program().workspace.failure() is None
    if wanted_slopes is not None:
        np.testing.assert_allclose(slopes, wanted_slopes, rtol=1e-13)


@pytest.mark.parametrize(("name", "point", "words"), REFUSED)
def test_refusals(name, point, words):
    try:
        program().run(statement(name, point), point)
        message = program().workspace.failure().message
    except DataError as error:
        message = str(error)
    assert words in message


def test_operators_and_functions_map_over_containers_as_in_stan():
    terms = [
        *("v + 2", "a - v", "v - w", "-v", "+v", "a * v", "r * a", "m / a", "v .* w"),
        *("a ./ v", "m ./ exp(m)", "v .^ 2", "2 .^ r", "exp(v) .^ w", "m ^ 3", "fma(v, a, w)"),
        *("fmax(v, w)", "lbeta(exp(m), 2)", "to_vector(log({1, 2}))", "ldexp(v, {1, 2, 3})"),
        *("to_vector(abs({-1, 2}))", "to_vector(choose({4, 5}, 2))", "[7 %/% 2, -7 % 3, 2 ^ -1]"),
    ]
    body = " ".join(f"target += sum(sin(to_vector({term}) + {k}));" for k, term in enumerate(terms))
    parameters = "real a; vector[3] v, w; row_vector[2] r; matrix[2, 3] m;"
    code = f"parameters {{ {parameters} }} model {{ {body} }}"
    q = np.random.default_rng(0).normal(size=16)
    wanted, wanted_slopes = stanli.Model(stan_code=code).log_prob_grad(q[:-1])
    entry, slopes = Program(code).bind({}, 0).gradient, np.zeros(16)
    assert entry.code(Workspace(), entry.env, q, slopes) == pytest.approx(wanted, rel=1e-12)
    np.testing.assert_allclose(slopes[:-1], wanted_slopes, rtol=1e-10)


@routine("out")
def every_draw(random: Random, x: float, out: Floats) -> None:
    out[0], out[1], out[2] = draw.uniform(random), draw.normal(random), draw.exponential(random)
    out[3], out[4] = draw.gamma(random, x), draw.beta(random, 2.0, x)
    out[5], out[6] = draw.von_mises(random, x), draw.binomial(random, 900, x)
    out[7], out[8] = draw.hypergeometric(random, 30, 40, 20), draw.poisson(random, 40.0)


@pytest.mark.parametrize("x", [0.4, -1.0, inf, nan])
def test_machine_code_draws_what_numpy_draws_and_keeps_bad_arguments_from_it(x):
    compiled, plain = np.empty(9), np.empty(9)
    random = np.random.default_rng(5)
    native(every_draw)(Workspace(), random, x, compiled)
    every_draw(np.random.default_rng(5), x, plain)
    np.testing.assert_equal(compiled, plain)
    assert np.isnan(compiled[3:6]).all() == (x != 0.4)


def test_a_poisson_draw_that_cannot_fit_an_integer_is_refused():
    code = "transformed data { int n = poisson_log_rng(50); } model { target += n; }"
    with pytest.raises(DataError, match="must be below 2"):
        Program(code).bind({}, 0)
