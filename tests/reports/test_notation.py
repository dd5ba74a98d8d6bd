import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shared import every_case

import instan
from instan.formulas.parser import expression
from instan.views.reports import maths
from instan.views.reports.notation import MOST, statements


def flat(math):
    """Mathematics on one line, with braces where the page would group by position."""
    match math:
        case ("row", *parts):
            return "".join(map(flat, parts))
        case ("fence", opening, closing, inner):
            return opening + flat(inner) + closing
        case ("sub", base, places):
            return f"{flat(base)}_{{{flat(places)}}}"
        case ("sup", base, power):
            return f"{{{flat(base)}^{{{flat(power)}}}}}"
        case ("fraction", top, bottom):
            return f"{{{{{flat(top)}}}/{{{flat(bottom)}}}}}"
        case ("root", inner) | ("accent", _, inner):
            return f"{math[-2]}{{{flat(inner)}}}"
    return math[1] if math[1:] else " "


def lines(model):
    parts = statements(model)
    return [f"{flat(a)} {sign} {flat(b)}  {flat(c)}".strip() for a, sign, b, c in parts]


def test_a_program():
    code = """
    data { int J; matrix[5, J] y; array[J] int k; }
    parameters { real<lower=-3> mu_bar; real free; real<lower=0> tau, rate;
                 vector[J] mu; simplex[J] w; }
    model {
      tau ~ cauchy(0, 2.5);
      rate ~ exponential(1e-3);
      target += normal_lpdf(mu | mu_bar, tau);
      mu_bar ~ std_normal() T[-3, ];
      for (j in 1:J) if (k[j] > 0) y[:, j] ~ student_t(4, mu[k[j]] + free, w[j] / rate);
      target += -square(mu);
    }
    generated quantities { real mu7 = normal_rng(mu_bar, tau); int half = J / 2; }
    """
    found = lines(instan.Model(code=code))
    assert found == [
        "τ ∼ Cauchy(0,2.5)  τ≥0",
        "rate ∼ Exponential(0.001)",
        "μ ∼ Normal(bar{μ},τ)",
        "bar{μ} ∼ Normal(0,1)  truncated to [−3,∞); bar{μ}≥−3",
        "y_{•,j} ∼ StudentT(4,μ_{k[j]}+free,{{w_{j}}/{rate}})  j=1,…,J; if k[j]>0",
        "log p ← log p+sum(−{μ^{2}})",
        "p(free) ∝ 1",
        "p(w) ∝ 1  w simplex",
        "mu7 ∼ Normal(bar{μ},τ)",
        "half = div(J,2)",
    ]


def test_formulas_show_the_density_that_is_fitted():
    formula = """
    y ~ dbeta2(p, theta), logit(p) <- a[g] + b1 * x,
    a[g] ~ dnorm(sd = sigma_a, mean = 0), b1 ~ dunif(-1, 1),
    sigma_a ~ dcauchy(0, 1), theta ~ dgamma(2, scale = 5)
    """
    model = instan.ulam(formula, {"y": [0.2, 0.7], "g": [1, 2], "x": [0.5, 1]}, sample=False)
    assert lines(model) == [
        "y ∼ Beta(p⋅θ,(1−p)⋅θ)",
        "logit(p) = a_{g}+b_{1}⋅x",
        "a_{g} ∼ Normal(0,σ_{a})",
        "b_{1} ∼ Uniform(−1,1)",
        "σ_{a} ∼ Cauchy(0,1)  σ_{a}≥0",
        "θ ∼ Gamma(2,{{1}/{5}})",
    ]


EXPRESSIONS = st.recursive(
    st.sampled_from("abc"),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/^"), inner)
        | st.builds("(-{})".format, inner)
    ),
    max_leaves=8,
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(EXPRESSIONS, st.booleans())
def test_the_brackets_that_are_left_keep_the_value(text, small):
    shown = flat(maths.of(expression(text), small))
    assert not re.search("[−+⋅/][−+]", shown)
    values = dict(zip("abc", np.array([1.3, 0.7, 2.1]), strict=True))
    python = str.maketrans({"−": "-", "⋅": "*", "^": "**", "{": "(", "}": ")"})
    with np.errstate(all="ignore"):
        ours, theirs = (eval(each.translate(python), {}, values) for each in (shown, text))
    assert ours == pytest.approx(theirs, nan_ok=True)


def test_what_is_too_long_is_left_to_the_code():
    body = f"target += {'-(x + ' * 30}x{')' * 30};" + "x ~ std_normal();" * 100
    found = lines(instan.Model(code=f"parameters {{ real x; }} model {{ {body} }}"))
    assert (found[0], found[-1], len(found)) == ("log p ← …", "⋮", MOST + 1)


@every_case()
def test_every_parameter_of_the_suite_is_spoken_of(case):
    model = instan.Model(code=case.code)
    shown = "\n".join(lines(model))
    for variable in model.program.tree.variables("parameters"):
        forms = [flat(maths.spelt(maths.name(variable.name), ())).rstrip("}"), variable.name]
        assert any(form in shown for form in forms)
