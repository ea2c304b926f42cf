"""An input once it has been read: one stored matrix of features, with its rows' ids, labels and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dmtool.engine import Array, Stored, offsets_of
from dmtool.features.encoder import Encoder
from dmtool.features.kept import KeptColumns
from dmtool.features.matrices import AnyMatrix
from dmtool.features.raw_table import RawTable
from dmtool.features.roles import ColumnRoles
from dmtool.features.text.counting import StoredTexts
from dmtool.io import Reading, Strings, StringTable
from dmtool.io.scan import record_places


@dataclass(frozen=True)
class Dataset:
    """The good records of an input, as rows of features that are encoded but not yet scaled.

    Attributes:
        matrix: A row for each good record.
        largest: The largest magnitude in the matrix.
        dropped: The places, among all the input's records, of those that were skipped as bad.
        roles: Which of the first file's columns played which part.
        encoder: What made the features of a table. It is None for input that is vectors already.
        reading: How the input was read, for the summary.
        ids: Each row's id, if the input has them.
        labels: Each row's label, as `label_cells.py` describes it, if the input has them.
        weights: How much each row counts, if the rows are weighted.
        groups: A number for each row's group, if a column names them. `label_cells.numbers_of` reads them.
        times: Each row's time, if a column is named for that, in the same form.
        kept: The columns to copy to the output.
        are_features_named: Whether --columns named the features, so that leaving out the others is no news.
        notes: What the user should know of how the columns were read.
        texts: For each column of text, its batches. Columns that are embedded together count as one.
        table: A table's cells, until `encode_dataset` makes features of them. The matrix has only its numbers so long.
    """

    matrix: AnyMatrix
    largest: float
    dropped: Array
    roles: ColumnRoles | None = None
    encoder: Encoder | None = None
    reading: Reading | None = None
    ids: StringTable | None = None
    labels: StringTable | None = None
    weights: Stored | None = None
    groups: StringTable | None = None
    times: StringTable | None = None
    kept: KeptColumns = field(default_factory=KeptColumns)
    are_features_named: bool = False
    notes: Sequence[str] = ()
    texts: Sequence[Sequence[StoredTexts]] = ()
    table: RawTable | None = None

    @property
    def record_count(self) -> int:
        """The number of the input's records, bad ones included."""
        return len(self.matrix) + len(self.dropped)

    @property
    def is_text(self) -> bool:
        """Whether all the features come from text, as its words or as its embedding."""
        return bool(self.texts) and (self.encoder is None or self.encoder.has_only_words)

    @property
    def carried(self) -> KeptColumns:
        """What each row's record carries over from the input: the kept columns, or else its id."""
        if not self.kept.names and self.ids is not None:
            return KeptColumns(["id"], self.ids)
        return self.kept

    def texts_of(self, rows: Array) -> list[list[str]]:
        """Return, for each column of text, the texts of a few rows."""
        columns = []
        for batches in self.texts:
            batch_offsets = offsets_of([len(batch.rows) for batch in batches])
            numbers = batch_offsets.searchsorted(rows, "right") - 1
            texts = []
            for number, place in zip(numbers, rows - batch_offsets[numbers], strict=True):
                batch = batches[number]
                texts.append(batch.cells.load().raw(batch.rows[place]).decode(errors="replace"))
            columns.append(texts)
        return columns

    def row_names(self, rows: Array) -> Strings | Array:
        """Return the ids of these rows, or else their places from 0 among the input's records."""
        if self.ids is None:
            return record_places(rows, self.dropped)
        return self.ids.load()[rows]
