"""Models with a known fault, and the cause that the verdict gives."""

import pytest

import instan

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")

QUICK = {"iter_sampling": 300, "max_treedepth": 6}
Y = "transformed data { vector[4] y = [1.2, 0.4, 2.1, 1.7]'; vector[4] x = [-2, -1, 1, 2]'; }"


def finding(kind, code, **options):
    fit = instan.Model(code=code).sample(seed=1, **options)
    assert kind in fit.verdict.kinds, fit
    return fit.verdict, " ".join(each.text for each in fit.verdict.findings if each.kind == kind)


def test_a_funnel_is_named():
    code = """parameters { real other; real v; vector[6] x; }
    model { other ~ normal(0, 1); v ~ normal(0, 3); x ~ normal(0, exp(v)); }"""
    verdict, text = finding("funnel", code, reparameterize=False)
    assert "v forms a funnel with x," in text and not verdict.trusted


def test_a_collinear_pair_is_named_in_a_sound_run():
    code = f"""{Y} parameters {{ real a; real b; real c; }}
    model {{ a ~ normal(0, 50); b ~ normal(0, 50); y ~ normal(a + b + c * x, 1); }}"""
    verdict, text = finding("collinear", code)
    assert "a and b are collinear" in text and "sum a + b " in text and verdict.trusted


@pytest.mark.parametrize(
    ("declarations", "mean", "expected"),
    [
        ("real a; real b;", "a + 2 * b", "sum a + 2 * b,"),
        ("real a; vector[4] b;", "a + b", "raising a and lowering b changes nothing"),
    ],
)
def test_a_sum_that_the_data_cannot_split_is_named(declarations, mean, expected):
    code = f"""{Y} parameters {{ real c; {declarations} }}
    model {{ c ~ normal(0, 1); y ~ normal({mean}, 1); }}"""
    verdict, text = finding("unidentified", code, **QUICK)
    assert expected in text and not verdict.trusted


@pytest.mark.parametrize(
    ("declaration", "statement", "way"),
    [
        ("real lost;", "", "moves"),
        ("real<lower=0> lost;", "", "grows"),
        ("real lost;", "{0, 0, 1, 1} ~ bernoulli_logit(lost * x);", "grows"),
    ],
)
def test_a_parameter_without_a_proper_posterior_is_named(declaration, statement, way):
    code = f"{Y} parameters {{ real m; {declaration} }} model {{ y ~ normal(m, 1); {statement} }}"
    verdict, text = finding("improper", code, **QUICK)
    assert "posterior for lost:" in text and way in text and not verdict.trusted


def test_chains_in_different_modes_are_named():
    code = """parameters { real x; }
    model { target += log_mix(0.5, normal_lpdf(x | -50, 1), normal_lpdf(x | 50, 1)); }"""
    _, text = finding("modes", code, inits=[{"x": x} for x in (50, -50, 50, 50)])
    assert "in chains 1, 3 and 4" in text and "in chain 2" in text


def test_a_parameter_that_never_moves_is_not_taken_for_a_constant():
    code = "parameters { real x; } model { x ~ normal(0, 1); }"
    verdict, text = finding("frozen", code, inits={"x": 1}, iter_warmup=0, step_size=1e9)
    assert "x never moved in chains 1, 2, 3 and 4" in text and not verdict.trusted


def test_a_mean_that_does_not_exist_is_named():
    code = "parameters { real z; real c; } model { z ~ normal(0, 1); c ~ cauchy(0, 1); }"
    assert "mean of c may not exist" in finding("no mean", code, iter_sampling=4000)[1]


def test_a_count_that_overflows_spoils_only_itself():
    code = """parameters { real a; } model { a ~ std_normal(); }
    generated quantities { int k = poisson_rng(exp(20 + a)); }"""
    fit = instan.Model(code=code).sample(seed=1)
    assert abs(fit["a"].mean()) < 0.15 and not (fit["k"] < 0).any()
    assert 600 < len(fit.failures) < 1100 and "NaN in k. Line 2" in fit.verdict.findings[0].text


def test_the_fixed_cells_of_a_cholesky_factor_raise_no_alarm():
    code = "parameters { cholesky_factor_corr[2] L; } model { L ~ lkj_corr_cholesky(3); }"
    fit = instan.Model(code=code).sample(seed=1, iter_sampling=2000)
    assert fit.format(None).count("constant") == 2 and fit.verdict.findings == ()


def test_failed_initialisation_names_the_line_the_variable_and_the_fix():
    code = """parameters { real other; real depth; }
    model { other ~ normal(0, 1);
    depth ~ uniform(40, 45); }"""
    with pytest.raises(instan.SamplingError) as caught:
        instan.Model(code=code).sample(seed=1)
    for part in ("3 | depth ~ uniform(40, 45)", "depth = ", "<lower=40, upper=45>"):
        assert part in str(caught.value)
    assert "other = " not in str(caught.value)


def test_failed_initialisation_finds_a_term_that_the_data_make_impossible():
    code = """data { array[2] real y; } parameters { real m; real<lower=0> top; }
    model { m ~ normal(0, 1); top ~ exponential(1);
      for (v in y) if (v > 0) v ~ uniform(0, top); else target += m;
      m ~ normal(0, 2); }"""
    with pytest.raises(instan.SamplingError, match=r"(?s)Line 3: v is 1000, which.*top = "):
        instan.Model(code=code).sample({"y": [-1, 1000]}, seed=1)
    by_hand = code.replace("v ~ uniform(0, top);", "target += log(v < top);")
    with pytest.raises(instan.SamplingError, match=r"(?s)Line 3: .* -inf.*top = "):
        instan.Model(code=by_hand).sample({"y": [1, 1000]}, seed=1)
