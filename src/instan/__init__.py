"""Bayesian inference for Stan programs, in pure Python."""

import importlib
from typing import TYPE_CHECKING, Any

from instan.errors import DataError, InstanError, InstanWarning, ProgramError, SamplingError

if TYPE_CHECKING:
    from instan.algorithms.walk import metropolis
    from instan.draws import Draws
    from instan.fit import Fit
    from instan.model import Model, check
    from instan.posterior import Posterior

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "Draws",
    "Fit",
    "InstanError",
    "InstanWarning",
    "Model",
    "Posterior",
    "ProgramError",
    "SamplingError",
    "check",
    "metropolis",
]

# Each module loads when one of its names is first used, so `import instan` costs next to nothing.
_MODULES = {
    "Draws": "draws",
    "Fit": "fit",
    "Model": "model",
    "Posterior": "posterior",
    "check": "model",
    "metropolis": "algorithms.walk",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'instan' has no attribute {name!r}")
    return getattr(importlib.import_module(f"instan.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
