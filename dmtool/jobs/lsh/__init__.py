"""Near-duplicates by MinHash, banding and an exact Jaccard check."""
