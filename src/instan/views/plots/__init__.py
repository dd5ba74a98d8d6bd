"""Plots of draws, fits and tables. Each returns its matplotlib figure."""

from instan.views.plots.chains import acfplot, energyplot, traceplot, trankplot
from instan.views.plots.effects import effectplot
from instan.views.plots.forest import forestplot, paretoplot, plot
from instan.views.plots.groups import groupplot
from instan.views.plots.joint import jointplot, pairs, pathplot
from instan.views.plots.marginal import dens, halfeye, histplot, priorplot
from instan.views.plots.predictive import postcheck, ppcplot
from instan.views.plots.regression import bandplot, shade

__all__ = [
    "acfplot",
    "bandplot",
    "dens",
    "effectplot",
    "energyplot",
    "forestplot",
    "groupplot",
    "halfeye",
    "histplot",
    "jointplot",
    "pairs",
    "paretoplot",
    "pathplot",
    "plot",
    "postcheck",
    "ppcplot",
    "priorplot",
    "shade",
    "traceplot",
    "trankplot",
]
