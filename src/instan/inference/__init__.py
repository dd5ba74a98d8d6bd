"""Algorithms that see a density, never a program."""

from instan.compiler.density import Density
from instan.inference.run import COLUMNS, Adaptation, InitializationError, Modes, Progress, Run
from instan.inference.sampling import extend, sample, working_bytes
from instan.inference.settings import Settings

__all__ = [
    "COLUMNS",
    "Adaptation",
    "Density",
    "InitializationError",
    "Modes",
    "Progress",
    "Run",
    "Settings",
    "extend",
    "sample",
    "working_bytes",
]
