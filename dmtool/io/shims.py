"""# SHIM: this whole module. It keeps `Expected`, and formats given by name, working until the jobs have moved."""

import importlib
from typing import Any

from dmtool.io.formats.base import ArrayChoice, Format, InputSpec


def _module(name: str) -> Any:
    return importlib.import_module(f"dmtool.{name}")


class Expected(InputSpec):
    def __new__(
        cls, records: str, options: Any, names: Any = (), is_table: bool = False, columns: Any = None
    ) -> Any:
        catalog = _module("io.formats.catalog")
        if records == "documents":
            return _module("jobs.lsh.formats").corpus_spec(options, names[0], is_table)
        if records == "events":
            return InputSpec(options, _module("jobs.bandit.logs.formats").LOG_FORMATS, names, "", is_table)
        if records == "parquet":
            formats = (*catalog.COLUMNAR_FORMATS, _module("io.formats.lines").LINES)
            return InputSpec(options, formats, needs_column_types=False)
        if records == "labels":
            return InputSpec(options, catalog.LABEL_FORMATS, needs_column_types=False)
        if records == "rows":
            return InputSpec(options, catalog.TABLE_FORMATS)
        if columns is None:
            return InputSpec(options, catalog.VECTOR_FORMATS, names)
        arrays = ArrayChoice(columns.features, columns.label, columns.is_labelled is not False)
        return InputSpec(options, catalog.VECTOR_FORMATS, names, columns.prose, arrays=arrays)


class Images(Format):
    name = "images"


class Tar(Format):
    name = "tar"


class Warc(Format):
    name = "warc"


def format_named(name: str) -> Any:
    if name in ("text", "shingles", "folder"):
        lsh = _module("jobs.lsh.formats")
        return {**lsh.SAVED_FORMATS, "folder": lsh.DOCUMENT_FOLDER}[name]
    catalog = _module("io.formats.catalog")
    others = (catalog.CSV, _module("io.formats.lines").LINES, Images(), Tar(), Warc())
    return next(format for format in (*others, *catalog.VECTOR_FORMATS) if format.name == name)
