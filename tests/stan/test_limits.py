import sys

import pytest
from support.trees import messages, verify

import instan
from instan.compiler.stan import check, limits
from instan.rethinking import FormulaModel


def model(body):
    return f"parameters {{ real x; }} model {{ {body} }}"


def test_long_chains_within_the_limit_pass():
    before = sys.getrecursionlimit()
    verify(check(model("target += " + " + ".join(["2 * x"] * (limits.DEPTH - 10)) + ";")))
    verify(check(model(" else ".join(["if (x > 0) target += x;"] * (limits.DEPTH - 10)))))
    verify(check(model("target += " + "exp(" * 90 + "x" + ")" * 90 + ";")))
    assert sys.getrecursionlimit() == before


def test_long_chains_compile_and_give_their_values():
    tests = [f"if (x < {k}) {{0}} {k} * x;" for k in range(1, 130)]
    chain = " else ".join([*tests, "{0} -x;"])
    returning = f"functions {{ real f(real x) {{ {chain.format('return')} }} }}"
    for code in (model(chain.format("target +=")), returning + model("target += f(x);")):
        posterior = instan.Model(code=code).bind()
        for x, slope in ((0.5, 1), (60.5, 61), (128.5, 129), (600, -1)):
            assert posterior.log_density_gradient([x]) == (slope * x, [slope])


def test_a_formula_may_be_a_long_sum():
    formula = f"y ~ dnorm(mu, 1), mu <- {' + '.join(['b * x'] * 800)}, b ~ dnorm(0, 1)"
    posterior = FormulaModel(formula, {"y": [1.0, 2.0], "x": [1.0, 3.0]}).bind()
    assert posterior.log_density_gradient([0.0])[1] == [800 * 7]


def test_sizes_whose_product_wraps_round_are_refused():
    code = "data { int n; }" + model("array[n, n, n, n] real z; z[1, 1, 1, 1] = x; target += x;")
    with pytest.raises(instan.InstanError, match=r"z would hold 1.8.*e\+19 numbers"):
        instan.Model(code=code).sample({"n": 65536})


MANY = 5 * limits.DEPTH
TOO_MUCH = {
    "characters": " " * (limits.CHARACTERS + 1),
    "parentheses": model("target += " + "(" * MANY),
    "braces": model("{" * MANY),
    "loops": model("while (1) " * MANY),
    "signs": model("target += " + "-" * MANY + "x;"),
    "powers": model("target += " + "x ^ " * MANY + "x;"),
    "sum": model("target += " + "x + " * MANY + "x;"),
    "indices": model("x" + "[1]" * MANY + " = 1;"),
    "branches": model("if (x > 0); else " * MANY + ";"),
    "tuples": "data { " + "tuple(" * MANY,
    "errors": model("".join(f"a{k} = 1;" for k in range(MANY))),
    "functions": f"functions {{ {''.join(f'void f{k}() {{ }}' for k in range(MANY))} }}",
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_more_is_refused(what):
    errors = messages(TOO_MUCH[what])
    assert errors[-1].code == "limit" and len(errors) <= limits.ERRORS + 1


def test_an_array_has_few_dimensions():
    (error,) = messages(f"data {{ array[{', '.join('1' * 40)}] real x; }}")
    assert str(limits.DIMENSIONS) in error.message
