"""Functions that take a user's function: equation solvers, quadrature and reductions."""
