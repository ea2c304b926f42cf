"""lsh's hot loops."""
