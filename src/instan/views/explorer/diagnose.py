"""Whether a run can be trusted: the verdict, the table, the chains and pairs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from bokeh import models

from instan.results import findings
from instan.results.display.digits import lined_up
from instan.results.draws import Draws, spread
from instan.results.outline import outline, telling_columns
from instan.results.quantities.summaries import summary
from instan.statistics.convergence import autocorrelation
from instan.views import plots
from instan.views.explorer import charts
from instan.views.explorer import screen as s
from instan.views.plots import canvas
from instan.views.plots.chains import diagnostics, rank_counts
from instan.views.plots.joint import entangled
from instan.views.plots.series import divergent, of_columns, one, usual_columns
from instan.views.reports.blocks import Verdict

_ROWS, _POINTS, _STEPS = 300, 2000, 2000  # that the browser is sent: of the table, pairs and traces
_SLOTS = 4  # of pairs
_MARKS: dict[str, tuple[Any, Any]] = {  # of a divergence, and of another draw
    "colour": (canvas.ALARM, canvas.MAIN),
    "marker": ("triangle", "circle"),
    "size": (9, 4),
    "alpha": (1.0, 0.4),
}
_TABLE = """.slick-cell { white-space: pre; font-family: monospace; }
.slick-header-column { text-align: right; }"""


def leading(fit: Draws, count: int) -> list[str]:
    """The first cells that a table shows."""
    return [fit.layout.label(k) for k in usual_columns(fit)[:count]]


def _worst(fit: Draws, badness: Any) -> list[str]:
    badness = np.nan_to_num(fit.estimates.unless_constant(badness), nan=-np.inf)
    return [fit.layout.label(int(np.argmax(badness)))]


def _in_funnel(fit: Draws) -> list[str]:
    """A funnel's scale and members, or else the cells that the static plot of pairs would take."""
    scale, members = findings.funnel_columns(fit.layout, fit.values)
    if not members:
        cells = of_columns(fit, range(fit.layout.parameter_width or fit.layout.width))
        return list(entangled(cells, _SLOTS - 1, divergent(fit))[0])
    neck, is_positive = fit.layout.label(scale), fit.values[:, :, scale].min() > 0
    return [*map(fit.layout.label, members[:2]), f"log({neck})" if is_positive else neck]


# For some kinds of finding, the screen that shows them, and the quantities to show there.
_PICTURES: dict[str, tuple[str, Callable[[Draws], list[str]]]] = {
    **dict.fromkeys(
        ("divergences", "funnel", "link", "collinear", "unidentified", "depth"),
        ("Pairs", _in_funnel),
    ),
    **dict.fromkeys(
        ("r_hat", "modes", "frozen", "improper", "weights", "jumps"),
        ("Chains", lambda fit: _worst(fit, fit.estimates.r_hat)),
    ),
    **dict.fromkeys(("ess", "min_ess"), ("Chains", lambda fit: _worst(fit, -fit.estimates.ess))),
    "no mean": ("Chains", lambda fit: [fit.layout.label(k) for k in fit.heavy_tails]),
    "energy": ("Energy", lambda fit: []),
    "prior": ("Priors", lambda fit: []),
}


class Findings(s.Screen):
    title = "Verdict"

    def draw(self) -> list[Any]:
        fit, verdict = self.fit, Verdict.of(self.fit.verdict)
        found = [s.words(verdict.text, f"strong {verdict.tone}")]
        for finding in fit.verdict.findings:
            row = [s.share(s.words(finding.text), 240)]
            if picture := _PICTURES.get(finding.kind):
                show = functools.partial(self._follow, *picture)
                row.append(s.button(f"Show {picture[0].lower()}", show))
            found.append(s.wrapping(*row, align="center"))
        table = summary(fit, leading(fit, 12), (5, 50, 95), None, "honest", None)
        table.notes = [fit.method.heading(fit)]
        return [*found, s.division(s.table_markup(table))]

    def _follow(self, title: str, quantities: Callable[[Draws], list[str]]) -> None:
        self.page.show(title, *quantities(self.fit))

    def exhibit(self) -> list[Any]:
        return [self.fit.verdict]


class Table(s.Screen):
    title = "Table"

    def controls(self) -> list[Any]:
        fit, found = self.fit, outline(self.fit)
        self.all = summary(fit, None, (5, 50, 95), None, "honest", None).iloc[-fit.layout.width :]
        columns = [k for x in (*found.shown, *found.raw) for k in telling_columns(fit, x)]
        self.orders = {"population first": np.array(columns)}
        if not fit.method.is_pooled:
            keys = {"least ESS": fit.estimates.ess, "greatest R-hat": -fit.estimates.r_hat}
            self.orders |= {
                k: np.argsort(fit.estimates.unless_constant(x)) for k, x in keys.items()
            }
        self.search = self.watched(s.entry("Search"), "value_input")
        self.order = self.watched(s.menu("Order", list(self.orders)))
        self.source, self.count = models.ColumnDataSource(), s.words("", "note")
        self.source.selected.on_change("indices", self._open)
        numbers = models.StringFormatter(text_align="right")
        self.grid = models.DataTable(
            source=self.source,
            columns=[
                models.TableColumn(field="name", title="", width=220),
                *(
                    models.TableColumn(field=x, title=x, width=90, formatter=numbers)
                    for x in self.all
                ),
            ],
            index_position=None,
            sortable=False,
            reorderable=False,
            autosize_mode="none",
            sizing_mode="stretch_width",
            height=520,
            stylesheets=[_TABLE],
        )
        return [self.search, self.order]

    def _rows(self) -> Any:
        table, wanted = self.all.iloc[self.orders[self.order.value]], self.search.value_input or ""
        return table[table.index.str.contains(wanted.strip(), case=False, regex=False)]

    def draw(self) -> list[Any]:
        rows = self._rows()
        shown = rows.iloc[:_ROWS].shown()
        self.source.selected.indices = []
        self.source.data = {"name": list(shown.index), **{x: lined_up(shown[x]) for x in shown}}
        count = f"{len(shown):,} of {len(rows):,} rows. Click one to see its chains."
        self.count.text = s.marked_up(count, "note")
        return [self.count, self.grid]

    def _open(self, attr: str, old: list[int], new: list[int]) -> None:
        if new:
            self.page.show(Traces.title, self.source.data["name"][new[0]])

    def exhibit(self) -> list[Any]:
        return [self._rows()]


class Traces(s.Screen):
    title = "Chains"

    def controls(self) -> list[Any]:
        self.quantity = self.watched(s.entry("Quantity or expression", leading(self.fit, 1)[0]))
        return [self.quantity]

    def choose(self, *quantities: str) -> None:
        self.quantity.value = quantities[0]

    def draw(self) -> list[Any]:
        name = self.quantity.value
        values = one(self.fit, name)
        trace = charts.chart(f"{name}:  {diagnostics({name: values})[0]}", 270, "draw")
        ranks = charts.chart("Ranks, which should be flat and cross", across="rank among all draws")
        lags = charts.chart("Autocorrelation, which should soon reach 0", across="lag")
        steps, (counts, edges) = spread(values.shape[1], _STEPS), rank_counts(values, 30)
        for chain, correlations in enumerate(autocorrelation(values, 30)):
            colour, heights = canvas.colour(chain), np.r_[counts[chain], counts[chain][-1]]
            trace.line(steps + 1, values[chain, steps], color=colour, alpha=0.7)
            ranks.step(edges, heights, mode="after", color=colour, width=1.5)
            lags.line(np.arange(len(correlations)), correlations, color=colour, width=1.5)
        ranks.y_range.start = 0
        keys = {f"chain {k + 1}": canvas.colour(k) for k in range(len(values))}
        if (flags := divergent(self.fit)) is not None:
            trace.scatter(
                np.nonzero(flags)[1] + 1, values[flags], 7, marker="x", color=canvas.ALARM
            )
            keys["divergence"] = canvas.ALARM
        return [charts.legend(keys), trace, s.wrapping(s.share(ranks, 320), s.share(lags, 320))]

    def exhibit(self) -> list[Any]:
        drawn: list[Any] = [
            plots.traceplot,
            *[plots.trankplot] * (self.fit.chains > 1),
            plots.acfplot,
        ]
        return [plot(self.fit, self.quantity.value) for plot in drawn]


class Pairs(s.Screen):
    title = "Pairs"

    def controls(self) -> list[Any]:
        self.slots = [s.entry(f"Quantity {k + 1}", width=160) for k in range(_SLOTS)]
        self.choose(*leading(self.fit, _SLOTS - 1))
        return [self.watched(slot) for slot in self.slots]

    def choose(self, *quantities: str) -> None:
        for slot, name in zip(self.slots, [*quantities, *[""] * _SLOTS], strict=False):
            slot.value = name

    def _names(self) -> list[str]:
        names = list(dict.fromkeys(filter(None, (slot.value.strip() for slot in self.slots))))
        if len(names) < 2:
            raise ValueError("Name two or more quantities, or expressions such as log(tau).")
        return names

    def draw(self) -> list[Any]:
        names, flags = self._names(), divergent(self.fit)
        is_bad = np.zeros(self.fit.num_draws, bool) if flags is None else flags.ravel()
        good, bad = np.flatnonzero(~is_bad), np.flatnonzero(is_bad)
        rows = np.r_[good[spread(len(good), _POINTS)], bad[spread(len(bad), _POINTS)]]
        # One source for all panels is what carries a selection across them.
        data = {f"q{k}": one(self.fit, name).ravel()[rows] for k, name in enumerate(names)}
        data |= {name: np.where(is_bad[rows], *pair) for name, pair in _MARKS.items()}
        source, panels = models.ColumnDataSource(data, name="pairs"), []
        for (i, across), (j, up) in itertools.combinations(enumerate(names), 2):
            tools = {"tools": "box_select,lasso_select,box_zoom,reset", "active_drag": "box_select"}
            panels.append(panel := charts.chart("", 340, across, up, **tools))
            style = {"color": "colour", "alpha": "alpha", "nonselection_alpha": 0.05}
            panel.scatter(f"q{i}", f"q{j}", "size", marker="marker", source=source, **style)
        keys = {"draws": canvas.MAIN} | {
            f"divergences ({len(bad):,})": canvas.ALARM for _ in bad[:1]
        }
        hint = s.words("Drag over a panel to pick out the same draws in the others.", "note")
        return [charts.legend(keys), s.wrapping(*(s.share(x, 320) for x in panels)), hint]

    def exhibit(self) -> list[Any]:
        return [plots.pairs(self.fit, self._names(), _POINTS)]


class Energy(s.Still):
    title = "Energy"

    def figure(self) -> Any:
        return plots.energyplot(self.fit)


class Priors(s.Still):
    title = "Priors"

    def figure(self) -> Any:
        return plots.priorplot(self.fit)
