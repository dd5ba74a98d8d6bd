"""What a fit says: any quantity, forests, effects, predictive checks, and other fits beside it."""

from __future__ import annotations

import contextlib
from itertools import islice
from typing import Any

import numpy as np
from bokeh import models

from instan.checks import PSIS, compare
from instan.checks.effects.designs import design_of
from instan.results.outline import outline
from instan.results.quantities.summaries import probability, summary
from instan.results.trust import cautions
from instan.views import plots
from instan.views.explorer import charts
from instan.views.explorer import screen as s
from instan.views.explorer.diagnose import leading
from instan.views.plots import canvas
from instan.views.plots.forest import HIGH_K
from instan.views.plots.groups import Effects, effects_of
from instan.views.plots.marginal import across
from instan.views.plots.series import series

_PROB = 0.9
_MOST_ROWS, _MOST_PANELS, _MOST_POINTS = 60, 6, 20_000


class Quantity(s.Screen):
    title = "Quantity"

    def controls(self) -> list[Any]:
        title = "An expression, or a test such as b > 0"
        self.quantity = self.watched(s.entry(title, leading(self.fit, 1)[0], width=320))
        return [self.quantity]

    def _chance(self) -> Any:
        """Of the text, if it is a test."""
        text = self.quantity.value
        with contextlib.suppress(*s.FAULTS):
            return probability(self.fit, text) if {*text} & {*"<>="} else None

    def _table(self) -> Any:
        return summary(self.fit, self.quantity.value, (), _PROB, "honest", None)

    def draw(self) -> list[Any]:
        if (chance := self._chance()) is not None:
            return [s.words(str(chance), "title")]
        panels = []
        for name, values in list(series(self.fit, self.quantity.value).items())[:_MOST_PANELS]:
            panels.append(panel := charts.chart("", 280, name))
            charts.add_density(panel, canvas.MAIN, values)
        table = s.division(s.table_markup(self._table()))
        return [s.wrapping(*(s.share(x, 300) for x in panels)), table]

    def exhibit(self) -> list[Any]:
        if (chance := self._chance()) is not None:
            return [chance]
        return [self._table(), plots.histplot(self.fit, self.quantity.value, prob=_PROB)]


class Forest(s.Screen):
    title = "Forest"

    def controls(self) -> list[Any]:
        found = outline(self.fit)
        listed = (*found.varying, *found.population, *found.derived, *found.raw)
        self.variables = {each.name: each for each in listed if each.size > 1}
        self.variable = self.watched(s.menu("Variable", list(self.variables)))
        self.search = self.watched(s.entry("Labels that contain"), "value_input")
        self.effects: dict[str, list[Effects]] = {}
        return [self.variable, self.search]

    def draw(self) -> list[Any]:
        if not (name := self.variable.value):
            raise ValueError("The fit has no vector or matrix.")
        if name not in self.effects:
            found = effects_of(self.fit, self.variables[name], _PROB)
            self.effects[name] = list(islice(found, _MOST_PANELS))
        panels = [s.share(self._panel(each), 300) for each in self.effects[name]]
        note = f"Means, with {_PROB:.0%} intervals. Point at one for its numbers."
        return [s.wrapping(*panels, align="flex-start"), s.words(note, "note")]

    def _panel(self, effects: Effects) -> Any:
        wanted = (self.search.value_input or "").strip().casefold()
        rows = [k for k, group in enumerate(effects.groups) if wanted in group.casefold()]
        data = dict(zip(("mean", "low", "high"), effects.marks[:, rows], strict=True))
        data |= {"group": [effects.groups[k] for k in rows], "row": -np.arange(len(rows))}
        tips = [("", "@group"), ("mean", "@mean"), ("interval", "@low to @high")]
        source, is_long = models.ColumnDataSource(data), len(rows) > _MOST_ROWS
        panel = charts.chart(effects.title, 480 if is_long else 110 + 20 * len(rows))
        panel.segment("low", "row", "high", "row", source=source, alpha=0.3 if is_long else 1)
        dots = panel.scatter("mean", "row", 3 if is_long else 7, source=source, color=canvas.MAIN)
        panel.add_tools(models.HoverTool(tooltips=tips, renderers=[dots], visible=False))
        panel.yaxis.visible = not is_long
        if not is_long:
            panel.yaxis.ticker = data["row"].tolist()
            labels = [models.PlainText(group) for group in data["group"]]
            panel.yaxis.major_label_overrides = dict(zip(data["row"].tolist(), labels, strict=True))
        return panel

    def exhibit(self) -> list[Any]:
        return [plots.groupplot(self.fit, self.variable.value, prob=_PROB)]


class _ByColumn(s.Still):
    def columns(self) -> tuple[list[str], list[str]]:
        """The predictors, and the columns that part the rows into groups; if there are any."""
        try:
            design = design_of(self.fit, None)
        except s.FAULTS:
            return [], []
        return design.predictors, [x for x in design.levels if x != design.title]


class EffectCurves(_ByColumn):
    title = "Effects"

    def controls(self) -> list[Any]:
        predictors, _ = self.columns()
        self.along = self.watched(s.menu("Along", predictors))
        self.by = self.watched(s.menu("By", ["", *predictors]))
        return [self.along, self.by]

    def figure(self) -> Any:
        along, by = self.along.value or None, self.by.value or None
        return plots.effectplot(self.fit, along, by if by != along else None, prob=_PROB)


class Predictive(_ByColumn):
    title = "Predictive check"
    _STATISTICS = {"": None, "mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}

    def controls(self) -> list[Any]:
        self.by = self.watched(s.menu("By", ["", *self.columns()[1]]))
        self.statistic = self.watched(s.menu("Statistic", list(self._STATISTICS)))
        return [self.by, self.statistic]

    def figure(self) -> Any:
        stat: Any = self._STATISTICS[self.statistic.value]
        return plots.ppcplot(self.fit, by=self.by.value or None, stat=stat, prob=_PROB)


class Influence(s.Screen):
    title = "Pareto k"
    points: Any = None

    def draw(self) -> list[Any]:
        if self.points is None:
            self.points = PSIS(self.fit, pointwise=True, repair=False)
        shown = self.points.reset_index(drop=True).nlargest(_MOST_POINTS, "k_raw")
        k, places = shown["k_raw"].to_numpy(float), shown.index.to_numpy() + 1
        data = {"place": places, "k": np.minimum(k, 1.1 * k[np.isfinite(k)].max(initial=1))}
        data["name"] = [str(x) for x in shown.get("observation", places)]
        data["colour"] = np.where(k > HIGH_K, canvas.ALARM, canvas.MAIN)
        panel = charts.chart("", 420, "observation", "Pareto k")
        panel.hspan(HIGH_K, color=canvas.ALARM, dash="dashed")
        dots = panel.scatter("place", "k", 6, source=models.ColumnDataSource(data), color="colour")
        tips = [("", "@name"), ("k", "@k{0.00}")]
        panel.add_tools(models.HoverTool(tooltips=tips, renderers=[dots], visible=False))
        count = f"{(k > HIGH_K).sum():,} of {len(self.points):,} observations are above {HIGH_K}"
        return [panel, s.words(f"{count}, and sway the posterior on their own.", "note")]

    def exhibit(self) -> list[Any]:
        return [plots.paretoplot(self.points)]


class SideBySide(s.Screen):
    title = "Side by side"

    def controls(self) -> list[Any]:
        self.quantity = self.watched(s.entry("Quantity or expression", leading(self.fit, 1)[0]))
        self.scored = self.watched(models.Toggle(label="Compare by PSIS", align="end"), "active")
        return [self.quantity, self.scored]

    def _scores(self) -> list[Any]:
        return [compare(self.page.collected.fits, func="PSIS")] if self.scored.active else []

    def draw(self) -> list[Any]:
        fits, panels = self.page.collected.fits, []
        colours = {name: canvas.colour(k) for k, name in enumerate(fits)}
        for label, draws in across(fits, self.quantity.value, _MOST_PANELS)[0].items():
            panels.append(panel := charts.chart("", 300, label))
            for name, values in draws.items():
                charts.add_density(panel, colours[name], values)
        hint = "Keep a refit, or give the explorer several fits, to have others here."
        return [
            *(s.words(caution, "fault") for caution in cautions(fits)),
            charts.legend(colours),
            s.wrapping(*(s.share(x, 300) for x in panels)),
            *(s.division(s.table_markup(table)) for table in self._scores()),
            s.words(hint * (len(fits) == 1), "note"),
        ]

    def exhibit(self) -> list[Any]:
        figure = plots.halfeye(self.page.collected.fits, self.quantity.value, prob=_PROB)
        return [figure, *self._scores()]
