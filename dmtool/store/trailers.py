"""An .npy file with a trailer: any program can load its array, and dmtool also reads the header behind it.

The trailer is a second .npy array, which holds the JSON header as a string. `numpy.load` stops before it.
"""

import io
import json

import numpy as np

from dmtool.engine import Array
from dmtool.store.kinds import Contents, Kind


def npy_with_trailer(kind: Kind, array: Array, contents: Contents) -> bytes:
    """Return the bytes of an .npy file that holds `array`, and then `contents` as its trailer.

    The arrays of `contents` are spelled out as JSON, so they should be small.
    """
    spelled_arrays = {name: [part.dtype.str, part.tolist()] for name, part in contents.arrays.items()}
    header = kind.header({**contents.fields, "arrays": spelled_arrays})
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    np.save(file, np.array(json.dumps(header).encode()), allow_pickle=False)
    return file.getvalue()


def read_trailer(kind: Kind, trailer: str | None, source: str) -> Contents | None:
    """Return the contents of a trailer, or None if the file has no trailer of this kind.

    Args:
        kind: The kind that is expected.
        trailer: The trailer's text, which the reader of the file gives as `Schema.about`.
        source: What a message should call the file.
    """
    header = json.loads(trailer or "{}")
    if not kind.is_named_in(header):
        return None
    spelled_arrays = header.pop("arrays")
    arrays = {name: np.array(values, dtype) for name, (dtype, values) in spelled_arrays.items()}
    return kind.read(source, header, arrays)
