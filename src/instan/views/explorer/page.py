"""One tab of the browser: the choice of a fit and of a screen. Each is built when first seen."""

from __future__ import annotations

from typing import Any

from bokeh import models

from instan.results.trust import problems
from instan.views.explorer import diagnose, estimate
from instan.views.explorer import screen as s
from instan.views.explorer.collected import Collected
from instan.views.explorer.export import Export
from instan.views.explorer.what_if import WhatIf

PARTS: dict[str, list[type[s.Screen]]] = {
    "Diagnose": [
        diagnose.Findings,
        diagnose.Table,
        diagnose.Traces,
        diagnose.Pairs,
        diagnose.Energy,
        diagnose.Priors,
    ],
    "Estimate": [
        estimate.Quantity,
        estimate.Forest,
        estimate.EffectCurves,
        estimate.Predictive,
        estimate.Influence,
        estimate.SideBySide,
    ],
    "What if": [WhatIf],
    "Report": [Export],
}
_PLACES = {
    kind.title: (part, number, kind)
    for part, kinds in enumerate(PARTS.values())
    for number, kind in enumerate(kinds)
}
_NO_ICON = """{% block preamble %}<link rel="icon" href="data:,">{% endblock %}"""
_WRAPS = ".bk-btn-group { flex-wrap: wrap; } .bk-btn-group > .bk-btn { flex-grow: 0; }"


class Page:
    def __init__(self, collected: Collected, document: Any) -> None:
        self.collected, self.document, self.name = collected, document, next(iter(collected.fits))
        self.screens: dict[tuple[str, str], s.Screen] = {}
        self.fits = models.Select(value=self.name, align="center")
        self.fits.on_change("value", lambda attr, old, new: self._choose_fit(new))
        self.parts = models.RadioButtonGroup(
            labels=list(PARTS), align="center", stylesheets=[_WRAPS]
        )
        self.parts.on_event("button_click", lambda: self._show_place(0))
        self.tabs = models.RadioButtonGroup(
            button_type="light", sizing_mode="stretch_width", stylesheets=[_WRAPS]
        )
        self.tabs.on_event("button_click", lambda: self._show_place(self.tabs.active))
        self.caution, self.body = s.words(""), s.column()
        head = s.wrapping(s.words("instan", "title", None), self.parts, self.fits, align="center")
        styles = {"max-width": "1200px", "margin": "0 auto", "padding": "8px"}
        document.add_root(s.column(head, self.tabs, self.caution, self.body, styles=styles))
        document.title, document.template = "instan", _NO_ICON
        self.list_fits()
        self.show(diagnose.Findings.title)

    def list_fits(self) -> None:
        self.fits.options = list(self.collected.fits)

    def _choose_fit(self, name: str) -> None:
        self.name = name
        self._show_place(self.tabs.active)

    def _show_place(self, number: int) -> None:
        self.show(list(PARTS.values())[self.parts.active][number].title)

    def show(self, title: str, *quantities: str) -> None:
        part, number, kind = _PLACES[title]
        labels = [each.title for each in list(PARTS.values())[part]]
        self.parts.active = part
        self.tabs.update(labels=labels, active=number, visible=len(labels) > 1)
        if (self.name, title) not in self.screens:
            self.screens[self.name, title] = kind(self)
        screen = self.screens[self.name, title]
        if quantities:
            screen.turn_to(quantities)
        screen.refresh()
        # Estimates must not be seen without a bad verdict, which has a screen of its own.
        is_bad = part > 0 and bool(problems(screen.fit))
        self.caution.text = s.marked_up(f"Do not trust {self.name}: see its verdict.", "bad")
        self.caution.visible, self.body.children = is_bad, [screen.layout]
