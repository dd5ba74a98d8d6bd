"""Quantities worked out from draws: expressions, their summaries and probabilities."""
