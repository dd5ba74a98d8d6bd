"""Text to an untyped tree, going on after each fault."""
