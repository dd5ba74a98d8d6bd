"""What every screen is made of. A user's text reaches the page only through these, escaped."""

from __future__ import annotations

import base64
import html
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from bokeh import models

from instan.errors import InstanError
from instan.results.draws import Draws
from instan.views.explorer.collected import Collected, Exhibit
from instan.views.plots import canvas
from instan.views.reports.blocks import Grid, Picture

FAULTS = InstanError, KeyError, ValueError  # that what a user types may cause

STYLE = f"""
:host {{ font-size: 14px; }}
.bk-clearfix {{ width: 100%; overflow-wrap: anywhere; }}
.title {{ font-size: 20px; font-weight: 600; }}
.strong {{ font-weight: 600; }}
.note {{ color: #555; font-size: 13px; }}
.fault {{ color: {canvas.ALARM}; white-space: pre-wrap; }}
.code {{ font: 12px monospace; white-space: pre-wrap; }}
.good, .mixed, .bad {{ border-left: 4px solid; padding: 8px 12px; background: #f6f6f6; }}
.good {{ border-color: #009e73; }} .mixed {{ border-color: #e69f00; }}
.bad {{ border-color: {canvas.ALARM}; }}
.wide {{ overflow-x: auto; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }}
td, th {{ padding: 2px 10px; text-align: right; }} tr > :first-child {{ text-align: left; }}
thead {{ border-bottom: 1px solid #222; }}
td::after {{ content: attr(data-blank); visibility: hidden; }}
img {{ max-width: 100%; }}
"""


class Host(Protocol):
    """The page, as its screens know it."""

    collected: Collected
    document: Any
    name: str  # of the chosen fit

    def show(self, title: str, *quantities: str) -> None: ...

    def list_fits(self) -> None: ...


class Screen:
    """One view of the chosen fit. A subclass adds `controls`, and says what to `draw`."""

    title = ""
    is_exhibited = True

    def __init__(self, page: Host) -> None:
        self.page, self.name, self.is_watching = page, page.name, True
        self.fit: Draws = page.collected.fits[page.name]
        self.body, self.said = column(), words("", "note", width=None)
        self.sender = button("Send to report", self._send)
        self.sender.visible = self.is_exhibited
        self.layout = column(wrapping(*self.controls(), self.sender, self.said), self.body)

    def controls(self) -> list[Any]:
        return []

    def draw(self) -> list[Any]:
        raise NotImplementedError

    def exhibit(self) -> list[Any]:
        """The same view, as the items of a report."""
        raise NotImplementedError

    def choose(self, *quantities: str) -> None:
        """Set the controls as a link from another screen asks."""

    def turn_to(self, quantities: Sequence[str]) -> None:
        self.is_watching = False  # or each control that changes would draw it again
        self.choose(*quantities)
        self.is_watching = True

    def refresh(self) -> None:
        if not self.is_watching:
            return
        self.said.text = ""
        try:
            with canvas.detached():
                self.body.children, self.sender.disabled = self.draw(), False
        except FAULTS as error:
            self.body.children, self.sender.disabled = [words(message(error), "fault")], True

    def watched(self, widget: Any, attribute: str = "value") -> Any:
        """The widget, whose changes now draw the screen again."""
        widget.on_change(attribute, lambda attr, old, new: self.refresh())
        return widget

    def _send(self) -> None:
        several = len(self.page.collected.fits) > 1
        try:
            with canvas.detached():
                exhibit = Exhibit(self.title + f", {self.name}" * several, self.exhibit())
        except FAULTS as error:
            self.said.text = marked_up(message(error), "fault")
            return
        self.page.collected.exhibits.append(exhibit)
        self.said.text = marked_up("Sent.", "note")


class Still(Screen):
    """A screen that shows one of the static plots as it is."""

    def figure(self) -> Any:
        raise NotImplementedError

    def draw(self) -> list[Any]:
        found = Picture.of(self.figure())
        address = f"data:image/png;base64,{base64.b64encode(found.png).decode()}"
        return [division(f'<img src="{address}" width="{120 * found.inches}" alt="{self.title}">')]

    def exhibit(self) -> list[Any]:
        return [self.figure()]


def message(error: Exception) -> str:
    return str(error.args[0] if isinstance(error, KeyError) else error)


def marked_up(text: str, kind: str = "") -> str:
    return f'<div class="{kind}">{html.escape(text)}</div>'


def division(markup: str, width: str | None = "stretch_width") -> Any:
    return models.Div(text=markup, disable_math=True, sizing_mode=width, stylesheets=[STYLE])


def words(text: str, kind: str = "", width: str | None = "stretch_width") -> Any:
    return division(marked_up(text, kind), width)


def table_markup(frame: Any) -> str:
    grid = Grid.of(frame)
    head = "".join(f"<th>{html.escape(cell)}</th>" for cell in grid.rows[0])
    rows = (
        "".join(
            f'<td data-blank="{blank}">{html.escape(cell)}</td>'
            for cell, blank in zip(row, blanks, strict=True)
        )
        for row, blanks in zip(grid.rows[1:], grid.blanks, strict=True)
    )
    table = f"<table><thead><tr>{head}</tr></thead><tr>{'</tr><tr>'.join(rows)}</tr></table>"
    return f'<div class="wide">{table}</div>' + "".join(marked_up(x, "note") for x in grid.notes)


def column(*children: Any, **options: Any) -> Any:
    return models.Column(children=list(children), sizing_mode="stretch_width", **options)


def wrapping(*children: Any, align: str = "flex-end") -> Any:
    """A row that goes on in the next line of a narrow window."""
    styles = {"flex-wrap": "wrap", "align-items": align}
    return models.Row(children=list(children), sizing_mode="stretch_width", styles=styles)


def share(child: Any, least: int) -> Any:
    """In a `wrapping` row, it takes a line of its own where it cannot have so many pixels."""
    rule = f":host {{ flex: 1 1 {least}px !important; min-width: 0; }}"
    return column(child, stylesheets=[rule])


def button(label: str, action: Callable[[], None], **options: Any) -> Any:
    made = models.Button(label=label, align="end", **options)
    made.on_click(lambda event: action())
    return made


def entry(title: str, value: str = "", width: int = 260) -> Any:
    return models.TextInput(title=title, value=value, width=width)


def menu(title: str, options: Sequence[str]) -> Any:
    return models.Select(title=title, options=list(options), value=next(iter(options), ""))
