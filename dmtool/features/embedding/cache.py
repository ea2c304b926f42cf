"""`--embed-cache`: a folder that keeps texts with their vectors, for later runs and for other programs.

Each embedding has a folder of Parquet files in it. A file appears whole and never changes, so runs need no lock, and
one that is killed keeps what it had saved.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dmtool.engine import Array
from dmtool.errors import named_in_errors, require
from dmtool.features.embedding.source import Embedding
from dmtool.io import Strings
from dmtool.io.folders import CACHE_MARK
from dmtool.io.output import require_local
from dmtool.io.sources import blaming_input
from dmtool.store import Kind
from dmtool.store.staging import StagingFolder

KIND = Kind("embeddings", 1)
# Folders and files are named by this many hexadecimal digits of a hash.
NAME_DIGITS = 16


class VectorCache:
    """The saved vectors of one embedding. A text is known by its key, which is a 64-bit hash."""

    def __init__(self, path: str, embedding: Embedding) -> None:
        require_local(path)
        self._embedding = embedding
        self._folder = Path(path, embedding.fingerprint[:NAME_DIGITS])
        with blaming_input(f"--embed-cache {path}"):
            self._folder.mkdir(parents=True, exist_ok=True)
            if not (mark := self._folder / CACHE_MARK).exists():
                mark.touch()

    def find(self, keys: Array) -> Iterator[tuple[Array, Array]]:
        """Yield, for each file, the places among the distinct keys of those that it adds, and their vectors."""
        by_key = keys.argsort()
        sorted_keys = keys[by_key]
        is_found = np.zeros(len(keys), bool)
        for path in sorted(self._folder.glob("*.parquet")):
            with (
                blaming_input(f"{path}, a file of --embed-cache that may be deleted"),
                pq.ParquetFile(path, page_checksum_verification=True) as file,
            ):
                header = json.loads((file.schema_arrow.metadata or {}).get(b"dmtool", "{}"))
                require(KIND.is_named_in(header), f"{path}: not a dmtool table of {KIND.name}")
                KIND.read(str(path), header)
                saved_keys = file.read(["key"], use_threads=False)["key"].to_numpy()
                places = by_key[sorted_keys.searchsorted(saved_keys).clip(max=len(keys) - 1)]
                rows = np.flatnonzero((keys[places] == saved_keys) & ~is_found[places])
                if not len(rows):
                    continue
                column = file.read(["embedding"], use_threads=False)["embedding"].combine_chunks()
                vectors = column.flatten().to_numpy().reshape(-1, self._embedding.dimensions)
            is_found[places[rows]] = True
            yield places[rows], vectors[rows]

    def add(self, keys: Array, texts: Strings, vectors: Array) -> None:
        """Save some texts with their keys and vectors, as one new file."""
        columns = {
            "key": keys,
            "text": pa.array(texts.tolist(), pa.large_string()),
            "embedding": pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1]),
        }
        header = KIND.header({"embedding": self._embedding.saved()})
        table = pa.table(columns, metadata={"dmtool": json.dumps(header)})
        name = f"{hashlib.sha256(keys.tobytes()).hexdigest()[:NAME_DIGITS]}.parquet"
        with named_in_errors(str(self._folder)):
            staging = StagingFolder(self._folder)
            try:
                pq.write_table(table, staging.path / name, use_dictionary=False, write_page_checksum=True)
                staging.move_file(name, self._folder / name)
            finally:
                staging.discard()
