"""Distributions that have a vector or matrix among their arguments."""
