"""The explorer: a page in the browser for diagnosing, estimating and refitting.

`explorer` holds what all its pages share, and `server` guards them. `page` joins the screens of
`diagnose`, `estimate`, `what_if` and `export`. `editing` and `refits` know nothing of the browser.
"""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

from instan.files.files import require
from instan.results.draws import Draws
from instan.views.plots.marginal import by_name

if TYPE_CHECKING:
    from instan.views.explorer.explorer import Explorer


def explore(
    fits: Any, *, port: int = 0, browser: bool | None = None, wait: bool | None = None
) -> Explorer:
    """Serve the explorer for a fit, or for several by name, to this machine alone.

    A notebook shows the result in its cell. Elsewhere a `browser` opens, and a script must `wait`
    for Ctrl-C. By default a free `port` is taken.
    """
    require("bokeh", "explore")
    from instan.views.explorer.explorer import Explorer

    named = {"fit": fits} if isinstance(fits, Draws) else by_name(fits)
    if not named:
        raise TypeError("explore takes a fit with draws, or a dict of such fits by name.")
    for name, fit in named.items():
        if not fit.values.size:
            raise ValueError(f"There are no draws to explore in {name}.")
    explorer, is_notebook = Explorer(named, port), "ipykernel" in sys.modules
    if not is_notebook:
        print(explorer, flush=True)
    if not is_notebook if browser is None else browser:
        explorer.open()
    if not (is_notebook or hasattr(sys, "ps1")) if wait is None else wait:
        print("Ctrl-C ends it.", flush=True)
        with explorer, contextlib.suppress(KeyboardInterrupt):
            explorer.wait()
    return explorer
