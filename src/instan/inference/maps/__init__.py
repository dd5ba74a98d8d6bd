"""The learned coordinates. A `_map` file is compiled, and a `_fitting` file fits it."""
