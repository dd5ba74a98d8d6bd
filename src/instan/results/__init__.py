"""Draws, their labels and the method that made them, and what follows from those alone."""
