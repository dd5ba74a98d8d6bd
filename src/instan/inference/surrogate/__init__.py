"""Independent proposals for a costly density of few free coordinates, from a polynomial like it.

docs/sampler.md has the equations. `kernel` makes the transitions, and `fitting` the polynomial.
"""
