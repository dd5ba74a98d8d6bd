"""What goes with `brm`: its arguments, its tables, new data, updates, files and the command."""

import ast
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.regressions import FRAME, N, X, Y, Z, at_random_points

import instan
from instan.cli.commands import main
from instan.formulas.brm.likelihood import Observation
from instan.views.plots.outcomes import groups_of

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust", "ignore:.*cannot be trusted")

MIXED = "y ~ scale(x) + h + (1 | g)"
PRIOR = "prior(normal(0, 2), class = b)"


@pytest.fixture(scope="module")
def fit():
    return instan.brm(MIXED, FRAME, prior=PRIOR, seed=1, chains=2)


def priors_of(*arguments, **options):
    table = instan.get_prior(*arguments, **options)
    return {(x["class"], x["coef"]): x["prior"] for _, x in table.iterrows()}


def test_a_line_has_the_posterior_of_least_squares():
    prior = "prior('', class = Intercept) + prior(constant(1.5), class = sigma)"
    table = instan.fixef(instan.brm("y ~ x + z", FRAME, prior=prior, seed=1))
    design = np.column_stack([np.ones(N), X, Z])
    errors = 1.5 * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose(table["Estimate"], np.linalg.lstsq(design, Y)[0], atol=0.025)
    np.testing.assert_allclose(table["Est.Error"], errors, rtol=0.06)


def test_a_fit_prints_in_sections(fit):
    starts = ["Family: gaussian", f"Formula: {MIXED}", "Data: 24 rows", "Varying effects of g (4"]
    starts += ["sd_g__Intercept", "Regression coefficients", "b_Intercept", "b_scalex", "b_hb"]
    places = [str(fit).index(start) for start in [*starts, "Further distributional", "\nsigma"]]
    assert places == sorted(places) and "z_g" not in str(fit)


def test_fixef_and_ranef_summarise_the_named_draws(fit):
    row, draws = instan.fixef(fit, robust=True, probs=[0.1]).loc["hb"], fit["b_hb"]
    spread = stats.median_abs_deviation(draws, scale="normal")
    assert list(row) == pytest.approx([np.median(draws), spread, np.quantile(draws, 0.1)], 1e-4)
    found = instan.ranef(fit)["g"].loc[("Intercept", "3"), "Estimate"]
    assert found == pytest.approx(fit["r_g[3,Intercept]"].mean())


def test_coef_and_vcov_are_of_what_the_fit_prints(fit):
    assert instan.coef(fit)["b_Intercept"] == pytest.approx(fit["b_Intercept"].mean())
    covariance = instan.vcov(fit)
    assert covariance.loc["b_hb", "b_hc"] == pytest.approx(np.cov(fit["b_hb"], fit["b_hc"])[0, 1])
    assert len(covariance) == 6


def test_default_priors_follow_the_outcomes_scale():
    table = priors_of("y ~ x + (x | g)", FRAME.assign(y=np.arange(N) * 10))
    assert table["Intercept", ""] == "student_t(3, 115, 89)"
    assert table["sigma", ""] == table["sd", "x"] == "student_t(3, 0, 89)"
    assert (table["b", "x"], table["cor", ""]) == ("(flat)", "lkj(1)")


def test_stancode_is_the_program_that_runs(fit, capsys):
    code = instan.stancode(MIXED, FRAME, prior=PRIOR)
    assert code == instan.stancode(fit) and "b ~ normal(0, 2);" in capsys.readouterr().out
    again = instan.Model(code=code).sample(fit.posterior.data, seed=1, chains=2)
    np.testing.assert_array_equal(again["b"], fit["b"])


def test_a_whole_call_can_be_pasted(fit):
    text = f"""
    library(brms)  # as it stood in a script
    form <- bf({MIXED})
    p = set_prior("normal(0, 2)")
    m1 <- brms::brm(form, data = d, family = gaussian(), prior = p,
                    chains = 2, seed = 1, backend = "cmdstanr", save_pars = save_pars(all = TRUE),
                    )
    summary(m1)
    """
    np.testing.assert_array_equal(instan.brm(text, FRAME)["b"], fit["b"])


def test_a_pasted_call_can_make_its_table_its_starts_and_its_path(tmp_path, monkeypatch):
    text = """
    start <- list(sigma = sd(d$y) * 2)
    brm(up ~ 0 + intercept + x, data = list(up = -d$y, x, intercept = 1), prior = NULL,
        init = list(start, start), chains = 2, cores = parallel::detectCores(), seed = my_seed,
        file = here::here("fits", paste0("m", 1)))
    """
    monkeypatch.chdir(tmp_path)
    with pytest.raises(instan.ProgramError, match="Pass `seed=` to `brm` in Python"):
        instan.brm(text, FRAME)
    with pytest.raises(instan.InstanError, match="Cannot write fits/m1"):
        instan.brm(text, FRAME, seed=1)
    Path("fits").mkdir()
    made = instan.brm(text, FRAME, seed=1)
    np.testing.assert_allclose(made.method.settings.inits[:, 0], np.log(2 * Y.std(ddof=1)))
    np.testing.assert_array_equal(instan.load("fits/m1").observed()["up"], -Y)
    assert list(instan.fixef(made).index) == ["intercept", "x"]


def test_knots_can_be_pasted_too():
    formula, ends = "y ~ s(x, bs = 'cc', k = 5)", [-4, 4]
    pasted = at_random_points(f"brm(as.formula({formula!r}), d, knots = list(x = c(-4, 4)))")
    np.testing.assert_allclose(*pasted.predict({"x": ends}, "mean").T)


def test_iter_counts_warm_up():
    short = instan.brm(MIXED, FRAME, prior=PRIOR, iter=300, warmup=200, chains=1)
    assert short.num_draws == 100


def test_the_prior_alone_can_be_drawn():
    draws = instan.brm(MIXED, FRAME, prior=PRIOR, sample_prior="only", seed=1)["b_hb"]
    assert stats.kstest(draws, stats.norm(0, 2).cdf).pvalue > 1e-3


def test_update_keeps_what_it_is_not_told_to_change(fit):
    wider = fit.update(". ~ . - h + z", family="student", empty=True)
    table = priors_of(wider)
    assert [coef for kind, coef in table if kind == "b"] == ["", "scalex", "z"]
    assert table["b", "z"] == "normal(0, 2)" and ("nu", "") in table
    fewer = fit.update(newdata=FRAME[:20], prior="prior(exponential(3), class = sd)")
    assert fewer.chains == 2 and "Data: 20 rows" in str(fewer)
    assert priors_of(fewer)["sd", ""] == "exponential(3)"


def test_rows_with_missing_values_are_left_out_and_counted():
    gaps = FRAME.assign(x=FRAME["x"].mask(FRAME.index < 2), h=FRAME["h"].mask(FRAME.index == 5))
    model = instan.brm("y ~ x + h", gaps.assign(unused=np.nan), empty=True)
    assert "21 rows, after 3 with missing x, h were left out" in model.formulas.heading
    np.testing.assert_array_equal(model.bind().data["y"], np.delete(Y, [0, 1, 5]))


DATES = pd.Series(pd.date_range("1970-01-11", periods=N))


@pytest.mark.parametrize(
    "times",
    [DATES, DATES.dt.date, DATES.dt.tz_localize("UTC"), DATES - pd.Timestamp(0), list(DATES)],
    ids=["datetime", "date", "zone", "span", "list"],
)
def test_times_count_days(times):
    fit = at_random_points("y ~ 0 + t", {"y": Y, "t": times})
    np.testing.assert_allclose(fit.predict({"t": times[2:4]}, "mean"), fit["b"] * [12, 13])


@pytest.mark.parametrize("dtype", ["int64", "Int64", object])
def test_identifiers_too_long_for_a_float_stay_apart(dtype):
    ids = (10**17 + FRAME["g"]).astype(dtype)
    ids = ids if dtype == "int64" else ids.mask(ids.index == 0)
    fit, name = at_random_points("y ~ 0 + (1 | id)", FRAME.assign(id=ids)), 10**17 + 3
    assert fit["r_id"].shape[1] == 4
    found = fit.predict({"id": name}, "mean")[:, 0]
    np.testing.assert_array_equal(found, fit[f"r_id[{name},Intercept]"])


# New data


def test_new_rows_have_the_fitted_scales_and_levels(fit):
    wanted = fit["b_Intercept + b_hc"] + fit["b_scalex"] * (2 - X.mean()) / X.std(ddof=1)
    row = {"x": 2, "h": "c"}
    np.testing.assert_allclose(fit.predict(row, "mean", effects="population")[:, 0], wanted)
    found = fit.predict(row | {"g": 4}, "mean")[:, 0]
    np.testing.assert_allclose(found, wanted + fit["r_g[4,Intercept]"])
    fresh = fit.predict(row | {"g": [9, 9]}, "mean", new_groups=True, seed=1)
    np.testing.assert_array_equal(*fresh.T)
    assert stats.kstest((fresh[:, 0] - wanted) / fit["sd_g__Intercept"], "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    "right",
    [
        "poly(x, 2) + bs(z, 4) + I(w - mean(w)) + s(x, k = 4, by = h) + gp(z, k = 5)",
        "gp(x, cov = 'exponential') + mo(g) + (z | mm(g, h))",
    ],
)
def test_some_fitted_rows_given_again_are_predicted_as_before(right):
    fit, rows = at_random_points(f"y ~ {right}"), [17, 2, 5]
    again = fit.predict(FRAME.iloc[rows], "mean")
    np.testing.assert_allclose(again, fit.predict(kind="mean")[:, rows])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": 0, "h": "d", "g": 1}, "the fitted levels are 'a', 'b', 'c'"),
        ({"x": 0, "h": "a", "g": 7}, "new_groups=True"),
        ({"X": 0, "h": "a", "g": 1}, "lack x. Did you mean `X`"),
        ({"x": [0, np.nan], "h": "a", "g": 1}, "row 2 of the new data"),
    ],
)
def test_faults_in_new_data_are_named(fit, new, message):
    with pytest.raises(instan.DataError, match=message):
        fit.predict(new)


# Files, and the command


def test_a_saved_fit_prints_predicts_and_updates(fit, tmp_path):
    fit.save(tmp_path / "fit.instan")
    loaded, new = instan.load(tmp_path / "fit.instan"), {"x": 1, "h": "b", "g": 2}
    assert str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.predict(new, seed=1), fit.predict(new, seed=1))
    assert priors_of(loaded.update(". ~ . - h", empty=True))["b", "scalex"] == "normal(0, 2)"


def test_a_file_is_used_again_until_the_data_change(tmp_path):
    first, second, third = (
        instan.brm(MIXED, rows, prior=PRIOR, file=tmp_path / "kept", chains=1)
        for rows in (FRAME, FRAME, FRAME.assign(y=-Y))
    )
    np.testing.assert_array_equal(first["b"], second["b"])
    assert first["b_scalex"].mean() * third["b_scalex"].mean() < 0


def test_the_command_takes_a_formula_or_its_file(fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("d.csv", index=False)
    Path("model.R").write_text(f"brm({MIXED}, data = d, prior = {PRIOR})")
    for model in ([MIXED, "--prior", PRIOR, "--family", "gaussian"], ["model.R"]):
        assert main(["sample", *model, "--data", "d.csv", "--seed", "1", "--chains", "2"]) == 0
        assert "sd_g__Intercept" in capsys.readouterr().out
    assert main(["check", "model.R", "--data", "d.csv"]) == 0
    assert main(["check", "y ~ xx", "--data", "d.csv"]) == 1
    assert "The data have no `xx`" in capsys.readouterr().out


# Text is never run


@pytest.mark.parametrize(
    "text",
    [
        "y ~ I(open('made', 'w'))",
        "y ~ eval(\"open('made', 'w')\")",
        "bf(y ~ a + system('touch made'), a ~ 1, nl = TRUE)",
        "brm(y ~ x, seed = open('made', 'w'))",
        "brm(y ~ x, prior = set_prior(\"open('made', 'w')\"))",
        "brm(y ~ x, prior = set_prior('normal(0, 1); target += 1'))",
    ],
)
def test_code_in_a_formula_is_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(instan.ProgramError):
        instan.brm(text, FRAME)
    assert not list(tmp_path.iterdir())


def test_names_and_labels_stay_text_in_the_program_and_in_a_saved_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, labels = "open('made', 'w') */ }", ["a", "b\ntarget += 1;", "__import__('os')"]
    data = pd.DataFrame({"y": Y, name: labels * 8})
    instan.brm(f"y ~ `{name}`", data, seed=1, chains=1).save("fit")
    loaded = instan.load("fit")
    assert loaded.predict({name: labels}).shape == (1000, 3)
    assert "\ntarget" not in loaded.source.code() and [x.name for x in tmp_path.iterdir()] == [
        "fit"
    ]


def test_no_module_of_formulas_can_run_text():
    for path in (Path(instan.__file__).parent / "formulas").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        assert not names & {"eval", "exec", "compile", "__import__", "pickle"}, path


def test_an_update_of_the_prior_stays_the_prior():
    before = instan.brm("y ~ x", FRAME, prior=PRIOR, sample_prior="only", seed=1)
    assert before.update(". ~ . + z")["b_z"].std() == pytest.approx(2, rel=0.1)
    assert before.update(sample_prior="no", chains=2)["b_x"].std() < 0.5


def test_a_fit_whose_censoring_ignored_its_truncation_still_opens(tmp_path, monkeypatch):
    def unbounded(self, kind):
        return self._between(self.y, "")

    frame = FRAME.assign(ended=FRAME["g"] == 1, low=Y - 3, high=Y + 3)
    with monkeypatch.context() as patch:
        patch.setattr(Observation, "_censored", unbounded)
        for name, bound in (("below", "lb = low"), ("above", "ub = high")):
            old = at_random_points(f"y | cens(ended) + trunc({bound}) ~ x", frame, count=20)
            old.save(tmp_path / name)
    same = instan.load(tmp_path / "below")
    assert "Formula" in str(same) and same.predict(frame[:3]).shape == (20, 3)
    with pytest.warns(instan.InstanWarning, match="stands in for its formula.*another density"):
        other = instan.load(tmp_path / "above")
    assert "b_x" in str(other)
    np.testing.assert_allclose(other.log_lik(), old.log_lik())


def test_a_very_long_sum_is_pointed_to_the_dot():
    with pytest.raises(instan.InstanError, match=r"operations deep.*`y ~ \.`"):
        instan.brm("y ~ " + " + ".join(["x"] * 1000), {"y": [1, 2], "x": [1, 2]})


@pytest.mark.parametrize(
    ("form", "advice"),
    [
        ("2024-03-{:02}", "pd.to_datetime"),
        ("2024-03-{:02} 08:30:00", "pd.to_datetime"),
        ("{}/3/24", "pd.to_datetime"),
        ("{}.5%", "remove the '%'"),
        ("$1,{:03}.00", r"remove the '\$'"),
        ("{} kg", "remove the 'kg'"),
    ],
)
def test_dates_and_amounts_as_text_are_no_silent_factor(form, advice):
    data = {"y": Y, "t": [form.format(k % 12 + 1) for k in range(N)]}
    with pytest.warns(instan.InstanWarning, match=f"each of its 12 values is a level.*{advice}"):
        instan.stancode("y ~ t", data)
    instan.stancode("y ~ factor(t) + (1 | t)", data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("form", "count"), [("S{}", 12), ("{0}0-{0}9", 12), ("{}0 mg", 3)])
def test_labels_with_digits_are_levels(form, count):
    instan.stancode("y ~ t", {"y": Y, "t": [form.format(k % count + 1) for k in range(N)]})


def test_the_heading_says_how_an_outcome_was_coded():
    data = {"state": ["ill", "cured", "ill"], "time": [1.0, 2, 3], "flag": [1, 1, -1]}
    binary = instan.brm("state ~ 1", data, "bernoulli", empty=True).formulas
    assert "Outcome: 'ill' counts as 1, 'cured' as 0" in binary.heading
    assert binary.data["state"].tolist() == [1, 0, 1]
    timed = instan.brm("time | cens(flag) ~ 1", data, "weibull", empty=True).formulas
    assert "Censored: 2 right, 1 left\n" in timed.heading


def test_a_sorted_series_is_noticed_beside_the_rows_of_the_books_formulas(tmp_path):
    frame = pd.DataFrame({"y": Y, "x": X, "half": np.arange(N) % 2})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    lines = "y ~ dnorm(b * x, 1), b ~ dnorm(0, 1)"
    for data in (frame, path):
        with pytest.warns(instan.InstanWarning, match="rows in another order"):
            instan.predictions(instan.quap(lines, data), by=frame.sort_values("y")["half"])
    named = frame.rename(index="row {}".format)
    found = instan.quap(lines, named)
    tables = [instan.predictions(found, by=x["half"]) for x in (named, named.sort_values("y"))]
    np.testing.assert_allclose(tables[0].draws, tables[1].draws)


def test_a_sorted_series_is_noticed_beside_the_rows_of_a_file(tmp_path):
    frame = pd.DataFrame({"y": Y, "x": X, "half": np.arange(N) % 2})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    found = instan.brm("y ~ x", path, seed=1, chains=2)
    for rows in (None, path):
        with pytest.warns(instan.InstanWarning, match="rows in another order"):
            instan.predictions(found, rows, by=frame.sort_values("y")["half"])
    means = found.predict(kind="mean").reshape(-1, N // 2, 2).mean(axis=1)
    np.testing.assert_allclose(instan.predictions(found, by=frame["half"]).draws, means)


def test_by_takes_names_and_series_in_one_list(fit):
    high = pd.Series(np.median(X) < X, name="high")
    listed = instan.predictions(fit, by=["h", high])
    named = instan.predictions(fit, by={"h": FRAME["h"], "high": high})
    np.testing.assert_allclose(listed.draws, named.draws)
    with pytest.raises(instan.DataError, match="have one name"):
        instan.predictions(fit, by=[X > 0, Z > 0])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(y, x) ~ 1", r"time \| cens\(1 - event\)"),
        ("y ~ I(h %in% c('A', 'b'))", "No level is called 'A'"),
        ("y ~ I(x > '2024-01-01')", "has a date as text"),
    ],
)
def test_habits_from_r_are_answered(formula, message):
    with pytest.raises(instan.InstanError, match=message):
        instan.stancode(formula, FRAME)


def test_new_data_with_a_column_in_their_index_get_the_remedy(fit):
    means = pd.DataFrame(FRAME).groupby(["g", "h"])[["x"]].mean()
    book = instan.quap("y ~ dnorm(mu, 1), mu <- a[h] + x, a[h] ~ dnorm(0, 1)", FRAME)
    for predict in (fit.predict, book.link):
        with pytest.raises(instan.DataError, match="is the frame's index.*reset_index"):
            predict(means)


@pytest.mark.parametrize("times", [DATES, DATES - pd.Timestamp(0)], ids=["date", "span"])
def test_numpys_nanoseconds_stay_times_in_effects(times):
    fit = at_random_points("y ~ 0 + t", {"y": Y, "t": times})
    fine = times.dt.as_unit("ns").to_numpy()
    for rows in ({"t": fine[2]}, instan.datagrid(fit, t=fine[2:3])):
        np.testing.assert_allclose(instan.predictions(fit, rows).draws, fit["b"] * [12])
    for ends in (fine[[2, 5]], list(fine[[2, 5]])):
        change = instan.comparisons(fit, {"t": ends}, by=True)
        np.testing.assert_allclose(change.draws, fit["b"] * [3])


def test_years_for_dates_are_noticed(tmp_path):
    dates = pd.Series(pd.date_range("2023-01-01", periods=N))
    found = instan.brm("y ~ t", {"y": Y, "t": dates}, seed=1, chains=2)
    found.save(path := tmp_path / "dated.instan")
    for each in (found, instan.load(path)):
        with pytest.warns(instan.InstanWarning, match="fitted as dates.*2023 is far outside"):
            instan.predictions(each, {"t": [2023, 2024]})
    with warnings.catch_warnings(action="error"):
        days, date = (found.predict({"t": x}, "mean") for x in ([19358], dates[:1]))
        instan.comparisons(found, {"t": 3650}, by=True)
    np.testing.assert_allclose(days, date)
    record = found.source.formulas.record()
    record["data"] = {k: dict(x) for k, x in record["data"].items()}
    del record["data"]["t"]["given_as"]
    assert found.source.formulas.restored(record).code == found.source.formulas.code


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (X, [pd.Timestamp("2023-01-01")], "as numbers, but the new data have dates"),
        (pd.to_timedelta(range(N), unit="m"), [20], "as durations, but the new data have numbers"),
    ],
)
def test_times_and_numbers_are_not_swapped_unseen(fitted, new, message):
    with pytest.warns(instan.InstanWarning, match=message):
        at_random_points("y ~ 0 + t", {"y": Y, "t": fitted}).predict({"t": new}, "mean")


def test_a_sorted_series_is_noticed_where_the_rows_have_no_index(tmp_path):
    frame = pd.DataFrame({"y": Y, "x": X, "g": ["a", "b"] * (N // 2)})
    shuffled = frame.sort_values("y")
    model = instan.Model(
        code="""data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] y; }
        parameters { vector[J] a; } model { a ~ normal(0, 1); y ~ normal(a[g], 1); }"""
    )

    def fits(rows):
        yield model.sample(rows, seed=1, chains=2)
        for fitter, text in (
            (instan.brm, "y ~ g"),
            (instan.ulam, "y ~ dnorm(a[g], 1), a[g] ~ dnorm(0, 1)"),
        ):
            fitter(text, rows, seed=1, chains=2).save(path := tmp_path / fitter.__name__)
            yield instan.load(path)

    for found in fits(frame):
        for use in (
            lambda x, by: instan.predictions(x, by=by),
            lambda x, by: instan.kfold(x, 2, groups=by, seed=1),
            lambda x, by: groups_of(x, "y", by, N),
        ):
            with pytest.warns(instan.InstanWarning, match="rows in another order"):
                use(found, shuffled["g"])
    for found in fits(shuffled):
        with warnings.catch_warnings(action="error"):
            tables = [instan.predictions(found, by=x) for x in (shuffled["g"], "g")]
        np.testing.assert_allclose(tables[0].draws, tables[1].draws)


@pytest.mark.parametrize("table", [instan.fixef, instan.ranef])
def test_tables_of_an_unfitted_model_say_so(table):
    with pytest.raises(TypeError, match="has no draws"):
        table(instan.brm(MIXED, FRAME, empty=True))
