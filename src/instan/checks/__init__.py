"""Checking a fit against its data and its priors, and comparing fits."""

import importlib
from typing import Any

_MODULES = {
    "criteria": ("DIC", "LOO", "PSIS", "WAIC", "kfold", "lppd"),
    "comparison": ("coeftab", "compare"),
    "elicitation": ("prior",),
    "ensembles": ("ensemble",),
    "future": ("lfo",),
    "held_out": ("holdout",),
    "priors": ("prior_draws",),
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    """A printed fit checks its priors, and must not wait for pandas or SciPy to do so."""
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
