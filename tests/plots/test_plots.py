import io
import itertools
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats
from support.drawn_fits import DATA, LABELS, X, grouped, line

import instan
from instan import Fit
from instan.files.layout import Layout, side_by_side
from instan.runs.storage.recorded import recorded as read_back


def recorded(values, **statistics):
    return Fit.of(
        read_back(
            Layout(side_by_side([("z", "", values.shape[2:], float)])), values, statistics, None
        )
    )


def noise(cells, draws=200):
    return np.random.default_rng(0).normal(size=(4, draws, cells))


def texts(figure):
    """What the drawn figure shows."""
    figure.savefig(io.BytesIO(), format="raw", dpi=20)
    return [text.get_text().replace(r"\$", "$").strip() for text in figure.findobj(Text)]


def segments(ax, number=0):
    return np.array(ax.collections[number].get_segments())


def band(ax, number):
    """The lower and upper edge of a filled band, at each of its x."""
    points = ax.collections[number].get_paths()[0].vertices
    x = np.unique(points[:, 0])
    return x, *(np.array([f(points[points[:, 0] == k, 1]) for k in x]) for f in (min, max))


def test_a_trace_shows_the_warmup_that_the_run_would_have_saved():
    fit = line()
    saved = fit.posterior.sample(seed=1, save_warmup=True)
    expected = saved.draws(inc_warmup=True)[:, :, saved.column_names.index("b")]
    [ax] = instan.traceplot(fit, "b").axes
    assert np.array_equal(np.transpose([each.get_ydata() for each in ax.lines]), expected)
    assert ax.patches[0].get_width() == fit.adaptation.iterations + 0.5

    [ax] = instan.traceplot(fit, "b", chains=[2], window=(11, 20), warmup=False).axes
    assert np.array_equal(ax.lines[0].get_ydata(), fit["b"][1010:1020])
    assert not ax.patches


def test_another_runs_warmup_is_not_shown():
    fit = line().posterior.sample(seed=2, iter_sampling=50)
    fit.method.settings = line().settings
    assert not instan.traceplot(fit, "b").axes[0].patches


@pytest.mark.parametrize("plot", [instan.traceplot, instan.trankplot])
def test_among_many_the_worst_chains_are_shown(plot):
    values = noise(300)
    values[0, :, 217] += 3
    shown = texts(plot(recorded(values), max_rows=2))
    assert "z[218]" in shown
    assert any("6 of 300 are shown" in text for text in shown)


def test_ranks_show_a_chain_apart():
    values = noise(1, 300)
    values[2] += 100
    heights = [
        p.get_data().values for p in instan.trankplot(recorded(values), bins=4).axes[0].patches
    ]
    assert heights[2].tolist() == [0, 0, 0, 300]
    assert np.sum(heights, axis=0).tolist() == [300] * 4


def test_pairs_finds_the_correlated_and_marks_every_divergence():
    values, flags = noise(300), np.zeros((4, 200))
    values[:, :, 250] = -values[:, :, 40]
    flags[1, 7] = flags[3, 199] = 1
    values[flags > 0, 280] = -5
    figure = instan.pairs(recorded(values, divergent__=flags), n=10, most=3)
    assert {"z[41]", "z[251]", "z[281]", "−1.00", "divergence (2)"} <= set(texts(figure))
    assert np.array_equal(
        figure.axes[1].lines[1].get_xydata(), values[[1, 3], [7, 199]][:, [250, 40]]
    )


def test_a_joint_plot_takes_expressions():
    fit = line()
    dots = instan.jointplot(fit, "mu[2] - a", "log(sigma)").axes[0].lines[0]
    assert dots.get_xdata() == pytest.approx(fit["b"] * X[1])
    assert dots.get_ydata() == pytest.approx(np.log(fit["sigma"]))


def test_paths_join_the_draws():
    fit = line().posterior.sample(algorithm="hmc", leapfrog_steps=9, step_size=0.01, seed=1)
    lines = instan.pathplot(fit, "a", "b", 3, chain=2, first=5).axes[0].lines
    starts = [each.get_xdata()[0] for each in lines if len(each.get_xdata()) == 10]
    assert starts == pytest.approx(fit["a"][1004:1007])


def test_a_density_has_its_exact_curve_and_its_interval():
    draws = stats.beta(7, 4).ppf(np.arange(1, 4000) / 4000)
    [ax] = instan.dens(draws, exact=stats.beta(7, 4), show_HPDI=0.5).axes
    (x, y), (grid, exact) = (each.get_data() for each in ax.lines)
    assert y == pytest.approx(np.interp(x, grid, exact), abs=0.05)
    assert band(ax, 1)[0][[0, -1]] == pytest.approx(np.asarray(instan.HPDI(draws, 0.5)), abs=0.003)
    assert instan.dens(draws / 2, add=True).axes == [ax]
    assert ax.get_ylim()[1] > 5


def test_whole_numbers_get_shares_and_even_bars():
    draws = np.repeat([1, 2, 5], [10, 30, 60])
    assert instan.dens(draws).axes[0].lines[0].get_ydata() == pytest.approx([0.1, 0.3, 0.6])
    bars = instan.histplot(np.arange(100), bins=40).axes[0].patches[0].get_data().values
    assert bars[:33] == pytest.approx(0.01)


def test_a_histogram_marks_the_mean_and_interval():
    marks = [each.get_xdata()[0] for each in instan.histplot(line(), "b", prob=0.8).axes[0].lines]
    assert marks == pytest.approx([line()["b"].mean(), *np.quantile(line()["b"], [0.1, 0.9])])


def test_half_eyes_go_across_the_fits_that_have_a_cell():
    fits = {"line": line(), "grouped": grouped()}
    slope, end = instan.halfeye(fits, ["b", "mu[30]"]).axes
    medians = [each.get_xdata()[0] for each in slope.lines]
    assert medians == pytest.approx([np.median(fit["b"]) for fit in fits.values()])
    assert len(end.lines) == 1
    with pytest.raises(KeyError, match="no slope"):
        instan.halfeye(fits, "slope")


def test_the_forests_of_a_fit_and_of_its_tables_agree():
    fit, names = line(), ["a", "b", "sigma"]
    ends = np.array([np.quantile(fit[name], [0.055, 0.945]) for name in names])
    for source in (fit, instan.precis(fit), fit.summary(names, prob=0.89)):
        [ax] = instan.plot(source).axes
        assert segments(ax)[:, :, 0] == pytest.approx(ends)
        assert [label.get_text() for label in ax.get_yticklabels()] == names
        assert ax.yaxis_inverted()


def test_coefficients_get_normal_intervals_at_95():
    table = instan.coeftab({"line": line(), "grouped": grouped()}, se=True)
    b = grouped()["b"]
    ends = segments(instan.plot(table, "b").axes[0], 1)[0, :, 0]
    assert ends == pytest.approx(stats.norm.interval(0.95, b.mean(), b.std(ddof=1)))
    ticks = instan.plot(table, by_model=True).axes[0].get_yticklabels()
    assert [label.get_text() for label in ticks] == ["line", "grouped"]


def test_a_comparison_has_the_books_marks():
    table = instan.compare({"line": line(), "grouped": grouped()})
    [ax] = instan.plot(table).axes
    assert ax.lines[1].get_xdata() == pytest.approx((table.WAIC - 2 * table.pWAIC).to_numpy())
    assert np.ptp(segments(ax)[:, :, 0], axis=1) == pytest.approx(2 * table.SE.to_numpy())
    assert np.ptp(segments(ax, 1)[0, :, 0]) == pytest.approx(2 * table.dSE.iloc[1])


def test_300_rows_all_have_labels_that_do_not_touch():
    figure = instan.forestplot(recorded(noise(300)))
    figure.draw_without_rendering()
    assert sum(len(ax.get_yticklabels()) for ax in figure.axes) == 300
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert all(upper.y0 >= lower.y1 for upper, lower in zip(boxes, boxes[1:], strict=False))


def test_pareto_k_names_an_outlier():
    fit = line().posterior.model.sample({"x": X, "y": DATA["y"] + 12 * (X == 1)}, seed=1)
    assert {"y[30]", "above 0.7"} <= set(texts(instan.paretoplot(fit)))
    assert {"y[30]", "repaired"} <= set(texts(instan.plot(instan.PSIS(fit, pointwise=True))))


def test_energy_shows_the_worst_bfmi():
    energy = np.tile([0.0, 2.0], (4, 100)) + 0.5
    energy[1] = np.repeat([0.0, 2.0], 100)  # one change of 2 in 199, and a variance of 1
    figure = instan.energyplot(recorded(noise(1), energy__=energy))
    assert "0.02" in figure.axes[0].get_xlabel()


def test_the_prior_lies_behind_the_posterior():
    prior, posterior = instan.priorplot(line(), "b").axes[0].lines
    x, y = prior.get_data()
    assert y == pytest.approx(np.exp(-0.5 * (x / 3) ** 2), abs=0.2)
    peak = posterior.get_xdata()[posterior.get_ydata().argmax()]
    assert peak == pytest.approx(line()["b"].mean(), abs=0.1)


def test_bands_of_a_program_and_of_a_formula_follow_the_line():
    fit = line()
    [ax] = instan.bandplot(fit, "x", "mu").axes
    assert np.array(band(ax, 1)[1:]) == pytest.approx(np.quantile(fit["mu"], [0.055, 0.945], 0))
    _, low, high = band(ax, 0)
    shares = [stats.norm.cdf(end, fit["mu"], fit["sigma"][:, None]).mean() for end in (low, high)]
    assert shares == pytest.approx([0.055, 0.945], abs=0.01)

    fit = grouped()
    [ax] = instan.bandplot(fit, "x", by="g", at={"x": [0, 3]}).axes
    expected = fit["a"][:, 1].mean() + fit["b"].mean() * np.array([0, 3])
    assert ax.lines[2].get_ydata() == pytest.approx(expected, abs=0.1)
    assert ax.lines[3].get_ydata() == pytest.approx(DATA["y"][1::3])
    assert "Held at g = #import." in texts(instan.bandplot(fit, "x"))


def test_counts_are_checked_as_proportions_and_as_bars():
    data = {"k": [0, 3, 9, 2, 2], "n": [2, 10, 12, 4, 5], "x": [-1, 0.5, 2, 0, 0]}
    formula = "k ~ dbinom(n, p), logit(p) <- a + b * x, c(a, b) ~ dnorm(0, 1)"
    fit = instan.quap(formula, data, seed=1)
    means, seen = instan.postcheck(fit).axes[0].lines
    assert seen.get_ydata() == pytest.approx(np.divide(data["k"], data["n"]))
    assert means.get_ydata() == pytest.approx(fit.link().mean(axis=0))
    assert instan.bandplot(fit, "x").axes[0].get_ylim()[1] < 1.1
    [ax] = instan.ppcplot(fit).axes
    assert [bar.get_height() for bar in ax.patches][:4] == [1, 0, 2, 1]
    assert ax.lines[0].get_ydata().sum() == pytest.approx(5)


def test_a_predictive_check_takes_replicates_from_elsewhere():
    fit, y = recorded(noise(30)), np.full(30, 0.25)
    assert len(instan.ppcplot(fit, y + X, replicates="z", n=7).axes[0].lines) == 7 + 2
    share = np.mean(fit["z"].mean(axis=1) >= 0.25)
    shown = texts(instan.ppcplot(fit, y, replicates="z", stat=np.mean))
    assert any(text.startswith(f"{share:.0%} of the replicates") for text in shown)


def test_mixtures_are_checked_by_simulation_or_by_their_own_replicates():
    formula = "y ~ mixture(0.5, dnorm(a, 1), dnorm(a, 3)), a ~ dnorm(0, 1)"
    stan = """data { int N; vector[N] y; } parameters { real a; }
    model { for (n in 1:N)
      target += log_mix(0.5, normal_lpdf(y[n] | a, 1), normal_lpdf(y[n] | a, 3)); }
    generated quantities { vector[N] again = y + 1; }"""
    simulated = instan.postcheck(instan.ulam(formula, DATA, seed=1), window=None).axes[0]
    assert np.ptp(segments(simulated)[:, :, 1], axis=1).mean() == pytest.approx(7.45, abs=0.4)
    own = instan.postcheck(instan.Model(code=stan).sample(DATA), of="y", replicates="again")
    assert segments(own.axes[0])[:, 0, 1] == pytest.approx(DATA["y"][:20] + 1)


def test_a_frame_gives_its_numeric_columns():
    assert [ax.get_title("left") for ax in instan.dens(pd.DataFrame(DATA)).axes] == ["x", "y"]


def test_shade_fills_a_band_on_the_current_axes():
    _, ax = plt.subplots()
    instan.shade([[0, 1, 2], [3, 5, 4]], [1, 2, 3])
    assert np.array(band(ax, 0)).tolist() == [[1, 2, 3], [0, 1, 2], [3, 5, 4]]


def test_shade_follows_x_in_order():
    _, ax = plt.subplots()
    instan.shade([[2, 0, 1], [4, 3, 5]], [3, 1, 2])
    assert np.array(band(ax, 0)).tolist() == [[1, 2, 3], [0, 1, 2], [3, 5, 4]]


EVERY = [instan.traceplot, instan.trankplot, instan.pairs, instan.dens, instan.histplot]
EVERY += [instan.halfeye, instan.forestplot]


@pytest.mark.parametrize("plot", [*EVERY, instan.priorplot])
def test_labels_stay_text(plot):
    before = dict(plt.rcParams)
    assert {f"a[{label}]" for label in LABELS} <= set(texts(plot(grouped(), "a")))
    assert dict(plt.rcParams) == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("plot", EVERY)
def test_constant_and_missing_draws_are_drawn(plot):
    values = noise(3, 20)
    values[:, :, 0], values[:, :, 1], values[0, :2, 2] = 2.5, np.nan, (np.inf, np.nan)
    assert {"z[1]", "z[2]", "z[3]"} <= set(texts(plot(recorded(values))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: instan.dens([]), "no draws"),
        (lambda: instan.plot(line().posterior.optimize()), "needs draws"),
        (lambda: instan.dens(line(), "sigm"), "Did you mean sigma"),
        (lambda: instan.dens(line(), ax=plt.gca()), "3 panels"),
        (lambda: instan.histplot(line(), prob=89), "between 0 and 1"),
        (lambda: instan.jointplot(line(), "mu", "a"), r"such as mu\[1\]"),
        (lambda: instan.traceplot(line(), chains=[0]), "among 1 to 4"),
        (lambda: instan.trankplot(X), "two or more"),
        (lambda: instan.pathplot(line(), "a", "b"), "hmc"),
        (lambda: instan.bandplot(line(), X[1:], "mu"), "x has 29 values"),
        (lambda: instan.bandplot(grouped(), "z"), "no column z"),
        (lambda: instan.ppcplot(line(), "x"), "observes y"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises((ValueError, KeyError, TypeError, instan.InstanError), match=message):
        call()


def test_the_libraries_load_only_when_used():
    code = "import sys, instan; instan.Model; instan.ulam; instan.compare; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "jinja2", "typst"} & set(loaded)


@pytest.mark.parametrize(
    "scales", [[1e5], [1, 1e-9, 1e5], [1, 1e5, 1e-3, 1e9, 1, 1e-9, 1], [1] * 20]
)
def test_a_trace_plot_keeps_its_parts_apart_and_on_the_page(scales):
    values = np.random.default_rng(1).normal(size=(6, 1000, len(scales))) * scales
    figure = instan.traceplot(recorded(values))
    figure.draw_without_rendering()
    notes = [text for text in figure.texts if text.get_text()]
    boxes = [each.get_tightbbox() for each in (*figure.axes, *figure.legends, *notes)]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all((ax.bbox.size / figure.dpi > (1.5, 0.7)).all() for ax in figure.axes)
