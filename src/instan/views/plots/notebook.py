"""A figure on a cell's last line, which a notebook would show as its result and again as a plot."""

import functools
import sys

import matplotlib
from matplotlib.figure import Figure


def shown_once(figure: Figure) -> Figure:
    if "IPython" in sys.modules:
        vars(figure)["_ipython_display_"] = functools.partial(_close_shown, figure)
    return figure


def _close_shown(figure: Figure) -> None:
    """The inline back end shows, at the end of a cell, the figures that are still open."""
    from matplotlib import pyplot

    if "inline" in matplotlib.get_backend():
        pyplot.close(figure)
    raise NotImplementedError  # IPython's sign to display it as it would any figure
