"""The values that vector and matrix arguments of distributions may take."""

from dataclasses import replace

from instan.compiler.library.containers import checks
from instan.compiler.library.declare import Domain
from instan.compiler.library.domains import positive_finite

_EITHER = "vector|row_vector"

one_positive = replace(positive_finite, many=False)

vectors = Domain(_EITHER, "free of NaN", checks.not_nan)
finite_vectors = Domain(_EITHER, "finite", checks.finite)
positive_vectors = Domain(_EITHER, "positive and finite", checks.positive_finite, lower=0.0)
simplexes = Domain(_EITHER, "a simplex", checks.simplex, lower=0.0, upper=1.0)
cut_points = Domain("vector", "finite and increasing", checks.finite_ordered)

finite_vector = Domain("vector", "finite", checks.finite, many=False)
positive_vector = Domain("vector", "positive", checks.positive_finite, many=False, lower=0.0)
simplex = Domain("vector", "a simplex", checks.simplex, many=False, lower=0.0, upper=1.0)
counts = Domain("int[]", "zero or more", checks.nonnegative, many=False, lower=0)

finite_matrix = Domain("matrix", "finite", checks.finite, many=False)
# Factoring it is the check, so the family does that.
covariance = Domain("matrix", "symmetric and positive definite", many=False)
correlation = Domain("matrix", "a correlation matrix", checks.unit_diagonal, many=False)
factor = Domain("matrix", "a Cholesky factor", checks.square_factor, many=False)
