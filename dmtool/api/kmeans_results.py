"""What the functions of `kmeans` return: a clustering, a score or an explanation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dmtool.api.doubts import warn_of_doubts
from dmtool.api.frames import library_of
from dmtool.api.inputs import Path
from dmtool.engine import Array, Stored
from dmtool.errors import InputError
from dmtool.io import Records, Table
from dmtool.io.formats.writing import OutputFormat
from dmtool.jobs.kmeans.explain import Profile
from dmtool.jobs.kmeans.labels import NO_CLUSTER
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.output import assignment_records, profiles_table, representatives_table
from dmtool.jobs.kmeans.result import Clusters, Trial
from dmtool.outcome import Outcome

if TYPE_CHECKING:
    from dmtool.report import Page

# The `repr` of an explanation has a line for this many clusters.
_SHOWN_CLUSTERS = 20


class Clustering:
    """Centres, and the cluster of each row.

    If the call was given a session, what is known of each row stays in that session's scratch folder until it is first
    used, which must be before the session ends. Otherwise `labels` and `squared_distances` are in memory already.

    Attributes:
        centres: A k × d array, in the input's own units. `model.names` has a table's features.
        cost: The weighted mean of each row's squared or cosine distance to its nearest centre, after any scaling.
        model: The centres with their columns, scaling and metric. It can be saved, for `assign` to open.
        trials: The cost and the silhouette of each k, if there were several.
        notes: Whatever else the user should know.
        outcome: The run's summary.
    """

    def __init__(self, clusters: Clusters, outcome: Outcome, rows: Any) -> None:
        self.cost: float = clusters.summary().cost
        self.model: Model = clusters.model
        self.trials: Sequence[Trial] = clusters.trials
        self.notes: Sequence[str] = outcome.notes
        self.outcome = outcome
        self._in_scratch: Clusters | None = clusters
        # `to_frame` gives the table the kind and the index of the caller's frame, so that the two can be joined.
        self.frame_library = library_of(rows)
        self.frame_index = rows.index if hasattr(rows, "iloc") else None

    def __repr__(self) -> str:
        return f"Clustering({self.outcome.sentence!r})"

    @property
    def centres(self) -> Array:
        return self.model.centres

    def __getstate__(self) -> dict[str, Any]:
        """Give a pickle the rows' results themselves, since it may outlive the session's scratch folder."""
        loaded = {"labels": self.labels, "squared_distances": self.squared_distances}
        return vars(self) | loaded | {"_in_scratch": None}

    @cached_property
    def labels(self) -> Array:
        """Each record's cluster, from 0. It is -1 for a record that was skipped, or that has no direction."""
        return self._for_every_record(self.stored_clusters.solution.labels, if_skipped=NO_CLUSTER)

    @cached_property
    def squared_distances(self) -> Array:
        """Each record's squared distance to its centre, after any scaling, or NaN if it was skipped.

        Under cosine, this is twice the cosine distance, and it is 2 for a row that has no direction.
        """
        return self._for_every_record(self.stored_clusters.solution.distances, if_skipped=np.nan)

    def table(self) -> Table:
        """Return each record's `cluster` and `squared_distance`."""
        return {"cluster": self.labels, "squared_distance": self.squared_distances}

    def save(self, path: Path) -> None:
        """Write the model, for `load` or the command line to open."""
        self.model.save(path)

    def records(self) -> Records:
        """Return each row's cluster, distance, and id or kept columns, to be written. This needs the session."""
        return assignment_records(self.stored_clusters)

    def representatives(self, format: OutputFormat) -> Table:
        """Return each cluster's size and most central row, to be written in this format. This needs the session."""
        return representatives_table(self.stored_clusters, format)

    @property
    def stored_clusters(self) -> Clusters:
        """The run's result as it lies in scratch, for the other functions of the API. This needs the session."""
        if self._in_scratch is None or not self._in_scratch.engine.is_open:
            raise InputError("this needs the rows, which are kept only while the caller's `session` is open")
        return self._in_scratch

    def _for_every_record(self, of_good_rows: Stored, if_skipped: float) -> Array:
        """Load a value for each good row, and insert `if_skipped` in the place of each bad record."""
        skipped = self.stored_clusters.dataset.dropped
        good_rows_before = skipped - np.arange(len(skipped))
        return np.insert(of_good_rows.load(), good_rows_before, if_skipped)

    def _leave_scratch(self) -> None:
        """Load the rows' results into memory, and let go of all that ends with the session."""
        for cached_name in ("labels", "squared_distances"):
            getattr(self, cached_name)  # Reading the property fills its cache.
        self._in_scratch = None
        self.outcome = replace(self.outcome, draw=None)


@dataclass(frozen=True)
class Score:
    """How well some centres suit some rows.

    Attributes:
        cost: The weighted mean of each row's squared or cosine distance to its nearest centre, after any scaling.
        outcome: The run's summary.
    """

    cost: float
    outcome: Outcome = field(repr=False)


@dataclass(frozen=True)
class Explanation:
    """What sets each cluster apart.

    Attributes:
        clusters: Each cluster's size and traits.
        outcome: The run's summary.
    """

    clusters: list[Profile]
    outcome: Outcome

    def __repr__(self) -> str:
        lines = [
            f"  {profile.cluster} ({profile.size:,} rows): {', '.join(trait.feature for trait in profile.traits)}"
            for profile in self.clusters[:_SHOWN_CLUSTERS]
        ]
        return "\n".join([f"Explanation of {len(self.clusters):,} clusters", *lines])

    def table(self) -> Table:
        """Return a record for each trait: the cluster, its size, the feature, its mean there and its mean overall."""
        return profiles_table(self.clusters)


def clustering_of(clusters: Clusters, rows: Any, notes: list[str], *, keeps_session: bool) -> Clustering:
    """Wrap up a run. Unless the caller keeps the session open, the result is copied out of scratch."""
    summary = clusters.summary()
    outcome = Outcome.of(
        clusters.sentence(),
        summary,
        clusters.fitting,
        notes=notes,
        read_as={"input": clusters.dataset.reading},
        draw=partial(_draw, clusters),
    )
    warn_of_doubts(notes)
    clustering = Clustering(clusters, outcome, rows)
    if not keeps_session:
        clustering._leave_scratch()
    return clustering


def _draw(clusters: Clusters, page: "Page") -> None:
    from dmtool.jobs.kmeans.report import draw  # matplotlib is slow to import.

    draw(page, clusters)
