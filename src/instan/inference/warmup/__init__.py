"""Choosing starts, coordinates, a metric and a step size."""
