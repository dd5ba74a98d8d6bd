"""Plots of draws, fits and tables. Each returns its matplotlib figure."""

from instan.plots.chains import energyplot, traceplot, trankplot
from instan.plots.forest import forestplot, paretoplot, plot
from instan.plots.joint import jointplot, pairs, pathplot
from instan.plots.marginal import dens, halfeye, histplot, priorplot
from instan.plots.predictive import postcheck, ppcplot
from instan.plots.regression import bandplot, shade

__all__ = [
    "bandplot",
    "dens",
    "energyplot",
    "forestplot",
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
