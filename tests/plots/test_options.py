"""R's graphical options, and the plots that only the book has."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import instan
from instan.views.plots import canvas

DRAWS = np.random.default_rng(1).normal(size=(2, 300))
RED, BLUE = "#df536b", "#2297e6"  # 2 and 4 in R's palette()


def look(line):
    return to_hex(line.get_color()), line.get_linewidth(), line.get_linestyle()


def test_options_style_only_what_the_call_adds():
    instan.dens(DRAWS[0])
    instan.dens(DRAWS[0], add=True, col=2, lwd=4, xlab="contrast", main="Two", ylim=(0, 2))
    [ax] = instan.dens(DRAWS[1], add=True, col=12, lty=2, show_zero=True).axes
    plain, thick, dashed, zero = map(look, ax.lines)
    assert [plain, thick, dashed] == [("#0072b2", 1.5, "-"), (RED, 3, "-"), (BLUE, 1.5, "--")]
    assert zero == (canvas.GREY, 0.8, "--")
    assert (ax.get_title(), ax.get_ylim()) == ("Two", (0, 2))
    instan.shade([[0, 0], [1, 1]], [0, 1], col=2)
    assert to_hex(ax.collections[-1].get_facecolor()[0]) == RED


def test_options_keep_to_the_callers_axes():
    _, (left, right) = plt.subplots(1, 2)
    instan.histplot(DRAWS[0], ax=right, main="Right", xlab="x", col="rangi2")
    assert [(ax.get_title(), ax.get_xlabel()) for ax in (left, right)] == [("", ""), ("Right", "x")]
    assert to_hex(right.patches[0].get_facecolor()) == "#8080ff"


def test_a_title_over_panels_leaves_the_legend_in_view():
    fit = instan.as_draws({"a": DRAWS, "b": -DRAWS}, chain_axis=0)
    figure = instan.traceplot(fit, main="Chains", col=[2, 4], xlab="draw")
    figure.draw_without_rendering()
    [legend], [title] = figure.legends, figure.texts
    for lines in (figure.axes[0].lines, legend.get_lines()):
        assert [to_hex(line.get_color()) for line in lines] == [RED, BLUE]
    boxes = [x.get_window_extent() for x in (title, legend, *figure.axes)]
    assert not any(one.overlaps(other) for k, one in enumerate(boxes) for other in boxes[:k])
    assert [ax.get_xlabel() for ax in figure.axes] == ["", "draw"]


def test_limits_and_markers_pass_over_the_margins():
    draws = dict(zip("ab", DRAWS, strict=True))
    ax, _, side = instan.jointplot(draws, "a", "b", xlim=(-9, 9), pch=2).axes
    assert ax.get_xlim() == (-9, 9) and side.get_xlim()[1] < 1
    assert (ax.lines[0].get_marker(), ax.lines[0].get_fillstyle()) == ("^", "none")


@pytest.mark.parametrize("option", [{"col": "blurple"}, {"lwd": "3"}, {"lty": 9}, {"xlim": 3}])
def test_a_bad_option_is_named_before_anything_is_drawn(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} "):
        instan.dens(DRAWS[0], **option)
    assert not plt.get_fignums()


def test_simplehist_counts_each_value():
    [ax] = instan.simplehist([1, 1.2, 4, 1, np.nan], xlab="water").axes
    assert [stem[1].tolist() for stem in ax.collections[0].get_segments()] == [[1, 3], [4, 1]]


def test_the_dashboard_shows_the_runs_own_numbers():
    columns = {"x": DRAWS, "lp__": -(DRAWS**2), "energy__": DRAWS**2, "divergent__": DRAWS > 2}
    mixing, _, divergences, _ = instan.dashboard(instan.as_draws(columns, chain_axis=0)).axes
    assert [bar.get_height() for bar in divergences.patches] == list((DRAWS > 2).sum(axis=1))
    assert mixing.lines[0].get_ydata() == instan.rhat(DRAWS, chain_axis=0)
    with pytest.raises(ValueError, match="needs a fit from NUTS"):
        instan.dashboard(instan.as_draws(DRAWS[0]))
