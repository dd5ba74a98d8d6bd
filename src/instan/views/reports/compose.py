"""What a report says, and in what order."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from instan.checks import comparison
from instan.checks.observations import observations
from instan.compiler.lower.roles import LIKELIHOOD, UNCLEAR
from instan.compiler.stan import Diagnostic
from instan.errors import InstanError
from instan.files.files import PathLike, check_writable, replacing, require
from instan.files.release import __version__
from instan.results.display.digits import Digits
from instan.results.display.frames import Table
from instan.results.draws import Draws, as_list
from instan.results.quantities.precis import precis
from instan.results.quantities.summaries import Probability, summary
from instan.results.source import Source
from instan.results.verdict import Verdict
from instan.runs.chains import Chains
from instan.views import plots
from instan.views.plots import canvas
from instan.views.plots.marginal import by_name
from instan.views.plots.series import Names, series
from instan.views.reports import blocks as b
from instan.views.reports.formats import FORMATS
from instan.views.reports.notation import statements

Blocks = Iterator[b.Block]

_LONGEST, _SHOWN_OF_LONG = 20, 8  # cells of one variable in a table
_MOST_ROWS = 500  # of a user's table
# Each plot of a fit: how it is drawn, and its caption.
_PLOTS: dict[str, tuple[Callable[..., Any], str]] = {
    "forest": (plots.forestplot, "Posterior means and intervals."),
    "hist": (plots.histplot, "Posterior draws."),
    "trace": (plots.traceplot, "The chains, draw by draw."),
    "rank": (plots.trankplot, "Histograms of each chain's ranks among all draws."),
    "pairs": (plots.pairs, "Pairs of quantities, their densities and their correlations."),
    "prior": (plots.priorplot, "Priors and posteriors."),
    "ppc": (plots.ppcplot, "The data, and data replicated from the posterior."),
    "pareto": (plots.paretoplot, "Pareto k: how much each observation sways the posterior."),
    "energy": (plots.energyplot, "The energy, and its change in one transition."),
}
_USUAL = ("hist", "trace", "ppc")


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
) -> Path:
    """Write a report of one fit, or of several by name, as .html, .pdf or .md.

    `text` opens it, and `sections` follow by their headings; one with a fit's name opens that
    fit's. Each holds plain text, tables, figures and the like, or a list of those.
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
    options = _Options(as_list(pars), prob, digits, _chosen(plots))
    options.check(named)
    with canvas.detached():
        blocks = [b.Heading(str(title or "Bayesian analysis"), 1), *_content(text)]
        for heading in own | named:
            blocks += [b.Heading(heading, 2), *_content(own.get(heading))]
            if heading in named:
                blocks += _fit(named[heading], options)
        if compare:
            blocks += _comparisons(named, compare, bool(options.plots))
    document = write(blocks, path)
    with replacing(path) as file:
        file.write(document)
    return path


@dataclass
class _Options:
    pars: list[str]
    prob: float
    digits: Digits
    plots: Mapping[str, bool]  # whether each was asked for by name

    def pars_of(self, fit: Draws) -> list[str] | None:
        """Those of `pars` that a fit has."""
        return [name for name in self.pars if _has(fit, name)] or None

    def check(self, fits: Mapping[str, Draws]) -> None:
        for name in self.pars:
            if not any(_has(fit, name) for fit in fits.values()):
                raise KeyError(f"No fit has {name}.")


def _has(fit: Draws, name: str) -> bool:
    try:
        fit[name]
    except KeyError:
        return False
    return True


def _observes(fit: Draws) -> bool:
    roles = fit.source and fit.source.program.roles
    return bool(roles and roles.of(LIKELIHOOD) + roles.of(UNCLEAR))


def _chosen(plots: Sequence[str] | str | bool) -> dict[str, bool]:
    if isinstance(plots, bool):
        return dict.fromkeys(_USUAL if plots else (), False)
    if plots == "all":
        return dict.fromkeys(_PLOTS, False)
    names = as_list(plots)
    if unknown := [name for name in names if name not in _PLOTS]:
        raise ValueError(f"There is no plot {unknown[0]}. They are {', '.join(_PLOTS)}.")
    return dict.fromkeys(names, True)


def _name(fit: Draws) -> str:
    return fit.source.name if fit.source and fit.source.name != "model" else "Model"


def _content(item: Any) -> Blocks:
    """Something of the user's."""
    match item:
        case None:
            pass
        case str():
            paragraphs = (" ".join(part.split()) for part in re.split(r"\n\s*\n", item))
            yield from map(b.Paragraph, filter(None, paragraphs))
        case Probability():
            yield b.Paragraph(str(item))
        case Verdict(findings):
            tone = "bad" if not item.trusted else "mixed" if findings else "good"
            yield b.Verdict(str(item).split("\n")[0], [each.text for each in findings], tone)
        case Diagnostic():
            folder = os.path.dirname(item.path or "").rstrip(os.sep)
            text = str(item).replace(folder + os.sep, "").replace(f" {folder}.", " its folder.")
            yield b.Code(text if folder else str(item))
        case Figure():
            yield b.Picture.of(item)
        case (Figure() as figure, str(caption)) if isinstance(item, tuple):
            yield b.Picture.of(figure, caption)
        case pd.Series():
            yield _grid(item.to_frame(item.name or ""))
        case pd.DataFrame():
            yield _grid(item)
        case Source():
            yield from _model(item)
        case list() | tuple():
            for each in item:
                yield from _content(each)
        case _:
            raise TypeError(
                f"A report cannot hold a {type(item).__name__}. Give text, a table, a figure, a"
                " probability, a verdict, a model or what check returns."
            )


def _grid(frame: pd.DataFrame, *notes: str) -> b.Grid:
    table = frame if isinstance(frame, Table) else Table.of(frame)
    cut = [f"The first {_MOST_ROWS} of {len(table):,} rows."] * (len(table) > _MOST_ROWS)
    return b.Grid(table.iloc[:_MOST_ROWS].rows(), [*table.notes, *notes, *cut])


def _model(model: Source) -> Blocks:
    if found := statements(model):
        yield b.Notation(found)
    # A program's own text has its #include lines, and with them the names of folders.
    formula = model.formulas and model.formulas.text
    code = textwrap.dedent(formula or model.program.written.code).strip("\r\n").rstrip()
    yield b.Code(code.replace("\r\n", "\n"), "r" if formula else "stan")
    if model.formulas and model.formulas.heading:
        yield b.Code(model.formulas.heading.rstrip(), "text")


def _fit(fit: Draws, options: _Options) -> Blocks:
    if model := fit.source:
        yield b.Heading("Model", 3)
        yield from _model(model)
    yield b.Heading("Run", 3)
    yield b.Paragraph(_settings(fit))
    yield from _content(fit.verdict)
    if not fit.values.size:
        return
    yield b.Heading("Estimates", 3)
    pars = options.pars_of(fit)
    yield _estimates(fit, pars, options)
    wanted = dict(options.plots)
    if wanted.get("hist") is False and len(series(fit, pars)) > 15:
        wanted = {"forest": False} | wanted
    if wanted and fit.method.statistics.get("divergent__", np.zeros(0)).any():
        wanted.setdefault("pairs", False)
    for name, asked in wanted.items():
        draw, caption = _PLOTS[name]
        if name in ("trace", "rank") and not asked and "lp__" not in fit.method.statistics:
            continue  # independent draws form no chain
        given: dict[str, Any] = {} if name in ("ppc", "pareto", "energy") else {"pars": pars}
        given |= {"prob": options.prob} if name in ("forest", "hist", "ppc") else {}
        try:
            yield b.Picture.of(draw(fit, **given), caption)
        except (InstanError, ValueError) as error:
            # A reader would take a missing check of the likelihood for one that was passed.
            if asked or (name == "ppc" and _observes(fit)):
                yield b.Paragraph(f"There is no {name} plot. {error}")


def _settings(fit: Draws) -> str:
    """What `print` says above its table, and the options that were not left to the sampler."""
    parts = fit.method.heading(fit).split("\n")
    if isinstance(fit.method, Chains):
        settings = fit.method.settings
        usual = type(settings)()
        given = [
            f"{name}={value if np.ndim(value) == 0 else '(an array)'}"
            for name, value in vars(settings).items()
            if name not in ("chains", "parallel_chains", "seed", "iter_sampling", "save_warmup")
            and not np.array_equal(value, getattr(usual, name))
        ]
        parts.append(f"Options: {', '.join(given)}" if given else "Default options")
    if "divergent__" in fit.method.statistics:
        count = int(np.count_nonzero(fit.method.statistics["divergent__"]))
        parts.append(f"{count or 'No'} divergent transition{'s' * (count != 1)}")
    made = f"Reported by instan {__version__}"
    return " ".join(f"{part[:1].upper()}{part[1:].rstrip('.')}." for part in [*parts, made])


def _estimates(fit: Draws, pars: list[str] | None, options: _Options) -> b.Grid:
    """A long variable shows its first cells, unless it was asked for."""
    if fit.method.centre is not None and pars is None:
        return _grid(precis(fit, 3, prob=options.prob))
    names = pars or fit.featured or [name for name in fit if name != "log_lik"]
    table = summary(fit, names, (), options.prob, options.digits, None)
    notes = []
    if pars is None:
        owners = table.index.str.split("[").str[0]
        cells = pd.Series(owners, table.index).groupby(owners, sort=False)
        long = cells.transform("size") > _LONGEST
        table = table[~long | (cells.cumcount() < _SHOWN_OF_LONG)]
        for name, size in cells.size().items():
            if size > _LONGEST:
                notes.append(f"{name} has {size:,} cells, of which {_SHOWN_OF_LONG} are shown.")
    return _grid(table, *notes)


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
        yield _grid(table)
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
