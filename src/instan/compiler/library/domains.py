"""The values that scalar arguments of distributions may take. NaN passes no test."""

from math import inf

from instan.compiler.library.declare import Domain

real = Domain("real", "a number, not NaN", lambda x: x == x)
finite = Domain("real", "finite", lambda x: abs(x) < inf)
positive = Domain("real", "positive", lambda x: x > 0.0, lower=0.0)
positive_finite = Domain("real", "positive and finite", lambda x: x > 0.0 and x < inf, lower=0.0)
nonnegative = Domain("real", "zero or more", lambda x: x >= 0.0, lower=0.0)
nonnegative_finite = Domain(
    "real", "finite and zero or more", lambda x: x >= 0.0 and x < inf, lower=0.0
)
probability = Domain(
    "real", "between 0 and 1", lambda x: x >= 0.0 and x <= 1.0, lower=0.0, upper=1.0
)
proportion = Domain(
    "real", "strictly between 0 and 1", lambda x: x > 0.0 and x < 1.0, lower=0.0, upper=1.0
)

integer = Domain("int")
count = Domain("int", "zero or more", lambda n: n >= 0, lower=0)
positive_count = Domain("int", "one or more", lambda n: n >= 1, lower=1)
binary = Domain("int", "0 or 1", lambda n: n >= 0 and n <= 1, lower=0, upper=1)
