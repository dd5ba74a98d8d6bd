"""The functions that make a fit, other than a model's methods."""

from instan.api.fit import returning_fit
from instan.runs import metropolis as walks

metropolis = returning_fit(walks.metropolis)
metropolis.__module__ = __name__  # where pickle is to find it
