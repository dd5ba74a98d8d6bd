"""Names, types and the rules of each block. It completes the tree in place."""
