"""A saved index: a folder of earlier batches' texts, tables of their band keys, and a manifest that names those."""

from dmtool.jobs.lsh.index.folder import Index

__all__ = ["Index"]
