"""The `instan` command."""
