"""What fits are called where the caller gives no names."""

import numpy as np
import pytest

from instan import coeftab, compare, ensemble, quap

DATA = {"y": [4.0, 5.0, 6.0]}


def centred_on(mean):
    return quap(f"y ~ dnorm(mu, 1), mu <- a, a ~ dnorm({mean}, 0.01)", DATA, seed=1)


def test_fits_go_by_the_callers_variables():
    best = m1 = centred_on(5)
    m2 = centred_on(0)
    assert list(compare(m2, m1).index) == ["m1", "m2"]
    assert list(compare([m2, best]).index) == ["best", "m2"]
    assert coeftab(m2, m1).loc["a"].round().to_dict() == {"m2": 0, "m1": 5}
    weights = compare(m2, m1)["weight"]
    np.testing.assert_allclose(ensemble(m1, m2, weights=weights)["link"], 5, atol=0.1)
    with pytest.raises(ValueError, match="none for best"):
        ensemble(best, m2, weights=weights)


def test_other_fits_go_by_their_places():
    m1 = centred_on(5)
    assert list(compare(centred_on(0), m1).index) == ["2nd fit", "1st fit"]
    assert list(coeftab([m1] * 12).columns[[2, 3, 11]]) == ["3rd fit", "4th fit", "12th fit"]
