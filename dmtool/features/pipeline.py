"""The fitted pipeline, which a model keeps so that later rows become features just as training's did."""

from dataclasses import dataclass

from dmtool.features.embedding.source import Embedding
from dmtool.features.encoder import Encoder
from dmtool.features.roles import ColumnRoles
from dmtool.features.scaler import Scaler
from dmtool.io.schema import TEXTS


@dataclass(frozen=True)
class Pipeline:
    """The steps from an input's columns to a model's features.

    Attributes:
        roles: Those of the training table's columns. None means that nothing is known of them.
        encoder: Makes numbers of a table's cells. None means that the input was vectors already.
        scaler: Transforms, shifts and scales those numbers.
    """

    roles: ColumnRoles | None
    encoder: Encoder | None
    scaler: Scaler

    @property
    def embedding(self) -> Embedding | None:
        """The embedding that makes the features from text, if one does."""
        source = self.roles.source if self.roles else None
        return source if isinstance(source, Embedding) else None

    @property
    def has_source(self) -> bool:
        """Whether the features are made from pictures or by an embedding, which is slow."""
        return self.roles is not None and self.roles.source is not None

    @property
    def needs_table(self) -> bool:
        """Whether some features come from categories, text or gaps, so that bare vectors cannot stand in."""
        return self.encoder is not None and not self.encoder.is_plain

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the encoded features, before any transforms, if the training table had a header."""
        if self.roles is None or not self.roles.names:
            return None
        if self.encoder is None:
            return list(self.roles.names)
        return self.encoder.feature_names(self.roles.names)

    @property
    def column_names(self) -> list[str] | None:
        """Like `feature_names`, but a table without a header has `column 1` and so on. Bare vectors have none."""
        # Sparse rows have no feature columns, and a list column holds each row's whole vector under one name.
        if self.roles is None or not self.roles.has_column_per_feature:
            return None
        names = self.roles.shown_names
        return self.encoder.feature_names(names) if self.encoder else names

    @property
    def text_heading(self) -> str:
        """The name of the first column of text, by which the header of a later table is recognised."""
        if self.roles and self.roles.header and self.embedding:
            return self.roles.header[self.roles.features[0]]
        if self.roles and self.roles.names and self.encoder and TEXTS in self.encoder.kinds:
            return self.roles.names[self.encoder.kinds.index(TEXTS)]
        return ""
