"""bandit's hot loops."""
