"""The algorithms other than NUTS as users call them, and what they return."""
