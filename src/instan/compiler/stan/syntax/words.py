"""Stan's keywords."""

# Each type's base, and how many sizes may be written after it.
TYPES = {
    "int": ("int", (0,)),
    "real": ("real", (0,)),
    "vector": ("vector", (1,)),
    "row_vector": ("row_vector", (1,)),
    "matrix": ("matrix", (2,)),
    "simplex": ("vector", (1,)),
    "unit_vector": ("vector", (1,)),
    "sum_to_zero_vector": ("vector", (1,)),
    "ordered": ("vector", (1,)),
    "positive_ordered": ("vector", (1,)),
    "corr_matrix": ("matrix", (1,)),
    "cov_matrix": ("matrix", (1,)),
    "cholesky_factor_corr": ("matrix", (1,)),
    "cholesky_factor_cov": ("matrix", (1, 2)),
    "sum_to_zero_matrix": ("matrix", (2,)),
    "row_stochastic_matrix": ("matrix", (2,)),
    "column_stochastic_matrix": ("matrix", (2,)),
}
# Under these constraints, a flat density has a finite integral.
COMPACT = {
    *("lower_upper", "simplex", "unit_vector", "corr_matrix", "cholesky_factor_corr"),
    *("row_stochastic_matrix", "column_stochastic_matrix"),
}
COMPLEX_TYPES = {"complex", "complex_vector", "complex_row_vector", "complex_matrix"}
TYPE_WORDS = {*TYPES, *COMPLEX_TYPES, "array", "tuple"}

# Keywords that older programs may use as names.
RECENT = {
    *("array", "tuple", "lower", "upper", "offset", "multiplier", "jacobian", "fatal_error"),
    *("profile", "sum_to_zero_vector", "sum_to_zero_matrix", "row_stochastic_matrix"),
    *("column_stochastic_matrix", *COMPLEX_TYPES),
}
RESERVED = {
    *TYPES,
    *("functions", "data", "transformed", "parameters", "model", "generated", "quantities"),
    *("if", "else", "for", "in", "while", "break", "continue", "return", "void", "target"),
    *("print", "reject", "repeat", "until", "then", "true", "false", "var", "struct", "typedef"),
    *("export", "auto", "extern", "static"),
} - RECENT

# What other languages call Stan's types and operators.
FOREIGN_TYPES = {
    **dict.fromkeys(("float", "double", "numeric"), "real"),
    **dict.fromkeys(("integer", "long", "bool", "boolean", "logical"), "int"),
}
FOREIGN_WORDS = {"and": "&&", "or": "||"}
