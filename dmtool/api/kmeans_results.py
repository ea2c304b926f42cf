"""What the functions of `kmeans` return: a clustering, a score or an explanation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dmtool.api.doubts import warn_of_doubts
from dmtool.api.frames import library_of
from dmtool.api.inputs import Path, column_named, is_table
from dmtool.engine import Array, Stored
from dmtool.errors import InputError
from dmtool.features.dataset import Dataset
from dmtool.io import Records, Strings, Table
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

# These properties of a clustering are read from scratch when they are first used.
_LOADED_LAZILY = ("labels", "squared_distances", "_read_ids")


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
        # An index that served as the ids is kept as the index, and needs no column too.
        self._has_ids = clusters.dataset.ids is not None and not _is_id_the_index(rows, clusters.dataset)
        self._given_ids: Any = _id_column_of(rows, clusters.dataset) if self._has_ids else None

    def __repr__(self) -> str:
        return f"Clustering({self.outcome.sentence!r})"

    @property
    def centres(self) -> Array:
        return self.model.centres

    def __getstate__(self) -> dict[str, Any]:
        """Give a pickle the rows' results themselves, since it may outlive the session's scratch folder."""
        loaded = {name: getattr(self, name) for name in _LOADED_LAZILY}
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
        """Return each record's `cluster` and `squared_distance`, and its `id` if the rows have ids."""
        table = {"cluster": self.labels, "squared_distance": self.squared_distances}
        return table | {"id": self._ids()} if self._has_ids else table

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

    @cached_property
    def _read_ids(self) -> "_ReadIds | None":
        """A copy of the ids in scratch, unless there are none or the caller's own column stands for them."""
        if not self._has_ids or self._given_ids is not None:
            return None
        dataset = self.stored_clusters.dataset
        assert dataset.ids is not None
        return _ReadIds(dataset.ids.load().packed(), np.array(dataset.dropped))

    def _ids(self) -> list[Any]:
        """Return each record's id. Those of a frame keep their type, and those of a file are strings."""
        if self._read_ids is None:
            return self._given_ids.to_pylist()
        of_good_rows = np.array(self._read_ids.of_good_rows.tolist(), object)
        return _with_skipped_records(of_good_rows, self._read_ids.skipped, if_skipped=None).tolist()

    def _for_every_record(self, of_good_rows: Stored, if_skipped: float) -> Array:
        """Load a value for each good row, and insert `if_skipped` in the place of each bad record."""
        return _with_skipped_records(of_good_rows.load(), self.stored_clusters.dataset.dropped, if_skipped)

    def _leave_scratch(self) -> None:
        """Load the rows' results into memory, and let go of all that ends with the session."""
        for cached_name in _LOADED_LAZILY:
            getattr(self, cached_name)  # Reading the property fills its cache.
        self._in_scratch = None
        self.outcome = replace(self.outcome, draw=None)


class _ReadIds(NamedTuple):
    """The ids of the good rows as they were read, and the places of the records that were skipped."""

    of_good_rows: Strings
    skipped: Array


def _with_skipped_records(of_good_rows: Array, skipped: Array, if_skipped: Any) -> Array:
    """Insert a value for each bad record. `skipped` has their places among all the records."""
    good_rows_before = skipped - np.arange(len(skipped))
    return np.insert(of_good_rows, good_rows_before, if_skipped)


def _id_heading(dataset: Dataset) -> str | None:
    """Return the heading of the column that the ids were read from, if there is one."""
    roles = dataset.roles
    if roles is None or roles.id is None or not roles.header:
        return None
    return roles.header[roles.id]


def _is_id_the_index(rows: Any, dataset: Dataset) -> bool:
    """Return whether the ids were read from the index of a pandas frame, and not from one of its columns."""
    heading = _id_heading(dataset)
    if heading is None or not hasattr(rows, "iloc") or rows.ndim != 2:
        return False
    return heading.strip() not in [str(name).strip() for name in rows.columns]


def _id_column_of(rows: Any, dataset: Dataset) -> Any:
    """Return the ids of a table in memory as an Arrow column, or None for any other rows."""
    heading = _id_heading(dataset)
    if heading is None or not is_table(rows):
        return None
    return column_named(rows, heading)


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
        if len(self.clusters) > _SHOWN_CLUSTERS:
            lines.append("  ...")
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
