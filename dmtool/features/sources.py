"""Sources of vectors, which turn a record's picture or text into numbers of a fixed length.

`lsh` compares a source's vectors by cosine, and `kmeans` and `svm` take them as features. A `PictureSource` works on
each batch as it is read. An `Embedding` waits for all the texts, so that it can embed equal ones once.
"""

from typing import Any


class VectorSource:
    """What makes the vectors. It is sent to the workers, so it holds only settings, and loads what it needs there.

    Attributes:
        role: What the summary and messages call the field that it reads.
        dimensions: The length of each vector.
    """

    role: str
    dimensions: int

    def saved(self) -> dict[str, Any]:
        """Return what a model's JSON must hold, so that later records become vectors just as these do."""
        raise NotImplementedError


def source_of_saved(saved: dict[str, Any] | None) -> VectorSource | None:
    """Rebuild a model's source from what `VectorSource.saved` returned, if the model has one."""
    if saved is None:
        return None
    # These modules are built on this one.
    from dmtool.features.embedding.source import SAVED_KIND, Embedding
    from dmtool.features.pictures import APPEARANCE

    if saved["kind"] == SAVED_KIND:
        return Embedding.of_saved(saved)
    if saved != APPEARANCE.saved():
        raise ValueError(f"its vectors come from {saved}, which this release does not know")
    return APPEARANCE
