"""Constraints on a whole matrix."""

from collections.abc import Callable

from instan.compiler.ir.maths import LN2, exp, log, log1p
from instan.compiler.ir.subset import Array, empty, insist, sqrt, tabulate, total, zeros
from instan.compiler.library.constraints.vectors import Simplex, SumToZero, one_fewer
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.dense import cholesky, gram
from instan.compiler.library.containers.shapes import column_major, to_matrix
from instan.compiler.library.declare import constraint


def _triangle(n: int) -> int:
    """How many entries lie below the diagonal of a square matrix."""
    return max(n - 1, 0) * n // 2


def _by_rows(i: int, j: int, n: int) -> int:
    return _triangle(i) + j


def _by_columns(i: int, j: int, n: int) -> int:
    return j * n - _triangle(j + 1) + i - j - 1


def _from_partial_correlations(
    free: Array, n: int, place: Callable[..., int], power: Callable[[int, int], int]
) -> tuple[Array, float]:
    """The factor whose partial correlations are `tanh(free)`, and the sum of `power * log sech`.

    The length left in a row is a product of `sech`, which loses no digits as `1 - squares` does.
    """
    lower, log_jacobian = zeros((n, n)), 0.0
    for i in range(n):
        left = 1.0
        for j in range(i):
            y = free[place(i, j, n)]
            sign = 1.0 if y > 0.0 else -1.0
            small = exp(-sign * y)
            share = left / (1.0 + small * small)
            lower[i, j] = sign * (1.0 - small * small) * share
            left = 2.0 * small * share
            log_jacobian += power(i, j) * (LN2 - sign * y - log1p(small * small))
        lower[i, i] = left
    return lower, log_jacobian


def _to_partial_correlations(lower: Array, place: Callable[..., int]) -> Array:
    n = len(lower)
    free = empty(_triangle(n))
    for i in range(n):
        later = lower[i, i] ** 2
        for j in range(i - 1, -1, -1):
            entry = lower[i, j]
            sign = 1.0 if entry > 0.0 else -1.0
            whole = later + entry * entry
            free[place(i, j, n)] = sign * (log(sqrt(whole) + sign * entry) - 0.5 * log(later))
            later = whole
    return free


def _square_triangle(rows: int, cols: int) -> int:
    return _triangle(rows)


@constraint("cholesky_factor_corr")
class CorrelationFactor:
    free_size = staticmethod(_square_triangle)

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        return _from_partial_correlations(free, rows, _by_rows, lambda i, j: i - j + 1)

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return _to_partial_correlations(x, _by_rows)

    @staticmethod
    def check(x: Array) -> None:
        checks.cholesky_factor(x)
        for i in range(checks.side(x)):
            checks.unit_length(x[i], "has a row that ")


@constraint("corr_matrix")
class Correlation:
    free_size = staticmethod(_square_triangle)

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        lower, log_jacobian = _from_partial_correlations(
            free, rows, _by_columns, lambda i, j: rows - j
        )
        square = gram(lower)
        return tabulate((rows, rows), lambda i, j: 1.0 if i == j else square[i, j]), log_jacobian

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return _to_partial_correlations(cholesky(x), _by_columns)

    @staticmethod
    def check(x: Array) -> None:
        checks.unit_diagonal(x)
        cholesky(x, "")


def _row_start(i: int, cols: int) -> int:
    """How many entries the first `i` rows of a lower triangular matrix have."""
    return _triangle(min(i, cols) + 1) + max(i - cols, 0) * cols


@constraint("cholesky_factor_cov")
class CovarianceFactor:
    check = staticmethod(checks.cholesky_factor)

    @staticmethod
    def free_size(rows: int, cols: int) -> int:
        insist(rows >= cols, "a Cholesky factor of {} by {} is wider than it is tall", rows, cols)
        return _row_start(rows, cols)

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        lower, log_jacobian = zeros((rows, cols)), 0.0
        for i in range(rows):
            start = _row_start(i, cols)
            for j in range(min(i, cols)):
                lower[i, j] = free[start + j]
            if i < cols:
                lower[i, i] = exp(free[start + i])
                log_jacobian += free[start + i]
        return lower, log_jacobian

    @staticmethod
    def unconstrain(x: Array) -> Array:
        rows, cols = x.shape
        free = empty(CovarianceFactor.free_size(rows, cols))
        for i in range(rows):
            for j in range(min(i + 1, cols)):
                free[_row_start(i, cols) + j] = log(x[i, j]) if i == j else x[i, j]
        return free


@constraint("cov_matrix")
class Covariance:
    free_size = staticmethod(CovarianceFactor.free_size)

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        lower = CovarianceFactor.constrain(free, rows, rows)[0]
        log_jacobian = total(rows, lambda k: (rows - k + 1) * free[_triangle(k + 1) + k])
        return gram(lower), log_jacobian + rows * LN2

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return CovarianceFactor.unconstrain(cholesky(x))

    @staticmethod
    def check(x: Array) -> None:
        cholesky(x, "")


def _constrain_rows(kind: type[Simplex | SumToZero], free: Array) -> tuple[Array, float]:
    """Constrain each row to a vector that is one longer."""
    n = free.shape[1] + 1
    x, log_jacobian = empty((len(free), n)), 0.0
    for i in range(len(free)):
        row, term = kind.constrain(free[i], n)
        x[i] = row
        log_jacobian += term
    return x, log_jacobian


def _unconstrain_rows(kind: type[Simplex | SumToZero], x: Array) -> Array:
    free = empty((len(x), one_fewer(x.shape[1])))
    for i in range(len(x)):
        free[i] = kind.unconstrain(x[i])
    return free


@constraint("row_stochastic_matrix")
class RowStochastic:
    @staticmethod
    def free_size(rows: int, cols: int) -> int:
        return rows * one_fewer(cols)

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        return _constrain_rows(Simplex, to_matrix(free, rows, cols - 1))

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return column_major(_unconstrain_rows(Simplex, x))

    @staticmethod
    def check(x: Array) -> None:
        for i in range(len(x)):
            checks.simplex(x[i], "has a row that ")


@constraint("column_stochastic_matrix")
class ColumnStochastic:
    @staticmethod
    def free_size(rows: int, cols: int) -> int:
        return one_fewer(rows) * cols

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        columns, log_jacobian = _constrain_rows(Simplex, to_matrix(free, rows - 1, cols).T)
        return columns.T, log_jacobian

    @staticmethod
    def unconstrain(x: Array) -> Array:
        return column_major(_unconstrain_rows(Simplex, x.T).T)

    @staticmethod
    def check(x: Array) -> None:
        for j in range(x.shape[1]):
            checks.simplex(x[:, j], "has a column that ")


def _rolled(x: Array, down: int, across: int) -> Array:
    rows, cols = x.shape
    return tabulate(x.shape, lambda i, j: x[(i + down) % rows, (j + across) % cols]).copy()


@constraint("sum_to_zero_matrix")
class SumToZeroMatrix:
    """Contrasts along both axes; Stan then moves the first row and column to the end."""

    @staticmethod
    def free_size(rows: int, cols: int) -> int:
        return one_fewer(rows) * one_fewer(cols)

    @staticmethod
    def constrain(free: Array, rows: int, cols: int) -> tuple[Array, float]:
        columns = _constrain_rows(SumToZero, to_matrix(free, rows - 1, cols - 1).T)[0]
        return _rolled(_constrain_rows(SumToZero, columns.T)[0], 1, 1), 0.0

    @staticmethod
    def unconstrain(x: Array) -> Array:
        rows = _unconstrain_rows(SumToZero, _rolled(x, len(x) - 1, x.shape[1] - 1))
        return column_major(_unconstrain_rows(SumToZero, rows.T).T)

    @staticmethod
    def check(x: Array) -> None:
        for i in range(len(x)):
            checks.sums_to(x[i], 0.0, "has a row that ")
        for j in range(x.shape[1]):
            checks.sums_to(x[:, j], 0.0, "has a column that ")
