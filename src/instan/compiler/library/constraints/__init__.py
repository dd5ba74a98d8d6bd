"""Stan's constrained types: their maps from free values, the inverses, and their checks."""
