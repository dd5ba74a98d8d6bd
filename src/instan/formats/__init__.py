"""Data in, draws out."""
