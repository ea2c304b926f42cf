"""k-means, for the jobs that need it. `fit.py` puts the parts together."""
