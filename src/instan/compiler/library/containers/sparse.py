"""Matrices in compressed sparse rows: the values, their columns, and where each row starts."""

from instan.compiler.ir.subset import Array, empty, insist, tabulate, total, zeros
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.reductions import sum_of
from instan.compiler.library.declare import function


@function("matrix -> tuple(vector, int[], int[])")
def csr_extract(a: Array) -> tuple[Array, Array, Array]:
    count = sum_of(a, lambda value: 1 if value != 0.0 else 0)
    values, columns, starts = empty(count), empty(count, int), empty(len(a) + 1, int)
    filled = 0
    for i in range(len(a)):
        starts[i] = filled + 1
        for j in range(a.shape[1]):
            if a[i, j] != 0.0:
                values[filled], columns[filled] = a[i, j], j + 1
                filled += 1
    starts[len(a)] = filled + 1
    return values, columns, starts


function("matrix -> vector", name="csr_extract_w")(lambda a: csr_extract(a)[0])
function("matrix -> int[]", name="csr_extract_v")(lambda a: csr_extract(a)[1])
function("matrix -> int[]", name="csr_extract_u")(lambda a: csr_extract(a)[2])


def _check(rows: int, cols: int, values: Array, columns: Array, starts: Array) -> None:
    checks.valid_size(min(rows, cols))
    checks.same_size(len(values), len(columns), "the numbers of values and of column indices")
    checks.same_size(len(starts) - 1, rows, "the rows and the row starts less one")
    first, last, end = starts[0], starts[rows], len(values) + 1
    message = "the row starts go from {} to {}, but must go from 1 to {}"
    insist(first == 1 and last == end, message, first, last, end)
    for i in range(rows):
        insist(starts[i] <= starts[i + 1], "row {} starts after the next one", i + 1)
    for k in range(len(columns)):
        inside = columns[k] >= 1 and columns[k] <= cols
        insist(inside, "a column index is {}, but must be from 1 to {}", columns[k], cols)


@function("int, int, vector, int[], int[] -> matrix")
def csr_to_dense_matrix(
    rows: int, cols: int, values: Array, columns: Array, starts: Array
) -> Array:
    _check(rows, cols, values, columns, starts)
    a = zeros((rows, cols))
    for i in range(rows):
        for k in range(starts[i] - 1, starts[i + 1] - 1):
            a[i, columns[k] - 1] = values[k]
    return a


@function("int, int, vector, int[], int[], vector -> vector")
def csr_matrix_times_vector(
    rows: int, cols: int, values: Array, columns: Array, starts: Array, b: Array
) -> Array:
    _check(rows, cols, values, columns, starts)
    checks.same_size(cols, len(b), "the columns of the matrix and the size of the vector")
    x = b.copy()

    def entry(i: int) -> float:
        first = starts[i] - 1
        count = starts[i + 1] - starts[i]
        return total(count, lambda k: values[first + k] * x[columns[first + k] - 1])

    return tabulate(rows, entry).copy()
