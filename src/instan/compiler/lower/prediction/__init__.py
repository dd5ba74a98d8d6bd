"""Prediction from a program as it was fitted: `plan` says what to run, and `entry` lowers it."""
