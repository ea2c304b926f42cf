"""numba functions over plain arrays: no I/O, no objects."""
