"""The methods that make draws, each with its own checks, and the files that keep them."""
