"""The default format of results. As an input, a file with tabs is a text table like any other; see `table`."""

from dmtool.io.formats.writing import TextOutputFormat

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


class Tsv(TextOutputFormat):
    """Fields parted by tabs, with no header and no quotes. A backslash escapes tabs and line breaks."""

    name = "tsv"
    suffixes = (".tsv", ".txt")
    has_column_names = False
    field_separator = "\t"
    special_bytes = b"\\"

    def escape(self, text: str) -> str:
        return text.translate(_ESCAPES)


TSV = Tsv()
