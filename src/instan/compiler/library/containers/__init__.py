"""Stan's functions of arrays, vectors and matrices."""
