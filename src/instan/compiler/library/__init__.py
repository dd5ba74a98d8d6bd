"""Stan's functions, distributions and constraints, written in the compiled Python subset."""

import functools
import importlib
import pkgutil

from instan.compiler.library.declare import CATALOGUE, Catalogue


@functools.cache
def catalogue() -> Catalogue:
    """Everything that the library declares."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return CATALOGUE
