"""How a table of estimates is rounded."""

import numpy as np
import pandas as pd

from instan.results.display.estimates import Estimates, summarised


def test_a_heavy_tail_does_not_round_the_median_and_interval_away():
    draws = np.r_[np.linspace(0.01, 0.09, 2000), 1e6][:, None]
    table = Estimates.beside(
        pd.DataFrame({"term": ["a"]}), summarised(draws, 0.95), 0.95, draws, []
    )
    assert str(table).splitlines()[1].split()[-4:] == ["0.050", "22355", "0.012", "0.088"]
