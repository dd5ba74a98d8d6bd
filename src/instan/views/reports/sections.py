"""What a report says of one fit: the model, what matters most, and then the checks."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from instan.compiler.lower.roles import LIKELIHOOD, UNCLEAR
from instan.errors import InstanError
from instan.files.layout import Variable
from instan.inference.settings import THREADS
from instan.results.display.digits import Digits
from instan.results.draws import Draws, as_list
from instan.results.outline import Outline, outline, telling_columns
from instan.results.quantities.precis import precis
from instan.results.quantities.regression import prior_table
from instan.results.quantities.summaries import summary
from instan.results.source import Source, dialect_of
from instan.runs.chains import Chains
from instan.views import plots
from instan.views.reports import blocks as b
from instan.views.reports.notation import statements

Blocks = Iterator[b.Block]

_LONGEST, _SHOWN_OF_LONG = 20, 8  # cells of one variable in a table
_MOST_EFFECTS = 12  # of one variable in a table; more are left to the picture
_MOST_PANELS = 9  # of a plot that was not asked for by name
# Each plot of a fit: its part of the report, how it is drawn, and its caption.
_PLOTS: dict[str, tuple[str, Callable[..., Any], str]] = {
    "hist": ("Estimates", plots.histplot, "Posterior draws."),
    "forest": ("Estimates", plots.forestplot, "Posterior means and intervals."),
    "groups": ("Estimates", plots.groupplot, "The varying effects."),
    "prior": ("Estimates", plots.priorplot, "Priors and posteriors."),
    "ppc": (
        "Predictive checks",
        plots.ppcplot,
        "The data, and data replicated from the posterior.",
    ),
    "pareto": ("Predictive checks", plots.paretoplot, "How much each observation sways the fit."),
    "trace": ("Convergence", plots.traceplot, "The chains, draw by draw."),
    "rank": ("Convergence", plots.trankplot, "Histograms of each chain's ranks among all draws."),
    "pairs": ("Convergence", plots.pairs, "Pairs of quantities, with densities and correlations."),
    "energy": ("Convergence", plots.energyplot, "The energy, and its change in one transition."),
}
_USUAL = ("hist", "groups", "ppc", "trace")


@dataclass
class Options:
    pars: list[str]
    prob: float
    digits: Digits
    plots: Mapping[str, bool]  # whether each was asked for by name
    details: bool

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


def chosen_plots(plots: Sequence[str] | str | bool) -> dict[str, bool]:
    if isinstance(plots, bool):
        return dict.fromkeys(_USUAL if plots else (), False)
    if plots == "all":
        return dict.fromkeys(_PLOTS, False)
    names = as_list(plots)
    if unknown := [name for name in names if name not in _PLOTS]:
        raise ValueError(f"There is no plot {unknown[0]}. They are {', '.join(_PLOTS)}.")
    return dict.fromkeys(names, True)


def of_model(model: Source) -> Blocks:
    if model.formulas and dialect_of(model) == "brm":
        yield b.Code(model.formulas.heading.rstrip(), "text")
        priors = prior_table(model).query("source != '(vectorized)'").replace("", np.nan)
        yield b.Grid.of(priors.dropna(axis=1, how="all").fillna("").set_index("prior"))
        return
    if found := statements(model):
        yield b.Notation(found)
    # A program's own text has its #include lines, and with them the names of folders.
    formula = model.formulas and model.formulas.text
    code = textwrap.dedent(formula or model.program.written.code).strip("\r\n").rstrip()
    yield b.Code(code.replace("\r\n", "\n"), "r" if formula else "stan")


def of_fit(fit: Draws, options: Options, level: int) -> Blocks:
    """`level` is that of its headings."""
    parts: dict[str, list[b.Block]] = {
        "Model": list(of_model(fit.source)) if fit.source else [],
        "Estimates": [],
        "Predictive checks": [],
        "Convergence": [b.Paragraph(_settings(fit, options.details))],
    }
    # A reader must meet a bad verdict before the numbers.
    parts["Convergence" if fit.verdict.trusted else "Estimates"].append(b.Verdict.of(fit.verdict))
    if fit.values.size:
        parts["Estimates"].append(_estimates(fit, options))
        for name, picture in _pictures(fit, options):
            parts[_PLOTS[name][0]].append(picture)
    for title, blocks in parts.items():
        yield from [b.Heading(title, level), *blocks] if blocks else ()


def _pictures(fit: Draws, options: Options) -> Iterator[tuple[str, b.Block]]:
    wanted, statistics = dict(options.plots), fit.method.statistics
    if wanted and statistics.get("divergent__", np.zeros(0)).any():
        wanted.setdefault("pairs", False)
    for name, asked in wanted.items():
        _, draw, caption = _PLOTS[name]
        if name in ("trace", "rank") and not asked and "lp__" not in statistics:
            continue  # independent draws form no chain
        try:
            figure = draw(fit, **_arguments(fit, name, asked, options))
            yield name, b.Picture.of(figure, caption)
        except (InstanError, ValueError) as error:
            # A reader would take a missing check of the likelihood for one that was passed.
            if asked or (name == "ppc" and _observes(fit)):
                yield name, b.Paragraph(f"There is no {name} plot. {error}")


def _arguments(fit: Draws, plot: str, asked: bool, options: Options) -> dict[str, Any]:
    pars, found = options.pars_of(fit), _outline(fit)
    given: dict[str, Any] = {} if plot in ("ppc", "pareto", "energy") else {"pars": pars}
    if plot in ("forest", "groups", "hist", "ppc"):
        given["prob"] = options.prob
    if plot == "groups" and not asked:
        long = [x for x in fit.layout.variables if x.name in (pars or ()) and x.size > _MOST_PANELS]
        if not (names := [x.name for x in (long if pars else _pictured(found))]):
            raise ValueError("There is nothing to fold.")
        given["pars"] = names
    # The traces of a failed run are those that show why.
    leads = plot in ("hist", "forest") or (plot == "trace" and fit.verdict.trusted)
    if leads and not pars and found.population:
        given["pars"] = _labels(fit, found.population)
    if plot == "trace" and not asked:
        given["max_rows"] = _MOST_PANELS // 3
    return given


def _pictured(found: Outline) -> list[Variable]:
    return [*found.varying, *(x for x in found.population if x.size > _LONGEST)]


def _observes(fit: Draws) -> bool:
    roles = fit.source and fit.source.program.roles
    return bool(roles and roles.of(LIKELIHOOD) + roles.of(UNCLEAR))


def _settings(fit: Draws, details: bool) -> str:
    """What `print` says above its table, and the options that were not left to the sampler."""
    parts = fit.method.heading(fit).split("\n")
    if isinstance(fit.method, Chains):
        settings = fit.method.settings
        usual = type(settings)()
        given = [
            f"{name}={value if np.ndim(value) == 0 else '(an array)'}"
            for name, value in vars(settings).items()
            if name not in ("chains", *THREADS, "seed", "iter_sampling", "save_warmup")
            and not np.array_equal(value, getattr(usual, name))
        ]
        warmup = f"Each began with {fit.method.adaptation.iterations:,} iterations of warm-up"
        parts.append(details and fit.method.details() or warmup)
        parts.append(f"Options: {', '.join(given)}" if given else "Default options")
    if "divergent__" in fit.method.statistics:
        count = int(np.count_nonzero(fit.method.statistics["divergent__"]))
        parts.append(f"{count or 'No'} divergent transition{'s' * (count != 1)}")
    return " ".join(f"{part[:1].upper()}{part[1:].rstrip('.')}." for part in parts)


def _outline(fit: Draws) -> Outline:
    """A regression has said which variables lead, and has no others for a reader."""
    found, stored = outline(fit), {each.name: each for each in fit.layout.variables}
    if fit.featured:
        varying = [each for each in found.varying if each.name not in fit.featured]
        return Outline([stored[name] for name in fit.featured], varying, [], [])
    return found._replace(derived=[each for each in found.derived if each.name != "log_lik"])


def _labels(fit: Draws, variables: Sequence[Variable]) -> list[str]:
    """A variable's name if all its cells are worth showing, and else those that are."""
    names: list[str] = []
    for each in variables:
        columns = telling_columns(fit, each)
        is_whole = len(columns) == each.size or len(columns) > _LONGEST
        names += [each.name] if is_whole else map(fit.layout.label, columns)
    return names


def _estimates(fit: Draws, options: Options) -> b.Grid:
    if pars := options.pars_of(fit):
        return b.Grid.of(summary(fit, pars, (), options.prob, options.digits, None))
    if fit.method.centre is not None:
        return b.Grid.of(precis(fit, 3, prob=options.prob))
    found, notes, names = _outline(fit), list[str](), list[str]()
    is_pictured = "groups" in options.plots and bool(found.population)
    for each in found.shown:
        columns = telling_columns(fit, each)
        if is_pictured and each in found.varying and each.size > _MOST_EFFECTS:
            notes.append(f"{each.name} is in the picture of varying effects.")
        elif len(columns) > _LONGEST and each.name not in fit.featured:
            names += map(fit.layout.label, columns[:_SHOWN_OF_LONG])
            notes.append(
                f"{each.name} has {each.size:,} cells, of which {_SHOWN_OF_LONG} are shown."
            )
        else:
            names += _labels(fit, [each])
    table = summary(fit, names or list(fit), (), options.prob, options.digits, None)
    return b.Grid.of(table, *[" ".join(notes)] * bool(notes))
