"""The training set as the solvers see it: shuffled, scaled and mapped, in blocks."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch, Stored, StoredObject
from dmtool.io.vectors import AnyMatrix
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.scaling import Scaling
from dmtool.kernels.jit import read_only

CHUNK_VALUES = 1 << 22


@dataclass(frozen=True)
class Features:
    scaling: Scaling
    map: Nystroem | Fourier | None = None

    @property
    def width(self) -> int:
        return self.map.width if self.map else self.scaling.width

    @property
    def is_sparse(self) -> bool:
        return self.map is None and self.scaling.used is not None

    def of(self, rows: Any) -> Any:
        scaled = self.scaling.apply(rows)
        return self.map.apply(scaled) if self.map else scaled

    def chunk_rows(self, matrix: AnyMatrix) -> int:
        """As many rows as make a handy amount, going in or coming out."""
        is_sparse = self.scaling.used is not None
        going_in = (
            matrix.dimensions if isinstance(matrix, Matrix) else len(matrix.values) // max(len(matrix), 1)
        )
        widths = [
            going_in * max(len(self.scaling.transforms), 1),
            0 if is_sparse else self.scaling.width,
            self.map.width if self.map else 0,
            32,
        ]
        return max(CHUNK_VALUES // max(widths), 16)


@dataclass(frozen=True)
class Chunk:
    first: int  # Its place in the shuffled order.
    rows: Stored
    labels: Stored
    source: StoredObject[tuple[AnyMatrix, Features]]
    cached: StoredObject[Any] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def features(self) -> Any:
        if self.cached:
            return self.cached.load()
        matrix, features = self.source.load()
        return features.of(matrix.take(self.rows.load()))


@dataclass(frozen=True)
class Design:
    chunks: list[Chunk]
    width: int
    class_sizes: Array
    landmarks: int  # The first rows are the landmarks, if the features are plain kernel values; else 0.
    is_mapped: bool

    @classmethod
    def of(
        cls,
        scratch: Scratch,
        matrix: AnyMatrix,
        labels: Array,
        order: Array,
        features: Features,
        class_sizes: Array,
    ) -> "Design":
        """For some rows. The `class_sizes` are those of all that training has."""
        stored_order, stored_labels = scratch.store(order, labels[order])
        source, step = scratch.store_object((matrix, features)), features.chunk_rows(matrix)
        spans = [slice(first, first + step) for first in range(0, len(order), step)]
        chunks = [Chunk(span.start, stored_order[span], stored_labels[span], source) for span in spans]
        has_landmarks = isinstance(features.map, Nystroem) and features.map.whitening is None
        return cls(
            chunks, features.width, class_sizes, features.width * has_landmarks, features.map is not None
        )

    def cached(self, engine: Engine) -> "Design":
        """Features wait in the scratch folder if there is room. Else every pass makes them anew, to the same result."""
        if self.is_mapped and 8 * self.rows * self.width >= shutil.disk_usage(engine.scratch.folder).free:
            return self
        return replace(
            self, chunks=list(engine.map(partial(_cached, engine.scratch), self.chunks, "Making features"))
        )

    def joined(self, more: "Design") -> "Design":
        return replace(
            self,
            chunks=self.chunks + [replace(chunk, first=self.rows + chunk.first) for chunk in more.chunks],
        )

    @property
    def rows(self) -> int:
        return sum(map(len, self.chunks))

    @property
    def scorers(self) -> int:
        return len(self.class_sizes) if len(self.class_sizes) > 2 else 1

    def blocks(self, most: int) -> list[list[Chunk]]:
        count = min(most, len(self.chunks))
        count -= count % 2 if count > 1 else 0
        return [
            self.chunks[len(self.chunks) * i // count : len(self.chunks) * (i + 1) // count]
            for i in range(count)
        ]

    def first_rows(self, count: int) -> Iterator[tuple[int, Any]]:
        return (
            (chunk.first, chunk.features()[: count - chunk.first])
            for chunk in self.chunks
            if chunk.first < count
        )

    def discard(self, engine: Engine) -> None:
        """Freeing gigabytes of page cache is work, so workers do it."""
        engine.run(StoredObject.discard, [chunk.cached for chunk in self.chunks if chunk.cached])


def as_rows(table: Any) -> tuple[Array, Array | None, Array]:
    """Values, indices and offsets, as the kernels take them."""
    if isinstance(table, np.ndarray):
        return read_only(table.reshape(-1)), None, np.arange(len(table) + 1) * table.shape[1]
    return (
        read_only(table.data),
        read_only(table.indices.astype(np.int32, copy=False)),
        table.indptr.astype(np.int64),
    )


def _cached(scratch: Scratch, chunk: Chunk) -> Chunk:
    return replace(chunk, cached=scratch.store_object(chunk.features()))
