"""k-means on sparse rows, which stay sparse. Their centres are dense."""
