"""Labels that could be mistaken for positions, or for one another."""

import numpy as np
import pandas as pd
import pytest

from instan import DataError, InstanError
from instan.rethinking import FormulaModel, ulam

site = np.repeat([2, 3, 4], 5)
DATA = {"site": pd.Categorical(site), "y": 10.0 * site, "g": list("abd") * 5}
LINE = "y ~ dnorm(a[site], 0.1), a[site] ~ dnorm(0, 100)"


@pytest.fixture(scope="module")
def fit():
    return ulam(f"{LINE}, gq> gap <- a[4] - a[2]", DATA, seed=1)


def test_a_number_is_a_label_where_the_labels_are_numbers(fit):
    texts = ["a[2]", "a[ 3 ]", "a[3] - a[2]", "a[ 3] - a[1 + 1]", "sum(a[2:3])", "gap"]
    assert [round(fit[text].mean()) for text in texts] == [20, 30, 10, 10, 50, 20]
    with pytest.raises(KeyError, match="2, 3, 4"):
        fit["a[1]"]
    for text in ("a[2] - a[1]", "sum(a[1:2])", "(2 * a)[2]"):
        with pytest.raises(InstanError, match="label"):
            fit.evaluate(text)
    with pytest.raises(DataError, match="2, 3, 4"):
        FormulaModel(f"{LINE}, gq> gap <- a[2] - a[1]", DATA)
