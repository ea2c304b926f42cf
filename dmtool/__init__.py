"""Data mining on files too big for a notebook."""

__version__ = "0.3.0"
