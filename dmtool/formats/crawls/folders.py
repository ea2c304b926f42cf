"""Sorts a crawl's inputs into image files and archives."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dmtool.formats.compression import format_suffix
from dmtool.formats.inputs import files_under
from dmtool.locations import is_url

_IMAGE_NAME = re.compile(
    r".*\.(jpe?g|jpe|jfif|a?png|gif|webp|bmp|ico|avif|svg|tiff?|heic)", re.IGNORECASE | re.DOTALL
)
_IMAGE_START = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP|....ftypavif", re.DOTALL)


def find_inputs(paths: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Each image's path and the name to show for it; and the archives."""
    images, archives = [], []
    for path, base in zip(paths, _bases(paths), strict=True):
        for file in files_under(path) if os.path.isdir(path) else [path]:
            if not is_url(file) and _is_image(file):
                images.append((os.path.abspath(file), Path(os.path.relpath(file, base)).as_posix()))
            elif file == path or format_suffix(file) in (".warc", ".arc", ".wacz"):
                archives.append(file)
    return images, archives


def _bases(paths: Sequence[str]) -> list[str]:
    """Names start at the input's own, so that the page shows no home folder; or higher, if two inputs share theirs."""
    whole = list(map(os.path.abspath, paths))
    if len(set(map(os.path.basename, whole))) < len(set(whole)):
        return [os.path.commonpath(whole)] * len(whole)
    return list(map(os.path.dirname, whole))


def _is_image(path: str) -> bool:
    """A download may be named `a.jpg?w=300`, or have no suffix at all."""
    if _IMAGE_NAME.fullmatch(path) or not os.path.isfile(path) or path.startswith("/dev/"):
        return bool(_IMAGE_NAME.fullmatch(path))
    with suppress(OSError), open(path, "rb") as file:
        return bool(_IMAGE_START.match(file.read(12)))
    return False
