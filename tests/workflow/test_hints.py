"""A density that cannot be computed is explained by its likely cause."""

import numpy as np
import pytest

import instan
from instan import DataError, SamplingError

x = np.linspace(-2, 2, 41)
DATA = {"x": x, "far": 50 + x, "k": (x > 0) * 1, "y": np.cos(x)}
PRIORS = "a ~ dnorm(0, 1), b ~ dnorm(0, 1)"
FRAME = """data {{ int N; vector[N] x, y; }} parameters {{ real a, b; }}
model {{ a ~ normal(0, 1); b ~ normal(0, 1); {} }}"""


@pytest.mark.parametrize("fitter", [instan.ulam, instan.quap])
def test_a_forgotten_link_that_leaves_no_start(fitter):
    with pytest.raises(SamplingError, match="`p` can take any value.*logit link"):
        fitter(f"k ~ dbinom(1, p), p <- 1000 * (a + b * far), {PRIORS}", DATA, seed=1)


def test_a_forgotten_link_that_makes_transitions_diverge():
    fit = instan.ulam(f"k ~ dbern(p), p <- a + b * x, {PRIORS}", DATA, start={"a": 0.5, "b": 0})
    assert {"divergences", "link"} <= fit.verdict.kinds


@pytest.mark.parametrize(
    "term, words",
    [
        ("log(x)", r"on line 2 needs positive values, but x\[1\] is -2, and 19 more.*centred"),
        ("log(k)", r"k\[1\] is 0.*log1p"),
        ("sqrt(x)", "needs values of 0 or more"),
        ("log(far) + log(x - 1)", r"negative number in `log\(x\[i\] - 1\)` on line 2 would"),
    ],
)
def test_a_function_of_data_outside_its_domain(term, words):
    with pytest.raises(DataError, match=words):
        instan.ulam(f"y ~ dnorm(m, 1), m <- a + b * {term}, {PRIORS}", DATA)


def test_the_log_of_a_negative_parameter():
    model = instan.Model(code=FRAME.format("y ~ normal(a + log(b * x), 1);"))
    with pytest.raises(SamplingError, match=r"negative number in `log\(b \* x\)`"):
        model.sample({"x": x, "y": x})


def test_another_fault_does_not_blame_a_log():
    model = instan.Model(code=FRAME.format("x ~ lognormal(a + b * log(y), 1);"))
    with pytest.raises(DataError) as caught:
        model.bind({"x": x, "y": x})
    assert "needs positive" not in str(caught.value)


def test_a_vector_that_is_read_before_it_is_full():
    loop = "vector[N] m; for (i in 1:N) { m[i] = a + b * x[i]; target += normal_lpdf(y | m, 1); }"
    with pytest.raises(SamplingError, match="is all of `m` set by then"):
        instan.Model(code=FRAME.format(loop)).sample({"x": x, "y": x})
