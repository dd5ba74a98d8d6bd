"""Fits on disk: saved, followed by a checkpoint, and read back."""
