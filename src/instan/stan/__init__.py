"""The Stan language: text to a typed tree, and every message about a program."""
