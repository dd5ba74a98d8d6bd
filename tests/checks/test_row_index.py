"""A column of a result for each row lands on its own row of the user's frame."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import instan

RNG = np.random.default_rng(1)
PLAIN = pd.DataFrame({"x": RNG.normal(size=30), "w": RNG.normal(size=30)})
PLAIN["y"] = 3 * PLAIN.x * PLAIN.w + RNG.normal(size=30)
FRAMES = {
    "plain": PLAIN,
    "sorted": PLAIN.sort_values("x"),
    "text": PLAIN.rename(index="r{}".format),
    "repeated": PLAIN.set_axis(np.arange(30) % 10),
}


def fitted(kind, frame, **options):
    """A fit, and the draws of its coefficient."""
    if kind == "brm":
        fit = instan.brm("y ~ 0 + x:w", frame, seed=1, **options)
        return fit, fit["b_x:w"][:, None]
    lines = "y ~ dnorm(mu, sigma), mu <- b * x * w, b ~ dnorm(0, 5), sigma ~ dexp(1)"
    fit = instan.ulam(lines, frame, seed=1, **options)
    return fit, fit["b"][:, None]


@pytest.mark.parametrize("kind", ["brm", "ulam"])
@pytest.mark.parametrize("name", FRAMES)
def test_columns_line_up(kind, name):
    frame = FRAMES[name]
    fit, b = fitted(kind, frame)
    means = b * (frame.x * frame.w).to_numpy()
    densities = stats.norm.logpdf(frame.y, means, fit["sigma"][:, None])
    lppd = special.logsumexp(densities, 0) - np.log(len(b))
    slopes = instan.slopes(fit)
    slopes = slopes[slopes["term"] == "w"]
    for column, expected in [
        (instan.predictions(fit)["estimate"], np.median(means, 0)),
        (instan.predictions(fit, frame)["estimate"], np.median(means, 0)),
        (slopes["estimate"], np.median(b) * frame.x),
        (instan.WAIC(fit, pointwise=True)["lppd"], lppd),
        (instan.holdout(fit, frame, pointwise=True)["lppd"], lppd),
    ]:
        np.testing.assert_allclose(frame.assign(new=column)["new"], expected, 1e-6)
    [dots, *_] = instan.paretoplot(fit).axes[0].lines
    assert {*dots.get_xdata()} <= {*range(1, 31)}
    np.testing.assert_allclose(slopes.draws, b * frame.x.to_numpy(), 1e-6)


def test_rows_that_were_left_out_keep_their_places(tmp_path):
    frame = PLAIN.assign(x=PLAIN.x.where(PLAIN.index % 4 > 0))
    fit, b = fitted("brm", frame)
    fit.save(tmp_path / "fit.zip")
    for each in (fit, instan.load(tmp_path / "fit.zip")):
        found = frame.assign(new=instan.predictions(each)["estimate"])["new"]
        np.testing.assert_allclose(found, np.median(b) * frame.x * frame.w)
        labels = instan.WAIC(each, pointwise=True)["observation"]
        assert labels.to_dict() == {k: f"y[{k + 1}]" for k in frame.dropna().index}


@pytest.mark.parametrize("kind", ["brm", "ulam"])
def test_a_fit_from_a_file_takes_the_index_of_the_call(kind, tmp_path):
    frame, file = FRAMES["sorted"], tmp_path / "fit.zip"
    first, b = fitted(kind, frame, file=file)
    written = file.stat().st_mtime_ns
    again, _ = fitted(kind, frame, file=file)
    assert file.stat().st_mtime_ns == written and str(again) == str(first)
    found = frame.assign(new=instan.predictions(again)["estimate"])["new"]
    np.testing.assert_allclose(found, np.median(b) * frame.x * frame.w)


def test_several_results_for_one_row_count_from_one():
    fit, _ = fitted("brm", PLAIN)
    row = PLAIN.iloc[[7]]
    assert list(instan.slopes(fit, newdata=row).index) == [1, 2]
    assert list(instan.predictions(fit, row).index) == [7]
