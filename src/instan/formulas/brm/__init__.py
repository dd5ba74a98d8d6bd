"""Regression formulas, as brms users write them."""
