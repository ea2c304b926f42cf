"""The bandit job's hot loops, compiled by numba."""
