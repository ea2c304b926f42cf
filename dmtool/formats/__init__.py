"""Splits, readers and writers."""
