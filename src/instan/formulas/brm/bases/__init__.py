"""Bases for curves and surfaces: columns in, matrices out.

Each is fitted to columns once, and then evaluated on those or on new ones.
"""
