"""Near-duplicates among vectors, by an inverted file. `search.py` puts the parts together."""
