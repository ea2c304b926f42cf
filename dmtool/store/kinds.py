"""How a stored file says what it is, and how a file of an earlier release is brought up to date.

Every stored file has a header, which is a JSON object. It opens with the keys "kind" and "format_version", and
goes on with the fields of whatever is stored.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dmtool.engine import Array
from dmtool.errors import require


@dataclass
class Contents:
    """What a stored file holds, apart from its kind.

    Attributes:
        fields: Values that JSON can hold, in the order in which they are written.
        arrays: Plain NumPy arrays by name, in the order in which they are written.
        written_version: The format version of the file that this was read from, before any migration.
            It is None for contents that have not been read from a file.
    """

    fields: dict[str, Any]
    arrays: dict[str, Array] = field(default_factory=dict)
    written_version: int | None = None

    def add_arrays(self, **arrays: Array | None) -> None:
        """Add arrays in the order given, and leave out those that are None."""
        for name, array in arrays.items():
            if array is not None:
                self.arrays[name] = array


Migration = Callable[[Contents], None]


@dataclass(frozen=True)
class Kind:
    """One kind of stored file, such as an SVM model or the manifest of an index.

    Attributes:
        name: The value of "kind" in the header.
        version: The format version that this release writes. It reads every version from 1 up to this one.
        migrations: For a version n, the function that changes contents of version n, in place, into those of
            version n + 1. A version whose contents need no change has no entry.
    """

    name: str
    version: int
    migrations: Mapping[int, Migration] = field(default_factory=dict)

    def header(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return the header of a file of this kind that has these fields."""
        return {"kind": self.name, "format_version": self.version, **fields}

    def is_named_in(self, header: object) -> bool:
        """Return whether some parsed JSON, which may be anything, is a header of this kind."""
        return isinstance(header, dict) and header.get("kind") == self.name

    def read(self, source: str, header: Mapping[str, Any], arrays: Mapping[str, Array] = {}) -> Contents:
        """Check the version of a file of this kind, and return its contents as the current version has them.

        Args:
            source: What a message should call the file.
            header: The file's header.
            arrays: The file's arrays, if it has any.

        Raises:
            InputError: If a later release of dmtool wrote the file.
        """
        fields = dict(header)
        del fields["kind"]
        written_version = fields.pop("format_version")
        require(
            written_version in range(1, self.version + 1),
            f"{source} has format version {written_version}, and this dmtool reads up to {self.version}; "
            "upgrade dmtool",
        )
        contents = Contents(fields, dict(arrays), written_version)
        for version in range(written_version, self.version):
            if version in self.migrations:
                self.migrations[version](contents)
        return contents
