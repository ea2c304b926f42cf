"""What to read, and how."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from dmtool.errors import InputError, require

STDIN = "-"


@dataclass(frozen=True)
class Inputs:
    paths: tuple[str, ...]
    format: str | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False
    header: bool | None = None  # This and `decimal` are for text tables; None leaves it to the file.
    decimal: str | None = None

    def __post_init__(self) -> None:
        require(self.paths, "no input given")
        try:
            b"\0\0\0\0".decode(self.encoding)
        except (LookupError, UnicodeError):
            raise InputError(f"--encoding {self.encoding}: no such text encoding") from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


def files_under(folder: str) -> Iterator[str]:
    """In the order of their names, but for hidden ones and the content of dmtool's own folders of trends."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not re.fullmatch(r"\..*|dmtool-[0-9a-f]{12}", name))
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)
