"""Everything that dmtool saves in order to read it again: models, tables and folders.

Each stored file names its `Kind` and format version, and appears whole or not at all.
"""

from dmtool.store.folders import FolderLayout, FolderUpdate, ManifestFolder
from dmtool.store.kinds import Contents, Kind
from dmtool.store.locks import in_turn
from dmtool.store.models import SavedModel, is_model_file, open_model
from dmtool.store.output_folder import UNNAMED_SHARD, OutputFolder, is_folder_name, open_output_folder
from dmtool.store.tables import require_table_kind, write_stored_table
from dmtool.store.trailers import npy_with_trailer, read_trailer

__all__ = [
    "UNNAMED_SHARD",
    "Contents",
    "FolderLayout",
    "FolderUpdate",
    "Kind",
    "ManifestFolder",
    "OutputFolder",
    "SavedModel",
    "in_turn",
    "is_folder_name",
    "is_model_file",
    "npy_with_trailer",
    "open_model",
    "open_output_folder",
    "read_trailer",
    "require_table_kind",
    "write_stored_table",
]
