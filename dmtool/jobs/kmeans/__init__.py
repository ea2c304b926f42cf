"""The job `kmeans`: representative centres of many vectors. Start at `run.py`."""
