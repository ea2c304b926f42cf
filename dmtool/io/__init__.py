"""Bytes to batches of typed columns, and results to files: sources → splits → `scan`; records → output."""
