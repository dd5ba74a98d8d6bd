"""A program's other blocks, run on another fit's draws of its discrete parameters too."""

from collections.abc import Mapping

import numpy as np

from instan.checks.predictor import predictor_of
from instan.compiler.lower.prediction.plan import Question
from instan.files.layout import span_of
from instan.results.problem import Problem

Array = np.ndarray


def rows_given(posterior: Problem, parameters: Mapping[str, Array], count: int, seed: int) -> Array:
    """Every variable at each draw. The usual outputs would draw the discrete ones afresh."""
    variables = posterior.layout.variables
    wanted = dict.fromkeys(x.name.split(".")[0] for x in variables if x.name not in parameters)
    found = dict(parameters)
    if wanted:
        question = Question(tuple(wanted), "value")
        found |= predictor_of(posterior).predict(question, found, count, seed)
    rows = np.empty((count, posterior.layout.width))
    for each in variables:
        rows[:, span_of(each)] = found[each.name].reshape(count, each.size)
    return rows
