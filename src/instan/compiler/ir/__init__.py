"""The intermediate representation, and the reader that makes it from Python functions."""
