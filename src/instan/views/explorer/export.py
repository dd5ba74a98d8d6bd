"""The views that were sent to the report, and downloads."""

from __future__ import annotations

import functools
import html
from typing import Any

from instan.views.explorer import screen as s


class Export(s.Screen):
    title = "Report"
    is_exhibited = False

    def controls(self) -> list[Any]:
        collected = self.page.collected
        heading = s.entry("Title", collected.title, 320)
        heading.on_change("value_input", lambda attr, old, new: setattr(collected, "title", new))
        return [heading]

    def draw(self) -> list[Any]:
        collected = self.page.collected
        rows = [
            s.wrapping(
                s.button("Remove", functools.partial(self._remove, each)),
                s.words(each.title, width=None),
                align="center",
            )
            for each in collected.exhibits
        ]
        reports = [_link("report.html", "HTML"), _link("report.pdf", "PDF")]
        fits = [_link(f"fit-{k}.instan", name) for k, name in enumerate(collected.fits, 1)]
        return [
            s.words("The report has the views that you send to it, and then every fit."),
            *(rows or [s.words("No view has been sent yet.", "note")]),
            s.division(f"Download the report: {', '.join(reports)}"),
            s.division(f"Save a fit: {', '.join(fits)}"),
        ]

    def _remove(self, exhibit: Any) -> None:
        exhibits = self.page.collected.exhibits
        exhibits[:] = [each for each in exhibits if each is not exhibit]
        self.refresh()


def _link(address: str, text: str) -> str:
    return f'<a href="{address}" target="_blank">{html.escape(text)}</a>'
