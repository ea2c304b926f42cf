"""What to read, and how."""

import codecs
from dataclasses import dataclass

from dmtool.errors import InputError, require

STDIN = "-"


@dataclass(frozen=True)
class Inputs:
    paths: tuple[str, ...]
    format: str | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False

    def __post_init__(self) -> None:
        require(self.paths, "no input given")
        require(self.paths.count(STDIN) <= 1, "standard input can be read only once")
        try:
            b"\0\0\0\0".decode(self.encoding)
        except (LookupError, UnicodeError):
            raise InputError(f"--encoding {self.encoding}: no such text encoding") from None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
