"""Searching for modes, weighing them, and moving between those that matter."""
