"""The book's distributions and simulations that NumPy and SciPy lack."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from instan.api.model import Model
from instan.formulas.ulam.columns import numbers
from instan.results.counts import count_of
from instan.rethinking.helpers import inv_logit
from instan.runs.seeds import choose_seed

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray

_LKJ = "data { int K; real eta; } generated quantities { matrix[K, K] R = lkj_corr_rng(K, eta); }"


def rlkjcorr(n: int, K: int, eta: float = 1, *, seed: int | None = None) -> Array:
    """Random correlation matrices, of shape (n, K, K); or for n = 1, the one matrix."""
    n, size = count_of("n", n), count_of("K", K)
    if not 0 < eta < np.inf:
        raise ValueError(f"eta must be positive, not {eta}.")
    fit = Model(code=_LKJ).sample({"K": size, "eta": eta}, chains=1, iter_sampling=n, seed=seed)
    return fit["R"] if n > 1 else fit["R"][0]


def pordlogit(x: Any, phi: Any, a: Any, log: bool = False) -> Array:
    """The probability of the categories up to `x`, given the linear model and the cut points `a`.

    Categories count from 1. Several `phi` give a row each, and `a` may have a row for each of them.
    """
    cumulative = _cumulative(phi, a)
    found = cumulative[..., _categories(x, cumulative)]
    return np.log(found) if log else found


def dordlogit(x: Any, phi: Any, a: Any, log: bool = False) -> Array:
    """The probability of each category in `x`. The rest is as for `pordlogit`."""
    shares = np.diff(_cumulative(phi, a), prepend=0)
    found = shares[..., _categories(x, shares)]
    return np.log(found) if log else found


def rordlogit(n: int, phi: Any, a: Any, *, seed: int | None = None) -> Array:
    """`n` random categories, for one `phi` or for one each."""
    n, cumulative = count_of("n", n), _cumulative(phi, a)
    if cumulative.shape[:-1] not in ((), (1,), (n,)):
        raise ValueError(f"phi must be one number or {n}, not {len(cumulative)}.")
    chance = np.random.default_rng(choose_seed(seed)).random((n, 1))
    return 1 + np.count_nonzero(cumulative <= chance, axis=1)


def _cumulative(phi: Any, a: Any) -> Array:
    """With every category along the last axis."""
    cuts = np.atleast_1d(numbers("a", a))
    if not (cuts[..., 1:] >= cuts[..., :-1]).all():
        raise ValueError("The cut points in a must be in rising order.")
    below = inv_logit(cuts - numbers("phi", phi)[..., None])
    return np.insert(below, below.shape[-1], 1, axis=-1)


def _categories(x: Any, table: Array) -> Array:
    count, given = table.shape[-1], numbers("x", x)
    if not np.isin(given, range(1, count + 1)).all():
        raise ValueError(f"With {count - 1} cut points, x must hold categories from 1 to {count}.")
    return given.astype(int) - 1


def sim_happiness(
    seed: int = 1977, N_years: int = 1000, max_age: int = 65, N_births: int = 20, aom: int = 18
) -> pd.DataFrame:
    """The population of chapter 6, in which age and happiness both lead to marriage.

    Each year has `N_births` people, whose happiness is spread evenly from -2 to 2 and never
    changes. From the age `aom`, they marry with a yearly chance of inv_logit(happiness - 4).
    """
    import pandas as pd

    oldest = min(count_of("N_years", N_years), count_of("max_age", max_age))
    births = count_of("N_births", N_births)
    age = np.repeat(np.arange(oldest, 0, -1), births)
    happiness = np.tile(np.linspace(-2, 2, births), oldest)
    waits = np.random.default_rng(choose_seed(seed)).geometric(inv_logit(happiness - 4))
    married = (waits <= age - aom + 1).astype(int)
    return pd.DataFrame({"age": age, "married": married, "happiness": happiness})
