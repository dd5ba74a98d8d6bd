"""Editing the model, or dragging its priors' numbers, with the new posterior over the old."""

from __future__ import annotations

import contextlib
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
        self.shown: tuple[Source, Draws] | None = None  # the refit that is on the page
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
        self.knobs: list[Knob] = []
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
            self._write(editing.text_of(self.source))
            self._request()

    def _typed(self, text: str) -> None:
        if text != self.text:
            self.text, self.sliders.disabled = text, True  # their places in the text are stale
            with contextlib.suppress(ValueError):  # it has run, or there was none
                self.page.document.remove_timeout_callback(self.timer)
            self.timer = self.page.document.add_timeout_callback(self._request, _PAUSE)

    def _dragged(self, number: int, value: float) -> None:
        if self.sliders.disabled:
            return
        knob, length = self.knobs[number], len(self.text)
        self._write(knob.turned(self.text, value))
        growth = len(self.text) - length
        self.knobs[number] = knob._replace(end=knob.end + growth, value=value)
        for k, later in enumerate(self.knobs[number + 1 :], number + 1):
            self.knobs[k] = later._replace(start=later.start + growth, end=later.end + growth)
        self._request(is_dragged=True)

    def _write(self, text: str) -> None:
        self.text = text
        self.editor.update(value=text, value_input=text)

    def _cancel(self) -> None:
        self.worker.cancel()
        self.wanted += 1
        self._say("Cancelled.")

    def _keep(self) -> None:
        assert self.shown
        source, name = self.shown[0], self.new_name.value.strip() or "refit"
        self._start(lambda later: later(self._kept, name, refits.refit(self.fit, source)))

    # The worker

    def _request(self, is_dragged: bool = False) -> None:
        text = self.text

        def job(later: Callable[..., None]) -> None:
            source = editing.edited(self.source, text)
            knobs = editing.knobs(source, text)[:_MOST_SLIDERS]
            later(self._checked, text, source.warnings, knobs, is_dragged)
            fit, curves = refits.preview(self.fit, source), {}
            for name in self.curves:
                with contextlib.suppress(*s.FAULTS):  # the edit has done away with it
                    curves[name] = charts.outline_of(one(fit, name))
            later(self._fitted, source, fit, curves, [each.text for each in problems(fit)])

        self._start(job)

    def _start(self, job: Callable[[Callable[..., None]], None]) -> None:
        self.wanted += 1
        number = self.wanted

        def later(method: Callable[..., None], *arguments: Any) -> None:
            self.page.document.add_next_tick_callback(lambda: method(number, *arguments))

        self._say("Fitting…", is_busy=True)
        self.worker.submit(lambda: job(later), lambda error: later(self._failed, error))

    # Its answers. One that is overtaken is shown only if it is a posterior, so a drag looks smooth.

    def _checked(
        self,
        number: int,
        text: str,
        warnings: list[Diagnostic],
        knobs: list[Knob],
        is_dragged: bool,
    ) -> None:
        if number != self.wanted or text != self.text:
            return
        self._mark(warnings, "\n\n".join(map(str, warnings)))
        self.knobs, self.sliders.disabled = knobs, False
        if not is_dragged:
            self.sliders.children = [
                s.share(s.column(s.words(""), self._slider(k)), 200) for k in range(len(knobs))
            ]
        for holder, knob in zip(self.sliders.children, knobs, strict=False):
            holder.children[0].children[0].text = _title(text, knob, knobs)

    def _fitted(
        self, number: int, source: Source, fit: Draws, curves: dict[str, Any], faults: list[str]
    ) -> None:
        for name, curve in self.curves.items():
            curve.data = curves.get(name, charts.NO_CURVE)
        if number == self.wanted:
            self.shown = source, fit
            bad = " ".join(["Do not trust this refit.", *faults])
            self._say(
                bad if faults else "The refit passed its checks.", "bad" if faults else "good"
            )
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
        self.canceller.disabled, self.keeper.disabled = not is_busy, True

    def _mark(self, places: Sequence[Diagnostic], text: str) -> None:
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
        self.faults.text = s.marked_up(text, "fault code")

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
