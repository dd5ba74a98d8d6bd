"""A report's order: the author's own sections, each fit, and their comparison."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from instan.checks import comparison
from instan.checks.observations import observations
from instan.compiler.stan import Diagnostic
from instan.errors import InstanError
from instan.files.files import PathLike, check_writable, replacing, require
from instan.files.release import __version__
from instan.results.display.digits import Digits
from instan.results.draws import Draws, as_list
from instan.results.quantities.summaries import Probability
from instan.results.source import Source
from instan.results.verdict import Verdict
from instan.statistics.intervals import Interval
from instan.views import plots
from instan.views.plots import canvas
from instan.views.plots.marginal import by_name
from instan.views.plots.series import Names
from instan.views.reports import blocks as b
from instan.views.reports.formats import FORMATS
from instan.views.reports.prose import Markdown
from instan.views.reports.sections import Blocks, Options, chosen_plots, of_fit, of_model


def report(
    fits: Any,
    path: PathLike = "report.html",
    *,
    title: str | None = None,
    text: Any = None,
    sections: Mapping[str, Any] | None = None,
    pars: Names = None,
    prob: float = 0.9,
    digits: Digits = "honest",
    plots: Sequence[str] | str | bool = True,
    compare: str | None = "PSIS",
    details: bool = False,
) -> Path:
    """Write a report of one fit, or of several by name, as .html, .pdf or .md.

    `text` opens it, and `sections` follow by their headings; one with a fit's name opens that
    fit's. Each holds plain text, `Markdown`, tables, figures and the like, or a list of those.
    """
    path = Path(path)
    if (write := FORMATS.get(path.suffix.lower())) is None:
        raise InstanError(f"A report's name ends in .html, .pdf or .md, unlike {path.name}.")
    if path.suffix.lower() == ".pdf":
        require("typst", "pdf")
    check_writable(path)
    named = {_name(fits): fits} if isinstance(fits, Draws) else by_name(fits)
    if not named and not (isinstance(fits, Mapping | list | tuple) and not fits):
        raise TypeError("report takes a fit with draws, or a dict of such fits by name.")
    own = {str(heading): content for heading, content in (sections or {}).items()}
    options = Options(as_list(pars), prob, digits, chosen_plots(plots), details)
    options.check(named)
    with canvas.detached():
        blocks = [b.Heading(str(title or "Bayesian analysis"), 1), *_content(text)]
        for heading in own | named:
            # The parts of a lone fit need no heading above them.
            is_lone = isinstance(fits, Draws) and heading not in own
            blocks += [] if is_lone else [b.Heading(heading, 2), *_content(own.get(heading))]
            if heading in named:
                blocks += of_fit(named[heading], options, 2 if is_lone else 3)
        if compare:
            blocks += _comparisons(named, compare, bool(options.plots))
    blocks += [b.Paragraph(f"Reported by instan {__version__}.")] * bool(named)
    document = write(blocks, path)
    with replacing(path) as file:
        file.write(document)
    return path


def _name(fit: Draws) -> str:
    return fit.source.name if fit.source and fit.source.name != "model" else "The fit"


def _content(item: Any) -> Blocks:
    """Something of the user's."""
    match item:
        case None:
            pass
        case Markdown():
            yield b.Marked.of(item)
        case str():
            paragraphs = (" ".join(part.split()) for part in re.split(r"\n\s*\n", item))
            yield from map(b.Paragraph, filter(None, paragraphs))
        case Probability():
            yield b.Paragraph(str(item))
        case Verdict():
            yield b.Verdict.of(item)
        case Diagnostic():
            folder = os.path.dirname(item.path or "").rstrip(os.sep)
            text = str(item).replace(folder + os.sep, "").replace(f" {folder}.", " its folder.")
            yield b.Code(text if folder else str(item))
        case Figure():
            yield b.Picture.of(item)
        case (Figure() as figure, str(caption)) if isinstance(item, tuple):
            yield b.Picture.of(figure, caption)
        case Interval():
            yield b.Grid.of(_ends(item))
        case pd.Series():
            yield b.Grid.of(item.to_frame(item.name or ""))
        case pd.DataFrame():
            yield b.Grid.of(item)
        case Source():
            yield from of_model(item)
        case list() | tuple():
            for each in item:
                yield from _content(each)
        case _:
            raise TypeError(
                f"A report cannot hold a {type(item).__name__}. Give text, a table, a figure, a"
                " probability, a verdict, a model or what check returns."
            )


def _ends(interval: Interval) -> pd.DataFrame:
    """A row for each interval, under its place from 1."""
    ends = np.asarray(interval)
    if ends.shape[:1] != (len(interval.labels),):
        raise TypeError(
            "A report holds an interval only as PI or HPDI gives it, with its ends first."
        )
    places = [",".join(str(k + 1) for k in place) for place in np.ndindex(ends.shape[1:])]
    return pd.DataFrame(ends.reshape(len(ends), -1).T, places, interval.labels)


def _comparisons(fits: Mapping[str, Draws], func: str, plotted: bool) -> Blocks:
    """One for each set of fits to the same observations."""
    compared = _groups(fits) if len(fits) > 1 else []
    if compared:
        yield b.Heading("Comparison", 2)
    for group in compared:
        try:
            table = comparison.compare(group, func=func)
        except InstanError as error:
            yield b.Paragraph(f"{', '.join(group)} cannot be compared. {error}")
            continue
        yield b.Grid.of(table)
        if plotted:
            yield b.Picture.of(plots.forestplot(table), f"The models by {func}.")


def _groups(fits: Mapping[str, Draws]) -> list[dict[str, Draws]]:
    """The fits by what they observe. Where only a log_lik tells of that, its length must do."""
    groups: list[tuple[int, np.ndarray, dict[str, Draws]]] = []
    for name, fit in fits.items():
        try:
            points = observations(fit)
        except InstanError:
            continue
        values = np.sort(points.derived.values) if points.derived else np.full(points.count, np.nan)
        for count, others, group in groups:
            if (
                count == points.count
                and not (np.abs(values - others) > 1e-9 * np.abs(others)).any()
            ):
                group[name] = fit
                break
        else:
            groups.append((points.count, values, {name: fit}))
    return [group for _, _, group in groups if len(group) > 1]
