"""k-means on dense rows. `strategy.py` has the search, from which the other modules are reached.

Here a *row* is a vector as it is stored, and a *point* is that row in a `Projection`, where distances are quick.
"""
