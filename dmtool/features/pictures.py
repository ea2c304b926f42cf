"""Pictures as a source of vectors. Pillow is slow to import, so it loads only once a picture is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch
from dmtool.errors import InputError, require
from dmtool.features.sources import VectorSource
from dmtool.io import Batch, Schema
from dmtool.io.fields import Field
from dmtool.io.schema import PICTURES
from dmtool.pictures import vectors

# The names under which a picture's sizes are given: its width times its height, and the length of its file.
PIXELS = "pixels"
BYTES = "bytes"

# A picture of more pixels is a bad record, and is not decoded. The limit is above any camera's, and bounds the memory.
MAX_PIXELS = 250_000_000
# So many pictures are described at once, which keeps their planes in the processor's cache.
PICTURES_AT_ONCE = 64

_CAUSES = {
    "undecodable": "the picture is damaged, or in a format that cannot be decoded",
    "svg": "an SVG has no pixels to compare",
    "too_many_pixels": f"the picture is over the limit of {MAX_PIXELS:,} pixels",
}


class PictureVectors(NamedTuple):
    """What a source makes of one batch. Each array has a row for every record, even a rejected one.

    Attributes:
        vectors: Shape (records, dimensions), in float32.
        is_missing: Whether the record has no picture. Its vector is then all zeros.
        sizes: Ways to measure each picture, by their names, such as `pixels`.
    """

    vectors: Array
    is_missing: Array
    sizes: Mapping[str, Array]


class PictureSource(VectorSource):
    """Decodes each picture to a small square, from which a subclass makes the vector."""

    role = "picture"  # This is what messages and summaries call the column.

    def describe(self, squares: Array) -> Array:
        """Return the vectors of some squares, which are bytes of shape (pictures, side, side, 3)."""
        raise NotImplementedError

    def vectors(self, scratch: Scratch, batch: Batch, field: Field) -> PictureVectors:
        """Return a vector for each of a batch's records, and reject the records that cannot have one."""
        from dmtool.pictures.decoding import Unusable, decode_square, lacks_heic_decoder

        squares = np.zeros((len(batch), vectors.SIDE, vectors.SIDE, 3), np.uint8)
        pixel_counts = np.zeros(len(batch))
        file_sizes = np.zeros(len(batch))
        for row, data in picture_files(batch, field):
            # Skipping such pictures as bad would drop most of a phone's photographs.
            require(
                not lacks_heic_decoder(data),
                f"{batch.schema.source} has HEIC pictures, which need an extra: pip install 'dmtool[heic]'",
            )
            try:
                squares[row], pixel_counts[row] = decode_square(
                    data, vectors.SIDE, MAX_PIXELS, scratch.memory_lock
                )
            except Unusable as unusable:
                batch.reject(np.array([row]), _CAUSES[unusable.reason])
            file_sizes[row] = len(data)

        described = np.zeros((len(batch), self.dimensions), np.float32)
        decoded = np.flatnonzero(pixel_counts)
        for start in range(0, len(decoded), PICTURES_AT_ONCE):
            rows = decoded[start : start + PICTURES_AT_ONCE]
            described[rows] = self.describe(squares[rows])
        is_missing = pixel_counts == 0
        return PictureVectors(described, is_missing, {PIXELS: pixel_counts, BYTES: file_sizes})


@dataclass(frozen=True)
class Fingerprint(PictureSource):
    """Vectors whose cosine tells a copy from another picture. Only `lsh` uses them, so they need no `saved` form."""

    dimensions = vectors.FINGERPRINT_DIMENSIONS

    def describe(self, squares: Array) -> Array:
        return vectors.fingerprints(squares)


@dataclass(frozen=True)
class Appearance(PictureSource):
    """Vectors that are near each other for pictures of like shapes and colours, for a model to learn from."""

    dimensions = vectors.APPEARANCE_DIMENSIONS

    def describe(self, squares: Array) -> Array:
        return vectors.appearances(squares)

    def saved(self) -> dict[str, Any]:
        return {"kind": "pictures", "version": vectors.APPEARANCE_VERSION}


FINGERPRINT = Fingerprint()
APPEARANCE = Appearance()


def picture_field(schema: Schema, name: str | None, flag: str) -> Field | None:
    """Return the field of a table's pictures: the one that the user names, or else its only column of pictures.

    Image files and tars have just one, whatever it is called elsewhere.
    """
    if name and not schema.format.holds_pictures:
        fields = Field.find_all(schema, name, flag)
        require(len(fields) == 1, f"{flag}: expected one field")
        return fields[0]
    columns = [column for column, kind in enumerate(schema.types) if kind == PICTURES]
    names = [(schema.names or ())[column] for column in columns]
    require(len(columns) < 2, f"{schema.source} has pictures in {' and '.join(names)}; {flag} names one")
    return Field(names[0], columns[0]) if columns else None


def picture_files(batch: Batch, field: Field) -> Iterator[tuple[int, bytes]]:
    """Yield the place of each record that has a picture, and the bytes of that picture's file."""
    column = field.column_in(batch)
    files = column.binaries() if len(column) else []
    if files is None:
        raise InputError(
            f"{batch.schema.source}: {field.name!r} does not hold the bytes of image files; "
            "for pictures that lie in a folder, give the folder"
        )
    for row, data in zip(column.rows.tolist(), files, strict=True):
        if data is not None:
            yield row, data
