import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from instan import InstanError, ProgramError
from instan.formulas.parser import expression, parse
from instan.formulas.ulam.translation import check, is_formula
from instan.rethinking import FormulaModel


def shown(node):
    if not node.args:
        return node.value
    return f"({' '.join([node.value, *map(shown, node.args)])})"


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("-a^2", "(- (^ a 2))"),
        ("a^-b^c", "(^ a (- (^ b c)))"),
        ("a - b - c * d", "(- (- a b) (* c d))"),
        ("-1:n + 1", "(+ (: (- 1) n) 1)"),
        ("a * B %*% w", "(* a (%*% B w))"),
        ("!a == b & c || d", "(| (& (! (== a b)) c) d)"),
        ("x**2L", "(^ x 2)"),
        ("f_lpmf(a | b, c)", "(f_lpmf a b c)"),
        ("`per cent` * kcal.per.g", "(* per cent kcal.per.g)"),
    ],
)
def test_precedence_is_rs(text, tree):
    assert shown(expression(text)) == tree


@pytest.mark.parametrize(
    "text",
    [
        "y ~ dnorm(mu, 1), mu <- a + b",
        "y ~ dnorm(mu, 1)\nmu <- a\n  + b\n",
        "alist(\n y ~ dnorm(mu, # the mean (of y\n 1),\n mu <- a +\n b,\n),",
        "\ufeffflist <- alist(y ~ dnorm(mu, 1), mu <- a + b)",
    ],
)
def test_lines_part_at_commas_or_line_ends(text):
    lines = parse(text)
    assert [line.text for line in lines] == ["y ~ dnorm(mu, 1)", "mu <- a + b"]
    assert lines[0].number < lines[1].number


def test_the_parts_of_a_line():
    [line] = parse("save> matrix[g, 4]: v[h] | k == 1 <<- x")
    found = line.block, shown(line.type), shown(line.left), shown(line.condition), line.arrow
    assert found == ("save", "(matrix g 4)", "([ v h)", "(== k 1)", "<<-")


def test_long_sums_compile_and_endless_ones_are_refused():
    terms = " + ".join(["x"] * 400)
    posterior = FormulaModel(f"a ~ dnorm({terms}, 1)", {"x": 0.5}).bind()
    assert math.isclose(posterior.log_density_gradient([0.0])[1][0], 200)
    for deep in ("+".join("x" * 5000), "(" * 5000, "-" * 5000):
        with pytest.raises(ProgramError, match="operations deep"):
            FormulaModel(f"a ~ dnorm({deep}, 1)", {"x": 0.5})


PIECES = "y x g X a s mu i 1 2.5 ( ) [ ] , : | + * ^ %*% ! == ~ <- <<- c( sum( log( dnorm( 'b'"
PIECES += " multi_normal( custom( mixture( vector[2]: matrix[2,g]: gq> &T[0,] dordlogit( t("
SOUND = "y ~ dnorm( mu , s ) , mu <- a [ g ] + sum( X [ i , ] ) * x , a [ g ] ~ dnorm( 1 , 2.5 ) , "
SOUND += "s ~ dexp( 1 )"
DATA = {"y": [1, 2, 2], "x": [0.5, 1, 2], "g": ["a", "b", "a"], "X": [[1, 2], [3, 4], [5, 6]]}


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["", *PIECES.split()])), max_size=3))
@pytest.mark.filterwarnings("ignore::instan.InstanWarning")
def test_any_slip_gives_a_program_or_a_message_about_the_formula(slips):
    words = SOUND.split()
    for place, piece in slips:
        words[place : place + 1] = [piece]
    try:
        assert "model {" in FormulaModel(" ".join(words), DATA).code()
    except InstanError as error:
        assert " | " in str(error) or "holds labels" in str(error)


def test_files_of_formulas_are_told_from_stan_and_checked():
    assert is_formula("# a {comment}\ny ~ dnorm(0, 1)")
    assert not is_formula("model { y ~ normal(0, 1); }")
    assert not is_formula("#include a.stan\n// y ~ x")
    assert check("y ~ dnorm(m, 1)\nm ~ dnorm(0, 1)") == []
    [fault] = check("y ~ dnorm(m, 1)\nm ~ dnrom(0, 1)", path="m.txt")
    assert (fault.path, fault.line, fault.column) == ("m.txt", 2, 5)
    assert "Did you mean `dnorm`" in fault.message
    assert [each.line for each in check("y ~ dnorm(m, s)\nm ~ dnorm(t, 1)", {"y": 1})] == [1, 2]
