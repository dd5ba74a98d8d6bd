"""Modes, and Gaussians that stand in for a posterior."""
