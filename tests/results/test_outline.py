"""What tables lead with, and what they leave out."""

import re

import numpy as np
import pytest

import instan
from instan.results.display.digits import lined_up
from instan.results.outline import outline

DATA = {"J": 14, "y": np.random.default_rng(0).normal(0, [3, 1], (14, 2))}
SLOPES = """
data { int J; matrix[J, 2] y; }
parameters { matrix[2, J] Z; cholesky_factor_corr[2] L; vector<lower=0>[2] tau; real a; }
transformed parameters { matrix[J, 2] v = (diag_pre_multiply(tau, L) * Z)'; }
model {
  to_vector(Z) ~ std_normal(); L ~ lkj_corr_cholesky(2); tau ~ exponential(1); a ~ normal(0, 1);
  to_vector(y) ~ normal(a + to_vector(v), 1);
}
generated quantities { matrix[2, 2] Rho = L * L'; }"""


@pytest.mark.parametrize(
    ("derived", "model", "levels"),
    [
        ("", "x ~ normal(m, s); y ~ normal(x, 1);", "m s | x | | "),
        ("", "x - m ~ normal(0, s); y ~ normal(x, 1);", "m s | x | | "),
        ("", "x ~ normal(0, 1); y ~ normal(m + s * x, 1);", "m s | x | | "),
        ("vector[J] e = m + s * x;", "x ~ normal(0, 1); y ~ normal(e, 1);", "m s | e | | x"),
        # Coefficients with a standard prior are no raw effects, whatever is made of them.
        ("vector[J] e = exp(x);", "x ~ normal(0, 1); y ~ normal(m + e, s);", "x m s | | e | "),
    ],
)
def test_each_spelling_has_its_levels(derived, model, levels):
    code = f"""data {{ int J; vector[J] y; }} parameters {{ vector[J] x; real m; real<lower=0> s; }}
    transformed parameters {{ {derived} }} model {{ m ~ normal(0, 1); s ~ gamma(5, 5); {model} }}
    generated quantities {{ array[J] real y_rep = normal_rng(x, s); }}"""
    fit = instan.Model(code=code).sample({"y": [1, 2, 3]}, seed=1, iter_sampling=10)
    found = [[x.name for x in part if x.name != "y_rep"] for part in outline(fit)]
    assert found == [part.split() for part in levels.split("|")]


def test_a_printed_fit_leads_with_the_population():
    fit = instan.Model(code=SLOPES).sample(DATA, seed=1)
    names = re.findall(r"(?m)^(\w+(?:\[\S+\])?) +-?\d", str(fit))
    assert names[:5] == ["tau[1]", "tau[2]", "a", "Rho[1,2]", "v[1,1]"]
    assert "not shown: Z, L." in str(fit) and "metric" not in str(fit)
    assert all(x in fit.format(None) for x in ("Z[2,14]", "Rho[2,1]", "constant", "metric"))


def test_a_raw_parameter_stays_if_its_effects_are_not_stored():
    assert "Z[1,1]" in str(instan.Model(code=SLOPES).sample(DATA, seed=1, store=[]))


def test_decimal_points_line_up():
    assert lined_up(["251", "-0.35", "7.6", "-", "1e9"]) == ["251   ", "-0.35", "7.6 ", "-", "1e9"]


def test_a_report_folds_the_varying_effects_into_a_picture(tmp_path):
    fit = instan.Model(code=SLOPES).sample(DATA, seed=1)
    text = instan.report(fit, tmp_path / "r.md").read_text("utf-8")
    assert re.findall(r"(?m)^\| (\w\S*) \|", text) == ["tau[1]", "tau[2]", "a", "Rho[1,2]"]
    assert re.findall(r"(?m)^#+ (.*)", text)[1:3] == ["Model", "Estimates"]
    assert "The varying effects." in text and "metric" not in text
    first, second = instan.groupplot(fit, prob=0.9).axes
    means = [ax.lines[0].get_xdata() for ax in (first, second)]
    np.testing.assert_allclose(np.transpose(means), fit["v"].mean(axis=0))
    ends = np.array(second.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends.T, np.quantile(fit["v"][:, :, 1], [0.05, 0.95], axis=0))
    detailed = instan.report(fit, tmp_path / "r.md", plots=False, details=True).read_text("utf-8")
    assert "metric" in detailed and "v[1,1]" in detailed


def test_a_fit_to_no_rows_has_a_report(tmp_path):
    fit = instan.Model(code=SLOPES).sample({"J": 0, "y": np.zeros((0, 2))}, seed=1)
    assert "tau[1]" in instan.report(fit, tmp_path / "r.md", plots="all").read_text("utf-8")


def test_the_autocorrelation_is_that_of_an_autoregression():
    from scipy.signal import lfilter

    draws = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=20_000))
    found = instan.acfplot(draws, lags=5).axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(found, 0.7 ** np.arange(6), atol=0.04)
