import pytest
from support.trees import stanc_accepts, verify

from instan.compiler.stan import check, tree

FRAME = """functions {{ {} }} data {{ int n; real x; vector[2] v; }} model {{ {} }}"""


def outline(program):
    """What a tree means, without its positions."""
    return [
        (type(node), getattr(node, "type", None), getattr(node, "callee", None))
        + tuple(getattr(node, key, None) for key in ("method", "drops_constants", "accumulator"))
        for node in tree.walk(*program.blocks["model"])
    ]


@pytest.mark.parametrize(
    "old, today",
    [
        ("vector[2] u[n, 3]; real t[4];", "array[n, 3] vector[2] u; array[4] real t;"),
        ("real y; y <- x; y<--1;", "real y; y = x; y = -1;"),
        ("# gone\n print(1); # also", "print(1);"),
        ("increment_log_prob(x);", "target += x;"),
        ("lp__ <- lp__ + x - 1;", "target += 0 + x - 1;"),
        ("print(get_lp());", "print(target());"),
        ("print(normal_log(x, 0, 1));", "print(normal_lpdf(x | 0, 1));"),
        ("print(poisson_log(n, x));", "print(poisson_lpmf(n | x));"),
        ("print(poisson_log_log(n, x));", "print(poisson_log_lpmf(n | x));"),
        ("print(normal_cdf_log(x, 0, 1));", "print(normal_lcdf(x | 0, 1));"),
        ("print(normal_ccdf_log(x, 0, 1));", "print(normal_lccdf(x | 0, 1));"),
        ("print(normal_cdf(x, 0, 1));", "print(normal_cdf(x | 0, 1));"),
        ("print(multiply_log(x, x));", "print(lmultiply(x, x));"),
        ("print(binomial_coefficient_log(n, 2));", "print(lchoose(n, 2));"),
        ("print(cov_exp_quad({x}, 1, 1));", "print(gp_exp_quad_cov({x}, 1, 1));"),
        ("print(fabs(v));", "print(abs(v));"),
        ("print(if_else(n, x, 2));", "print(n ? x : 2);"),
        ("if (x || !x) print(1);", "if (x != 0 || !(x != 0)) print(1);"),
        ("matrix[2, 2] m; m[:][1] = v;", "matrix[2, 2] m; m[:, 1] = v;"),
        ("real offset = 1; offset += 1;", "real shift = 1; shift += 1;"),
        ("real jacobian = 1; jacobian += 1;", "real j = 1; j += 1;"),
        ("vector[2] array; array[1] = 1;", "vector[2] a; a[1] = 1;"),
    ],
)
def test_old_syntax_means_what_todays_does(old, today):
    program = check(FRAME.format("", old + "\n"))
    verify(program)
    assert outline(program) == outline(check(FRAME.format("", today)))
    notes = [d.message for d in program.diagnostics if d.severity == "note"]
    assert len(notes) == 1 + old.startswith("lp__")
    assert stanc_accepts(FRAME.format("", today))


def test_old_functions_of_an_int_stay_real():
    program = check(FRAME.format("", "print(fabs(n) / 2, if_else(n, 1, 2) / 2);"))
    assert [str(item.type) for item in program.blocks["model"][0].items] == ["real", "real"]


def test_old_user_densities_and_array_arguments():
    functions = """real f_log(real y, real[,] a) { return y; }
        real f_ccdf_log(real y, real[,] a) { return y; }"""
    program = check(FRAME.format(functions, "x ~ f({{1}}) T[0, ];"))
    (sample,) = program.blocks["model"]
    assert [sample.density.callee, sample.truncation.at_lower.callee] == program.functions
    assert str(program.functions[0].arguments[1].type) == "array[,] real"
