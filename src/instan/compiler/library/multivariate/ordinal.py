"""Ordered categories: the interval between cut points in which a noisy predictor falls."""

from instan.compiler.ir.maths import exp, log, log1p
from instan.compiler.ir.subset import Array, Random, tabulate, total
from instan.compiler.library import random as draw
from instan.compiler.library.declare import distribution
from instan.compiler.library.domains import finite, positive_count
from instan.compiler.library.multivariate.categories import check_category
from instan.compiler.library.multivariate.domains import cut_points
from instan.compiler.library.scalar.gaussian import log_Phi
from instan.compiler.library.scalar.logistic import log1m_exp, log_diff_exp

# Stands for the outer ends. Infinity would turn the zero derivatives there into NaN.
FAR = 1e100


def _edges(c: Array) -> Array:
    return tabulate(
        len(c) + 2, lambda k: -FAR if k == 0 else FAR if k > len(c) else c[k - 1]
    ).copy()


def _category(latent: float, c: Array) -> int:
    return 1 + total(len(c), lambda k: 1 if c[k] < latent else 0)


class _Ordinal:
    @staticmethod
    def check(y: int, c: Array) -> None:
        check_category(y, len(c) + 1)


@distribution("ordered_logistic", y=positive_count, eta=finite, c=cut_points)
class OrderedLogistic(_Ordinal):
    """The outcome is above k with probability inv_logit(eta - c[k])."""

    @staticmethod
    def lpdf(y: int, eta: float, c: Array) -> float:
        # The probability is inv_logit(above) * inv_logit(below) * (1 - exp(-width)).
        edges = _edges(c)
        widths = tabulate(len(c) + 1, lambda k: log1m_exp(edges[k] - edges[k + 1])).copy()
        above, below = eta - edges[y - 1], edges[y] - eta
        a, b = exp(-above if above > 0.0 else above), exp(-below if below > 0.0 else below)
        outside = (0.0 if above > 0.0 else above) + (0.0 if below > 0.0 else below)
        return widths[y - 1] + outside - log1p(a + b + a * b)

    @staticmethod
    def rng(random: Random, eta: float, c: Array) -> int:
        u = draw.uniform(random)
        return _category(eta + log(u) - log1p(-u), c)

    @staticmethod
    def categories(c: Array) -> int:
        return len(c) + 1


@distribution("ordered_probit", y=positive_count, eta=finite, c=cut_points)
class OrderedProbit(_Ordinal):
    """The outcome is above k with probability Phi(eta - c[k])."""

    @staticmethod
    def lpdf(y: int, eta: float, c: Array) -> float:
        edges = _edges(c)
        low, high = edges[y - 1] - eta, edges[y] - eta
        # Mirrored into the lower tail, where `log_Phi` keeps its digits.
        bottom, top = (-high, -low) if low + high > 0.0 else (low, high)
        return log_diff_exp(log_Phi(top), log_Phi(bottom))

    @staticmethod
    def rng(random: Random, eta: float, c: Array) -> int:
        return _category(eta + draw.normal(random), c)

    @staticmethod
    def categories(c: Array) -> int:
        return len(c) + 1
