"""A table as it comes, made into vectors: gaps filled and flagged, categories spread out, and text as tf-idf."""

from dmtool.encoding.encoding import Encoding
from dmtool.encoding.read import Encoded, columns_like, read_encoded

__all__ = ["Encoded", "Encoding", "columns_like", "read_encoded"]
