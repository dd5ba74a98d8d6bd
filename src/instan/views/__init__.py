"""Draws as figures, reports and labelled arrays."""
