"""From a typed Stan tree to IR."""
