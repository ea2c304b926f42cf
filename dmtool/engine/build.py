"""Tells one build of dmtool from another, even if both have the same version."""

import functools
import hashlib
import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

# Another release of one of these may decode a picture, embed a text or spell a number differently.
_LIBRARIES = (
    "numba",
    "numpy",
    "onnxruntime",
    "orjson",
    "pillow",
    "pillow-heif",
    "pyarrow",
    "simplejpeg",
    "tokenizers",
)


def source_digest() -> bytes:
    """Return a digest of the package's source. Reading it as text makes line endings irrelevant."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_text("utf-8").encode() for source in sources)).digest()


@functools.cache
def build_name() -> str:
    """Return a name for the source together with the Python and the libraries that shape its results."""
    return " ".join([source_digest().hex(), platform.python_version(), *map(_version_of, _LIBRARIES)])


def _version_of(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "none"
