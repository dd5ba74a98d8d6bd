"""Constraints on a whole vector."""

from math import inf

from instan.compiler.ir.maths import exp, log
from instan.compiler.ir.subset import Array, empty, insist, require, sqrt, tabulate
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.reductions import cumulative_sum, dot_self, normalise, sum_
from instan.compiler.library.declare import constraint


def one_fewer(n: int) -> int:
    """How many free values there are in `n` that have a fixed sum."""
    insist(n >= 1, "the size is {}, but must be at least 1 for this type", n)
    return n - 1


def _same_size(n: int) -> int:
    return n


@constraint("ordered")
class Ordered:
    free_size = staticmethod(_same_size)
    check = staticmethod(checks.ordered)

    @staticmethod
    def constrain(free: Array, n: int) -> tuple[Array, float]:
        steps = tabulate(n, lambda k: exp(float(free[k])) if k > 0 else free[k]).copy()
        return cumulative_sum(steps), sum_(free[min(n, 1) :])

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return tabulate(len(x), lambda k: log(x[k] - x[k - 1]) if k > 0 else x[k])


@constraint("positive_ordered")
class PositiveOrdered:
    free_size = staticmethod(_same_size)

    @staticmethod
    def constrain(free: Array, n: int) -> tuple[Array, float]:
        return cumulative_sum(tabulate(n, lambda k: exp(float(free[k]))).copy()), sum_(free)

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return tabulate(len(x), lambda k: log(float(x[k] - x[k - 1] if k > 0 else x[k])))

    @staticmethod
    def check(x: Array) -> None:
        checks.nonnegative(x)
        checks.ordered(x)


def _contrast_scales(count: int) -> Array:
    return tabulate(count, lambda k: 1.0 / sqrt((k + 1.0) * (k + 2.0))).copy()


@constraint("sum_to_zero_vector")
class SumToZero:
    """The free values are Helmert contrasts, an orthonormal basis of such vectors."""

    free_size = staticmethod(one_fewer)

    @staticmethod
    def constrain(free: Array, n: int) -> tuple[Array, float]:
        scales, x, later = _contrast_scales(one_fewer(n)), empty(n), 0.0
        for k in range(n - 1, 0, -1):
            share = scales[k - 1] * free[k - 1]
            x[k] = later - k * share
            later += share
        x[0] = later
        return x, 0.0

    @staticmethod
    def unconstrain(x: Array) -> Array:
        scales, sums = _contrast_scales(one_fewer(len(x))), cumulative_sum(x)
        return tabulate(len(scales), lambda k: scales[k] * (sums[k] - (k + 1) * x[k + 1]))

    @staticmethod
    def check(x: Array) -> None:
        checks.sums_to(x, 0.0)


@constraint("simplex")
class Simplex:
    """The softmax of a vector that sums to zero."""

    free_size = staticmethod(one_fewer)
    check = staticmethod(checks.simplex)

    @staticmethod
    def constrain(free: Array, n: int) -> tuple[Array, float]:
        x, log_mass = normalise(SumToZero.constrain(free, n)[0])
        return x.copy(), 0.5 * log(float(n)) - n * log_mass

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return SumToZero.unconstrain(tabulate(len(x), lambda k: log(float(x[k]))).copy())


@constraint("unit_vector")
class UnitVector:
    """The direction of a standard normal vector."""

    free_size = staticmethod(_same_size)
    check = staticmethod(checks.unit_length)

    @staticmethod
    def constrain(free: Array, n: int) -> tuple[Array, float]:
        squares = dot_self(free)
        valid = squares > 0.0 and squares < inf
        require(valid, "a unit vector has no direction when its free squares sum to {}", squares)
        length = sqrt(squares)
        return tabulate(n, lambda k: free[k] / length), -0.5 * squares

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return x
