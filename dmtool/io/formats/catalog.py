"""The formats that several jobs share. A job's input is tried against one of these lists, in order."""

from dmtool.io.compression import format_suffix
from dmtool.io.formats.columnar import COLUMNAR_FORMATS, PARQUET
from dmtool.io.formats.fasttext import FASTTEXT
from dmtool.io.formats.jsonl import JSON_LINES
from dmtool.io.formats.labels import HEADED_LABEL_TABLE, LABEL_LINES, LABEL_TABLE
from dmtool.io.formats.libsvm import LIBSVM
from dmtool.io.formats.npy import NPY, NPZ
from dmtool.io.formats.prose import PROSE_LINES
from dmtool.io.formats.table import CSV
from dmtool.io.formats.tsv import TSV
from dmtool.io.formats.vecs import VECS_FORMATS
from dmtool.io.formats.wet import WET
from dmtool.io.formats.word_vectors import WORD_VECTORS
from dmtool.io.formats.writing import OutputFormat

BINARY_FORMATS = (NPY, NPZ, *VECS_FORMATS, *COLUMNAR_FORMATS, WET)
TABLE_FORMATS = (*COLUMNAR_FORMATS, JSON_LINES, CSV)
VECTOR_FORMATS = (*BINARY_FORMATS, JSON_LINES, LIBSVM, FASTTEXT, WORD_VECTORS, CSV)
# These are for a job that needs no labels, and so can do with texts alone.
VECTOR_AND_PROSE_FORMATS = (*BINARY_FORMATS, JSON_LINES, LIBSVM, FASTTEXT, WORD_VECTORS, PROSE_LINES, CSV)
LABEL_FORMATS = (*BINARY_FORMATS, JSON_LINES, LABEL_TABLE, LABEL_LINES)
LABEL_SET_FORMATS = (*BINARY_FORMATS, JSON_LINES, HEADED_LABEL_TABLE, LABEL_LINES)
OUTPUT_FORMATS: tuple[OutputFormat, ...] = (TSV, CSV, JSON_LINES, PARQUET)


def output_format(path: str) -> OutputFormat | None:
    """Return the format of records that an output's name asks for, such as CSV for `out.csv.gz`, or None."""
    suffix = format_suffix(path)
    return next((format for format in OUTPUT_FORMATS if suffix in format.suffixes), None)
