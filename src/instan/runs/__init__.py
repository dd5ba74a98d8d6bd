"""What surrounds a run: its options, seed, data, memory, start and slices, and many at once."""
