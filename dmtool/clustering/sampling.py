"""SHIM: use dmtool.features.sampling."""

from dmtool.features.sampling import uniform_rows

__all__ = ["uniform_rows"]  # SHIM
