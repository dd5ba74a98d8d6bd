"""Bayesian inference for Stan programs, in pure Python."""
