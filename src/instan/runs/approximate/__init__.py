"""Stand-ins for a posterior, and the exact run that checks them."""
