"""Data and draws as people save them, to arrays and back."""
