"""What the explorer's pages share: the fits, and the views that were sent to the report."""

from __future__ import annotations

import itertools
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from instan.files.files import PathLike
from instan.results.draws import Draws
from instan.views.explorer.refits import Worker
from instan.views.reports import report


class Exhibit(NamedTuple):
    title: str
    items: list[Any]  # as a report's section takes them


class Collected:
    def __init__(self, fits: dict[str, Draws]) -> None:
        self.fits, self.exhibits = dict(fits), list[Exhibit]()
        self.title = "Bayesian analysis"
        self.workers = weakref.WeakSet[Worker]()

    def keep(self, name: str, fit: Draws) -> str:
        """Add a fit under that name, or a like one that is free, and return which."""
        name = _unused(name, self.fits)
        self.fits[name] = fit
        return name

    def report(self, path: PathLike = "report.html", **options: Any) -> Path:
        """Write the views that were sent, and then every fit. The options are those of `report`."""
        sections = dict(options.pop("sections", None) or {})
        for title, items in self.exhibits:
            sections[_unused(title, sections | self.fits)] = items
        fits = self.fits if len(self.fits) > 1 else next(iter(self.fits.values()))
        return report(fits, path, sections=sections, **{"title": self.title, **options})


def _unused(name: str, taken: dict[str, Any]) -> str:
    names = itertools.chain([name], (f"{name} ({k})" for k in itertools.count(2)))
    return next(each for each in names if each not in taken)
