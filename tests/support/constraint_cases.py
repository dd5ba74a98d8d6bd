"""Every constrained type, and every function that applies one."""

from support.against_stan import Group

# A declaration; then, where stanli refuses it, the free type and the function that it stands for.
TYPES = [
    ("real<lower=-1.5>",),
    ("vector<upper=2>[N]",),
    ("array[M] real<lower=-1, upper=3>",),
    ("real<lower=first, upper=first + 2>",),
    (
        "vector<lower=[negative_infinity(), 1, negative_infinity(), 2]', "
        "upper=[1, positive_infinity(), positive_infinity(), 5]'>[4]",
    ),
    ("real<lower=negative_infinity()>",),
    ("matrix<offset=first, multiplier=exp(first)>[N, M]",),
    ("ordered[N]",),
    ("positive_ordered[N]",),
    ("simplex[N]",),
    ("array[M] simplex[N]",),
    ("simplex[1]",),
    ("unit_vector[N]",),
    ("sum_to_zero_vector[N]",),
    ("sum_to_zero_matrix[N, M]",),
    ("cholesky_factor_corr[N]",),
    ("corr_matrix[N]",),
    ("cholesky_factor_cov[N]",),
    ("cholesky_factor_cov[N, M]",),
    ("array[2] cov_matrix[N]",),
    ("column_stochastic_matrix[N, M]", "matrix[N - 1, M]", "stochastic_column_jacobian"),
    ("row_stochastic_matrix[N, M]", "matrix[N, M - 1]", "stochastic_row_jacobian"),
]

# The stem of a function, a free value, the further arguments, and the type of the result.
FUNCTIONS = [
    ("lower_bound", "a", ", b", "real"),
    ("lower_bound", "vs", ", ws", "array[M] vector[N]"),
    ("upper_bound", "R", ", a", "matrix[N, M]"),
    ("lower_upper_bound", "v", ", a, a + pv", "vector[N]"),
    ("offset_multiplier", "v", ", w, p", "vector[N]"),
    ("ordered", "v", "", "vector[N]"),
    ("positive_ordered", "vs", "", "array[M] vector[N]"),
    ("unit_vector", "v / sqrt(dot_self(v))", "", "vector[N]"),
    ("simplex", "vs", "", "array[M] vector[N + 1]"),
    ("sum_to_zero", "v", "", "vector[N + 1]"),
    ("sum_to_zero", "R", "", "matrix[N + 1, M + 1]"),
    ("stochastic_column", "As", "", "array[2] matrix[N + 1, M]"),
    ("stochastic_row", "R", "", "matrix[N, M + 1]"),
    ("cholesky_factor_corr", "v[1:3]", ", 3", "matrix[3, 3]"),
    ("corr_matrix", "v[1:3]", ", 3", "matrix[3, 3]"),
    ("cov_matrix", "v[1:3]", ", 2", "matrix[2, 2]"),
    ("cholesky_factor_cov", "v[1:3]", ", 3, 1", "matrix[3, 1]"),
]

GROUPS = {
    "constraining": Group("\n".join(f"{f}_constrain({x}{more})" for f, x, more, _ in FUNCTIONS)),
    "unconstraining": Group(
        "\n".join(
            f"{f}_unconstrain({f}_constrain({x}{more}){more if 'co' not in f else ''}) ==> {x}"
            for f, x, more, _ in FUNCTIONS
        )
    ),
}
