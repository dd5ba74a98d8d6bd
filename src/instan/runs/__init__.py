"""What surrounds a run: its data, its memory, its start, its slices, and many runs at once."""
