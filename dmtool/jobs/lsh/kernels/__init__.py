"""The compiled loops of the searches among sets of shingles."""
