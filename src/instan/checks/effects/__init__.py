"""What a model says of its outcome as its predictors change: predictions, contrasts and slopes."""

from instan.checks.effects.estimands import comparisons, predictions, slopes
from instan.checks.effects.rows import datagrid

__all__ = ["comparisons", "datagrid", "predictions", "slopes"]
