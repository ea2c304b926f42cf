"""SHIM: import these from dmtool.store."""

from dmtool.store import UNNAMED_SHARD, OutputFolder, is_folder_name  # SHIM

__all__ = ["UNNAMED_SHARD", "OutputFolder", "is_folder_name"]
