"""Bayesian inference for Stan programs, in pure Python."""

import importlib
from typing import TYPE_CHECKING, Any

from instan.errors import (
    CheckError,
    DataError,
    InstanError,
    InstanWarning,
    ProgramError,
    SamplingError,
    TimeLimitError,
)
from instan.files.console import spell_what_cannot_print as _spell_what_cannot_print
from instan.files.release import __version__ as __version__

if TYPE_CHECKING:
    from instan.api.brm import brm as brm
    from instan.api.fit import Fit as Fit
    from instan.api.loading import load as load
    from instan.api.loading import metropolis as metropolis
    from instan.api.model import Model as Model
    from instan.api.model import check as check
    from instan.api.posterior import Posterior as Posterior
    from instan.files.tables import read_table as read_table
    from instan.results.draws import Draws as Draws

# Each module loads when one of its names is first used, so `import instan` costs next to nothing.
_NAMES = {
    "checks.calibration": "sbc",
    "checks": """DIC LOO PSIS WAIC coeftab compare ensemble holdout kfold lfo lppd prior
        prior_draws""",
    "checks.diagnostics": "ess_bulk ess_tail mcse_mean mcse_quantile psis rhat",
    "checks.elpd": "loo loo_compare waic",
    "checks.effects": "comparisons datagrid predictions slopes",
    "checks.explained": "bayes_R2",
    "checks.hypotheses": "hypothesis",
    "checks.marking": "make_key mark",
    "results.draws": "Draws",
    "api.brm": "brm default_prior fixef get_prior ranef",
    "api.fit": "Fit",
    "files.tables": "read_table",
    "api.magic": "load_ipython_extension",
    "api.model": "CmdStanModel Model check",
    "views.plots": """acfplot bandplot dashboard dens effectplot energyplot forestplot groupplot
        halfeye histplot jointplot pairs paretoplot pathplot plot postcheck ppcplot priorplot shade
        simplehist traceplot trankplot""",
    "views.explorer": "explore",
    "api.posterior": "Posterior",
    "views.reports": "Markdown report",
    "rethinking": """FormulaModel HPDI PI center coef coerce_index data extract_prior
        extract_samples inv_logit link logit map2stan normalize precis quap sim stancode
        standardize ulam unstandardize vcov""",
    "rethinking.simulations": "dordlogit pordlogit rlkjcorr rordlogit sim_happiness",
    "api.loading": "as_draws from_csv from_output_files load metropolis",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = [
    "CheckError",
    "DataError",
    "InstanError",
    "InstanWarning",
    "ProgramError",
    "SamplingError",
    "TimeLimitError",
]
__all__ += sorted(_MODULES)

_spell_what_cannot_print()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'instan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"instan.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
