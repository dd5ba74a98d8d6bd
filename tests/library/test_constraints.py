import numpy as np
import pytest
from support.against_stan import PARAMETERS, PROBES, compiled, constrained, reference
from support.constraint_cases import FUNCTIONS, TYPES

from instan import DataError

SIZES = [{"N": 3, "M": 2}, {"N": 7, "M": 5}]


def program(parameters, transformed, count):
    terms = " + ".join(f"{1 + k / 7} * probe(x{k})" for k in range(count))
    return f"""
        functions {{ {PROBES} }}
        data {{ int N; int M; }}
        parameters {{ {" ".join(parameters)} }}
        transformed parameters {{ {" ".join(transformed)} }}
        model {{ target += {terms}; }}
    """


def declaring_types(for_stanli=False):
    parameters, transformed = ["real first;"], []
    for k, (declaration, *instead) in enumerate(TYPES):
        if instead and for_stanli:
            parameters.append(f"{instead[0]} free{k};")
            transformed.append(f"matrix[N, M] x{k} = {instead[1]}(free{k});")
        else:
            parameters.append(f"{declaration} x{k};")
    return program(parameters, transformed, len(TYPES))


def assert_agree(posterior, model):
    assert posterior.dimension == model.n_unconstrained
    spread = np.random.default_rng(1).uniform(-1, 1, posterior.dimension)
    # The stable forms switch branch at 0. A unit vector has no direction there, so it is nudged.
    for point in (spread, 3 * spread, np.where(np.arange(len(spread)) % 2, spread, 0)):
        (value, gradient), wanted = (
            posterior.log_density_gradient(point),
            model.log_prob_grad(point),
        )
        np.testing.assert_allclose(value, wanted[0], rtol=1e-9)
        np.testing.assert_allclose(gradient, wanted[1], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("data", SIZES, ids=["tiny", "larger"])
def test_types_match_stan_and_invert(data):
    posterior = compiled(declaring_types(), data)
    assert_agree(posterior, reference(declaring_types(for_stanli=True), data))
    values = constrained(posterior, np.random.default_rng(2).uniform(-2, 2, posterior.dimension))
    again = constrained(posterior, posterior.bound.unconstrain(values))
    for name, value in values.items():
        np.testing.assert_allclose(again[name], value, rtol=1e-8, atol=1e-10, err_msg=name)


def test_jacobian_functions_match_stan():
    names = ["a", "b", "p", "v", "w", "pv", "vs", "ws", "R", "As"]
    transformed = [
        f"{result} x{k} = {stem}_jacobian({free}{more});"
        for k, (stem, free, more, result) in enumerate(FUNCTIONS)
    ]
    code = program([f"{PARAMETERS[name]} {name};" for name in names], transformed, len(FUNCTIONS))
    assert_agree(compiled(code, SIZES[1]), reference(code, SIZES[1]))


def test_extreme_free_values_keep_their_digits():
    code = "parameters { real<lower=0, upper=1> x; cholesky_factor_corr[2] L; simplex[2] s; }"
    posterior, point = compiled(code, {}), np.array([-300.0, 40.0, 800.0])
    values = constrained(posterior, point)
    np.testing.assert_allclose(values["x"], np.exp(-300))
    np.testing.assert_allclose(values["L"][1, 1], 1 / np.cosh(40))
    np.testing.assert_allclose(posterior.log_density_gradient(point)[1], [1, -2, -(2**0.5)])


@pytest.mark.parametrize(
    ("declaration", "value", "message"),
    [
        ("ordered[3]", [1, 2, 2], "increasing, but element 3 is 2"),
        ("positive_ordered[2]", [-1, 2], "zero or more"),
        ("simplex[2]", [0.5, 0.6], "sums to 1.1"),
        ("simplex[2]", [1.5, -0.5], "element 2 is -0.5"),
        ("unit_vector[2]", [1, 1], "length 1"),
        ("sum_to_zero_vector[2]", [1, np.nan], "sum to 0"),
        ("sum_to_zero_matrix[2, 2]", [[1, -1], [1, -1]], "has a column that must sum"),
        ("row_stochastic_matrix[2, 2]", [[1, 1], [0, 0]], "has a row"),
        ("column_stochastic_matrix[2, 2]", [[1, 0], [1, 0]], "has a column"),
        ("cov_matrix[2]", [[1, 0.5], [0, 1]], "symmetric"),
        ("cov_matrix[2]", [[1, 2], [2, 1]], "positive definite"),
        ("cov_matrix[6]", np.ones((6, 6)), "positive definite"),
        ("corr_matrix[2]", [[2, 0], [0, 1]], "ones on its diagonal"),
        ("cholesky_factor_cov[2]", [[1, 1], [0, 1]], "lower triangular"),
        ("cholesky_factor_cov[2]", [[1, 0], [0, 0]], "positive diagonal"),
        ("cholesky_factor_corr[2]", [[1, 0], [1, 1]], "has a row that must have length 1"),
    ],
)
def test_invalid_data_is_refused(declaration, value, message):
    with pytest.raises(DataError, match=f"given.*{message}"):
        compiled(f"data {{ {declaration} given; }}", {"given": value})
