"""Vectors from .npy and .npz. Plain float rows are used where they lie."""

from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.errors import InputError, require
from dmtool.formats.columns import Columns, Header, Selection
from dmtool.formats.layout import MAX_COLUMNS
from dmtool.formats.lines import Tally
from dmtool.formats.npy import Npy, extract, npz_shapes
from dmtool.formats.source import Source
from dmtool.formats.strings import Strings
from dmtool.formats.tables import Rows
from dmtool.formats.vectors.parts import PART_BYTES, Part, Plan, as_floats, checked_part
from dmtool.locations import is_url
from dmtool.storage import Array, Scratch


def plan_npy(source: Source, columns: Columns, scratch: Scratch) -> Plan:
    array = Npy.open(source.as_file(scratch), source.name)
    if array.is_fortran and is_url(array.stored.path):  # Its rows lie in no one range.
        array = Npy.open(replace(source, path=None).as_file(scratch), source.name)
    return _plan(source.name, array, None, columns, scratch)


def plan_npz(source: Source, columns: Columns, scratch: Scratch) -> Plan:
    """The one matrix holds the features, unless --columns names one. Labels may be an array of their own."""
    path, name = source.as_file(scratch), source.name
    shapes = npz_shapes(path, name)
    require(shapes, f"{name}: a zip archive or a workbook with no arrays in it; save the table as text")
    require(
        "indptr" not in shapes,
        f"{name}: a SciPy sparse matrix; save it as a dense array, or for svm in LIBSVM's format",
    )
    matrices = [array for array, shape in shapes.items() if len(shape) > 1] or list(shapes)
    if columns.features in shapes:
        matrices, columns = [columns.features], replace(columns, features=None)
    if len(matrices) != 1:
        raise InputError(f"{name}: name the array of vectors with --columns; there are: {', '.join(shapes)}")
    beside = [
        array for array, shape in shapes.items() if shape == shapes[matrices[0]][:1] and array != matrices[0]
    ]
    labels = None
    if columns.label in beside or (columns.is_labelled is not False and columns.label is None and beside):
        require(columns.label or len(beside) == 1, f"{name}: name the array of labels with --label-column")
        labels = extract(path, name, columns.label or beside[0], scratch)
        columns = replace(columns, label=None, is_labelled=False)
    return _plan(name, extract(path, name, matrices[0], scratch), labels, columns, scratch)


def spelled(values: Array) -> Strings:
    """A column as text: whole numbers without a point, and NaN as nothing."""
    distinct, codes = np.unique(values, return_inverse=True)
    items = [item.decode() if isinstance(item, bytes) else item for item in distinct.tolist()]
    if distinct.dtype.kind == "f":
        items = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in distinct]
    return Strings.of(map(str, items)).select(codes.reshape(-1))


def _plan(name: str, array: Npy, labels: Npy | None, columns: Columns, scratch: Scratch) -> Plan:
    dtype = array.stored.dtype
    require(
        dtype.kind in "biuf" and array.shape,
        f"{name}: expected rows of real numbers, not {dtype} of shape {array.shape}",
    )
    require(
        array.width <= MAX_COLUMNS, f"{name}: {array.width:,} columns are over the limit of {MAX_COLUMNS:,}"
    )
    selection = columns.select(Header(name, array.width))
    if labels:
        selection = replace(selection, label=array.width)
    step = max(PART_BYTES // (4 * array.width + 64), 1)
    tasks = [slice(start, start + step) for start in range(0, array.shape[0], step)]
    return Plan(selection, partial(_read, scratch, name, selection, array, labels), tasks)


def _read(
    scratch: Scratch, name: str, selection: Selection, array: Npy, labels: Npy | None, span: slice
) -> list[Part]:
    table = array.rows(span)
    is_whole = selection.features == list(range(array.width))
    values = as_floats(table if is_whole else table[:, selection.features])
    texts = [
        spelled(labels.rows(span) if labels and c == array.width else table[:, c]) for c in selection.texts
    ]
    rows = Rows(values, texts, np.arange(len(table)), Tally(name, span.start == 0, len(table), "row"))
    is_usable = np.may_share_memory(values, table) and is_whole and array.is_mappable
    return [
        checked_part(
            scratch, selection, rows, replace(array.stored[span], shape=values.shape) if is_usable else None
        )
    ]
