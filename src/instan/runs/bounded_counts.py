"""The finding that a count's upper bound cuts off part of its posterior."""

from instan.compiler.library.declare import Distribution
from instan.compiler.program import Program
from instan.results.draws import Draws, spread
from instan.results.quantities.categories import averaged
from instan.results.verdict import Finding

_COUNTS = "poisson", "neg_binomial", "beta_neg_binomial", "yule_simon"
_POINTS, _TOO_MUCH = 200, 0.005  # of a cell's probability at its bound


def cut_counts(draws: Draws) -> list[Finding]:
    posterior, found = draws.posterior, []
    for name in _endless(posterior.model.program) if draws.discrete else ():
        points = draws.flat_points[spread(draws.num_draws, min(_POINTS, draws.num_draws))]
        if (share := averaged(posterior, name, points)[..., -1].max(initial=0)) > _TOO_MUCH:
            text = (
                f"{posterior.model.title(name)} has up to {share:.1%} of its probability at its"
                " upper bound, which so cuts off part of the posterior. Raise the bound or, if it"
                " is meant, truncate the prior with T[ ]."
            )
            found.append(Finding("bound", text, serious=True))
    return found


def _endless(program: Program) -> list[str]:
    """The discrete parameters that have a prior on all the counts."""
    names = set()
    for term in program.unsummed.roles.terms:
        for density in () if term.truncation else term.reads.densities:
            family = density.call.callee
            if isinstance(family, Distribution) and family.name.startswith(_COUNTS):
                names |= {x.name for x in density.variate.parameters}
    return [name for name in program.discrete if name in names]
