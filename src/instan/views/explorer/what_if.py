"""Editing the model, or dragging its priors' numbers, with the new posterior over the old."""

from __future__ import annotations

import contextlib
import functools
import html
import math
from collections.abc import Callable, Sequence
from typing import Any

from bokeh import models

from instan.compiler.stan import Diagnostic
from instan.results.draws import Draws
from instan.results.source import Source
from instan.results.trust import problems
from instan.views import plots
from instan.views.explorer import charts, editing, refits
from instan.views.explorer import screen as s
from instan.views.explorer.diagnose import leading
from instan.views.explorer.editing import Knob
from instan.views.plots import canvas
from instan.views.plots.series import one

_PANELS, _MOST_SLIDERS = 6, 24
_PAUSE = 300  # milliseconds after a keystroke
# Any change of text lays the page out afresh, so a drag's curves get this long to be drawn first.
_SETTLING = 100
_LINE, _PADDING = 18, 8  # pixels, in the editor
_EDITOR = f"""textarea.bk-input {{
  font: 13px/{_LINE}px monospace; padding: {_PADDING}px; white-space: pre; tab-size: 1;
}}"""


class WhatIf(s.Screen):
    """The worker never touches the page: it hands its answers to the page's own thread."""

    title = "What if"

    def controls(self) -> list[Any]:
        self.editor: Any = None
        self.worker, self.timer, self.wanted = refits.Worker(), None, 0
        self.is_busy = False
        self.shown: tuple[Source, Draws] | None = None  # the refit that is on the page
        self.page.collected.workers.add(self.worker)
        self.page.document.on_session_destroyed(lambda context: self.worker.cancel())
        self.new_name = s.entry("Name of the refit", "refit", 160)
        self.keeper = s.button("Keep", self._keep, disabled=True)
        self.canceller = s.button("Cancel", self._cancel, disabled=True)
        return [self.new_name, self.keeper, self.canceller, s.button("Start again", self._reset)]

    def draw(self) -> list[Any]:
        if self.fit.source is None:
            raise ValueError("These draws came without their program, so nothing can be refitted.")
        if self.editor is None:
            self._build(self.fit.source)
        return [self.whole]

    def _build(self, source: Source) -> None:
        self.source, self.text = source, editing.text_of(source)
        rows = min(max(self.text.count("\n") + 3, 6), 24)
        self.editor = models.TextAreaInput(
            value=self.text, rows=rows, max_length=None, sizing_mode="stretch_width", name="editor"
        )
        self.editor.on_change("value_input", lambda attr, old, new: self._typed(new))
        self.faults, self.status = s.division(""), s.words("")
        self.knobs, self.titles = list[Knob](), list[Any]()
        self.sliders, self.curves, panels = s.wrapping(), {}, []
        for name in leading(self.fit, _PANELS):
            panels.append(panel := charts.chart("", 190, name, tools="", toolbar_location=None))
            charts.add_density(panel, canvas.GREY, one(self.fit, name))
            self.curves[name] = charts.add_density(panel, canvas.MAIN)
            self.curves[name].name = f"refit of {name}"
        keys = charts.legend({self.name: canvas.GREY, "refit": canvas.MAIN})
        model = s.column(self.sliders, self.editor)
        grid = s.wrapping(*(s.share(x, 170) for x in panels))
        results = s.column(keys, grid, self.status, self.faults)
        self.whole = s.wrapping(s.share(results, 380), s.share(model, 380), align="flex-start")
        self._reset()

    # What the user does

    def _reset(self) -> None:
        if self.editor is not None:
            self.text = editing.text_of(self.source)
            self._request()

    def _typed(self, text: str) -> None:
        if text != self.text:
            self.text, self.sliders.disabled = text, True  # their places in the text are stale
            self.wanted, self.is_busy = self.wanted + 1, True
            with contextlib.suppress(ValueError):  # it has run, or there was none
                self.page.document.remove_timeout_callback(self.timer)
            self.timer = self.page.document.add_timeout_callback(self._request, _PAUSE)

    def _dragged(self, number: int, value: float) -> None:
        if self.sliders.disabled:
            return
        knob, length = self.knobs[number], len(self.text)
        self.text = knob.turned(self.text, value)
        growth = len(self.text) - length
        self.knobs[number] = knob._replace(end=knob.end + growth, value=value)
        for k, later in enumerate(self.knobs[number + 1 :], number + 1):
            self.knobs[k] = later._replace(start=later.start + growth, end=later.end + growth)
        self._request(is_dragged=True)

    def _cancel(self) -> None:
        self.worker.cancel()
        self.wanted += 1
        self._say("Cancelled.")

    def _keep(self) -> None:
        if self.is_busy or self.shown is None:
            return
        source, name = self.shown[0], self.new_name.value.strip() or "refit"
        self._start(lambda later: later(self._kept, name, refits.refit(self.fit, source)))

    # The worker

    def _request(self, is_dragged: bool = False) -> None:
        text = self.text

        def job(later: Callable[..., None]) -> None:
            source = editing.edited(self.source, text)
            knobs = editing.knobs(source, text)[:_MOST_SLIDERS]
            if not is_dragged:
                later(self._checked, text, source.warnings, knobs)
            fit, curves = refits.preview(self.fit, source), {}
            for name in self.curves:
                with contextlib.suppress(*s.FAULTS):  # the edit has done away with it
                    curves[name] = charts.outline_of(one(fit, name))
            later(self._draw_curves, curves)
            faults = [each.text for each in problems(fit)]
            later(self._fitted, source, fit, knobs, faults, wait=_SETTLING * is_dragged)

        self._start(job, _PAUSE * is_dragged)

    def _start(self, job: Callable[[Callable[..., None]], None], quiet: int = 0) -> None:
        """The page is left alone for `quiet` milliseconds."""
        self.wanted += 1
        number = self.wanted

        document, self.is_busy = self.page.document, True

        def later(method: Callable[..., None], *arguments: Any, wait: int = 0) -> None:
            call = functools.partial(method, number, *arguments)
            if document.session_context is not None:  # a job can outlast its page
                document.add_next_tick_callback(lambda: document.add_timeout_callback(call, wait))

        later(self._working, wait=quiet)
        self.worker.submit(lambda: job(later), lambda error: later(self._failed, error))

    # Its answers. Of one that is overtaken only the curves are shown, so that a drag looks smooth.

    def _working(self, number: int) -> None:
        if number == self.wanted and self.is_busy:
            self._say("Fitting…", is_busy=True)

    def _checked(self, number: int, text: str, warnings: list[Any], knobs: list[Knob]) -> None:
        if number == self.wanted:
            self._mark(warnings)
            self.knobs, self.sliders.disabled = knobs, False
            self.titles = [s.division(_title(text, each, knobs)) for each in knobs]
            self.sliders.children = [
                s.share(s.column(title, self._slider(k)), 200)
                for k, title in enumerate(self.titles)
            ]

    def _draw_curves(self, number: int, curves: dict[str, Any]) -> None:
        for name, curve in self.curves.items():
            curve.data = curves.get(name, charts.NO_CURVE)

    def _fitted(
        self, number: int, source: Source, fit: Draws, knobs: list[Knob], faults: list[str]
    ) -> None:
        if number != self.wanted:
            return
        self.shown = source, fit
        self._mark(source.warnings)
        for title, knob in zip(self.titles, knobs, strict=False):
            title.text = _title(self.text, knob, knobs)
        bad = " ".join(["Do not trust this refit.", *faults])
        self._say(bad if faults else "The refit passed its checks.", "bad" if faults else "good")
        self.keeper.disabled = False

    def _kept(self, number: int, name: str, fit: Draws) -> None:
        name = self.page.collected.keep(name, fit)
        self.page.list_fits()
        self._say(f"Kept as {name}. The Report screen can save it as a file.", "good")

    def _failed(self, number: int, error: Exception) -> None:
        if number == self.wanted:
            self._mark(getattr(error, "diagnostics", []), s.message(error))
            self._say("The model has a fault, so it was not fitted.", "bad")

    def _say(self, text: str, tone: str = "mixed", is_busy: bool = False) -> None:
        self.status.text = s.marked_up(text, tone)
        self.is_busy, self.canceller.disabled, self.keeper.disabled = is_busy, not is_busy, True
        # Only what did not come from the editor is written to it, so that no keystroke is lost.
        if self.editor.value_input != self.text:
            self.editor.update(value=self.text, value_input=self.text)

    def _mark(self, places: Sequence[Diagnostic], text: str = "") -> None:
        """Shade each place behind the editor's text, which is of one width and never wraps."""
        layers = [
            f"linear-gradient(#d55e0055, #d55e0055) calc({_PADDING}px + {x.column - 1}ch)"
            f" {_PADDING + _LINE * (x.line - 1)}px / {max(x.end_column - x.column, 1)}ch {_LINE}px"
            " no-repeat local"
            for x in places
            if x.sure and x.excerpt
        ]
        shading = f"textarea.bk-input {{ background: {', '.join([*layers, 'white'])}; }}"
        self.editor.stylesheets = [_EDITOR, shading]
        self.faults.text = s.marked_up(text or "\n\n".join(map(str, places)), "fault code")

    def _slider(self, number: int) -> Any:
        knob = self.knobs[number]
        is_scale = knob.domain.lower == 0 and knob.domain.upper == math.inf and knob.value > 0
        if is_scale:  # it moves by factors, and keeps two digits
            middle, reach, step = math.log10(knob.value), 2.0, 0.02
        else:
            sizes = [abs(x.value) for x in self.knobs if x.prior == knob.prior]
            middle, reach = knob.value, 3 * (max(sizes) or 1)
            step = 10 ** math.floor(math.log10(reach / 50))
        low, high = (-math.inf, math.inf) if is_scale else (knob.domain.lower, knob.domain.upper)
        start, end = max(middle - reach, low), min(middle + reach, high)
        options = {
            "sizing_mode": "stretch_width",
            "show_value": False,
            "title": None,
            "name": f"knob {number}",
        }
        slider = models.Slider(start=start, end=end, step=step, value=middle, **options)
        slider.on_change(
            "value",
            lambda attr, old, new: self._dragged(
                number, float(f"{10**new:.2g}") if is_scale else round(new / step) * step
            ),
        )
        return slider

    def exhibit(self) -> list[Any]:
        if self.shown is None:
            raise ValueError("There is no refit yet.")
        (source, fit), names = self.shown, list(self.curves)
        return [source, plots.halfeye({self.name: self.fit, "the refit": fit}, names)]


def _title(text: str, knob: Knob, knobs: Sequence[Knob]) -> str:
    """The prior, with this knob's number in bold."""
    before = [x for x in knobs if x.prior == knob.prior and x.start < knob.start]
    place = knob.prior.find("(", knob.prior.find("~"))
    for each in [*before, knob]:
        number = " ".join(text[each.start : each.end].split())
        start = knob.prior.find(number, place)
        place = start + len(number)
    parts = knob.prior[:start], number, knob.prior[place:]
    return "{}<b>{}</b>{}".format(*map(html.escape, parts if start >= 0 else (knob.prior, "", "")))
