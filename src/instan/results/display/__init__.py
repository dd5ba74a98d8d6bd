"""Tables that hold full precision and print rounded."""
