"""A user's data, checked against a program and coded as its inputs, with their labels."""
