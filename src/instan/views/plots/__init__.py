"""Plots of draws, fits and tables. Each returns its matplotlib figure."""

from instan.views.plots import (
    chains,
    effects,
    forest,
    groups,
    joint,
    marginal,
    overview,
    predictive,
    regression,
)
from instan.views.plots.options import with_options

acfplot = with_options(chains.acfplot)
bandplot = with_options(regression.bandplot)
dashboard = with_options(overview.dashboard)
dens = with_options(marginal.dens)
effectplot = with_options(effects.effectplot)
energyplot = with_options(chains.energyplot)
forestplot = with_options(forest.forestplot)
groupplot = with_options(groups.groupplot)
halfeye = with_options(marginal.halfeye)
histplot = with_options(marginal.histplot)
jointplot = with_options(joint.jointplot)
pairs = with_options(joint.pairs)
paretoplot = with_options(forest.paretoplot)
pathplot = with_options(joint.pathplot)
plot = with_options(forest.plot)
postcheck = with_options(predictive.postcheck)
ppcplot = with_options(predictive.ppcplot)
priorplot = with_options(marginal.priorplot)
shade = with_options(regression.shade)
simplehist = with_options(marginal.simplehist)
traceplot = with_options(chains.traceplot)
trankplot = with_options(chains.trankplot)
