"""k-means: find representative centres of many vectors, and give rows to them."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.arrays import answers_in_place, are_features
from dmtool.api.doubts import warn_of_doubts
from dmtool.api.frames import library_of
from dmtool.api.inputs import Path, Paths, numbers, vector_input
from dmtool.api.new_rows import as_new_rows
from dmtool.api.outputs import open_writer
from dmtool.api.session import TABLE_OPTIONS, Session, session_for
from dmtool.engine import Array, Stored
from dmtool.errors import InputError, require
from dmtool.features.dataset import Dataset
from dmtool.features.read import Examples, read_dataset
from dmtool.features.read import files_read as files_read
from dmtool.io import Records, RecordWriter, Table
from dmtool.io.formats.writing import OutputFormat
from dmtool.jobs.kmeans import run
from dmtool.jobs.kmeans.explain import Profile, Trait, profiles
from dmtool.jobs.kmeans.in_memory import cheap_labeller
from dmtool.jobs.kmeans.labels import NO_CLUSTER
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.output import (
    assignment_records,
    centres_table,
    distances_to_all_centres,
    profiles_table,
    representatives_table,
)
from dmtool.jobs.kmeans.result import Clusters, Trial
from dmtool.jobs.kmeans.result import Fitting as Fitting
from dmtool.jobs.kmeans.result import Summary as Summary
from dmtool.jobs.kmeans.settings import DEFAULT_TOP, Metric, Settings
from dmtool.options import Options
from dmtool.outcome import Outcome

if TYPE_CHECKING:
    from dmtool.report import Page

# These are what users call or get back. The names that are imported `as` themselves are for the command line.
__all__ = [
    "Clustering",
    "Explanation",
    "Model",
    "Profile",
    "Score",
    "Settings",
    "Trait",
    "Trial",
    "assign",
    "distances",
    "explain",
    "fit",
    "load",
    "predict",
    "save",
    "score",
]


def __dir__() -> list[str]:
    return __all__


Rows = Paths | ArrayLike

# The `repr` of an explanation has a line for this many clusters.
_SHOWN_CLUSTERS = 20

_SCORING_OPTIONS = (*TABLE_OPTIONS, "weight_column")
_ASSIGNING_OPTIONS = (*_SCORING_OPTIONS, "keep_columns")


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
        return self._for_every_record(self._clusters.solution.labels, if_skipped=NO_CLUSTER)

    @cached_property
    def squared_distances(self) -> Array:
        """Each record's squared distance to its centre, after any scaling, or NaN if it was skipped.

        Under cosine, this is twice the cosine distance, and it is 2 for a row that has no direction.
        """
        return self._for_every_record(self._clusters.solution.distances, if_skipped=np.nan)

    def table(self) -> Table:
        """Return each record's `cluster` and `squared_distance`."""
        return {"cluster": self.labels, "squared_distance": self.squared_distances}

    def save(self, path: Path) -> None:
        """Write the model, for `load` or the command line to open."""
        self.model.save(path)

    def records(self) -> Records:
        """Return each row's cluster, distance, and id or kept columns, to be written. This needs the session."""
        return assignment_records(self._clusters)

    def representatives(self, format: OutputFormat) -> Table:
        """Return each cluster's size and most central row, to be written in this format. This needs the session."""
        return representatives_table(self._clusters, format)

    @property
    def _clusters(self) -> Clusters:
        if self._in_scratch is None or not self._in_scratch.engine.is_open:
            raise InputError("this needs the rows, which are kept only while the caller's `session` is open")
        return self._in_scratch

    def _for_every_record(self, of_good_rows: Stored, if_skipped: float) -> Array:
        """Load a value for each good row, and insert `if_skipped` in the place of each bad record."""
        skipped = self._clusters.dataset.dropped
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


Centres = Rows | Clustering | Model


def fit(
    rows: Rows,
    settings: Settings | int | Sequence[int] = Settings(),
    options: Options = Options(),
    *,
    init: Centres | None = None,
    weights: ArrayLike | None = None,
    output: Path | RecordWriter | None = None,
    session: Session | None = None,
) -> Clustering:
    """Find k centres. Of several k, keep the one with the best silhouette.

    Args:
        rows: Paths, a data frame, an array or a SciPy sparse matrix, with a row for each vector.
        settings: The number of centres, and how to find them. A number, or several, stands for k.
        options: Where to run, and how to read the rows.
        init: Centres to continue from, in any form that `assign` takes. They settle k.
        weights: How much each row counts. A weight of 3 is like three copies.
        output: Where to write the centres as a table, if anywhere.
        session: A running session to use, in place of a new one.

    Returns:
        The centres, and each row's cluster.

    >>> fit([[0], [2], [10]], Settings(k=2)).cost
    0.6666666666666666
    >>> fit([[0], [4]], Settings(k=1), weights=[3, 1]).centres.tolist()
    [[1.0]]
    """
    if not isinstance(settings, Settings):
        require(
            isinstance(settings, Integral | range | list | tuple),
            f"expected k or kmeans.Settings, not {settings!r}",
        )
        settings = Settings(k=settings)
    require(settings.ks or init is not None, "give the number of centres with -k")
    with (
        open_writer(output, [rows, init], options, files_read) as writer,
        _session_with(init, rows, options, session, _ASSIGNING_OPTIONS) as running,
    ):
        initial_model = None if init is None else _as_model(running, init)
        dataset = _read_rows(running, rows, initial_model, weights)
        clusters = run.fit(running.engine, dataset, settings, initial_model)

        notes = clusters.notes()
        if writer is not None:
            writer.write(centres_table(clusters.model, writer.format))
            if not clusters.model.is_plain:
                notes.append(
                    "A table of centres lacks their metric, scaling and encoding; for `assign`, save -o NAME.npz."
                )
        return _clustering(clusters, rows, notes, keeps_session=session is not None)


def assign(
    centres: Centres,
    rows: Rows,
    options: Options = Options(),
    *,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    session: Session | None = None,
) -> Clustering:
    """Give each row to its nearest centre.

    Args:
        centres: A k × d array, or a file of centres. Given a model, its file or the result of `fit`, the rows are
            read, scaled and compared as they were in `fit`.
        rows: Paths, a data frame, an array or a SciPy sparse matrix, with a row for each vector.
        options: Where to run, and how to read the rows.
        metric: How to compare rows with centres that do not say. The default is "euclidean".
        weights: How much each row counts in the cost.
        session: A running session to use, in place of a new one.

    Returns:
        The same centres, and each row's cluster.

    >>> assign([[0], [10]], [[9], [1]]).labels.tolist()
    [1, 0]
    """
    metric = Settings(metric=metric).metric  # This refuses an unknown metric.
    with _session_with(centres, rows, options, session, _ASSIGNING_OPTIONS) as running:
        model = _as_model(running, centres)
        new_rows = as_new_rows(rows, model.pipeline)
        dataset = _read_rows(running, new_rows, model, weights)
        clusters = run.assign(running.engine, dataset, model, metric)
        return _clustering(clusters, new_rows, clusters.notes(), keeps_session=session is not None)


def predict(
    centres: Centres, rows: Rows, options: Options = Options(), *, session: Session | None = None
) -> Array:
    """Return only each row's cluster, which for an array is much quicker than `assign`. The arguments are the same.

    >>> predict(fit([[0, 0], [1, 0], [9, 9]], 2), np.array([[0, 1], [1, 1]])).std().item()
    0.0
    """
    model = centres.model if isinstance(centres, Clustering) else centres
    if isinstance(model, Model) and session is None:
        data = as_new_rows(rows, model.pipeline)
        if are_features(data, model.pipeline, options) and (labeller := cheap_labeller(model, len(data))):
            labels = answers_in_place(labeller, data, options.workers)
            if labels is not None:
                return labels
    return assign(centres, rows, options, session=session).labels


def distances(
    centres: Centres, rows: Rows, options: Options = Options(), *, session: Session | None = None
) -> Array:
    """Return each row's distance to every centre, after any scaling. The arguments are `assign`'s.

    >>> distances([[0, 0], [3, 0]], [[0, 4]]).tolist()
    [[4.0, 5.0]]
    """
    with _session_with(centres, rows, options, session, TABLE_OPTIONS) as running:
        require(not running.options.skip_bad, "skip_bad would put the distances out of line with the rows")
        return distances_to_all_centres(assign(centres, rows, session=running)._clusters)


def save(model: Model | Clustering, path: Path) -> None:
    """Write the model as the command line does for a name that ends in .npz."""
    (model.model if isinstance(model, Clustering) else model).save(path)


def load(path: Path) -> Model:
    """Open a model, or any file of centres."""
    with session_for(None, Options(workers=1)) as session:
        return _as_model(session, path)


def score(
    centres: Centres,
    rows: Rows,
    options: Options = Options(),
    *,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    session: Session | None = None,
) -> Score:
    """Return the cost of the centres on these rows, and load no result for each row. The arguments are `assign`'s.

    >>> score([[0], [10]], [[9], [3]]).cost
    5.0
    """
    with _session_with(centres, rows, options, session, _SCORING_OPTIONS) as running:
        assigned = assign(centres, rows, metric=metric, weights=weights, session=running)
    return Score(assigned.cost, _lasting(assigned.outcome, session))


def explain(
    centres: Centres,
    rows: Rows,
    options: Options = Options(),
    *,
    top: int = DEFAULT_TOP,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    session: Session | None = None,
) -> Explanation:
    """Say which `top` features set each cluster apart from all these rows. The other arguments are `assign`'s.

    >>> (trait,) = explain([[0, 5], [10, 5]], [[1, 5], [9, 5]]).clusters[0].traits
    >>> trait.feature, trait.mean, trait.overall_mean
    ('column 1', 1.0, 5.0)
    """
    require(top >= 1, "--top must be at least 1")
    with _session_with(centres, rows, options, session, _SCORING_OPTIONS) as running:
        assigned = assign(centres, rows, metric=metric, weights=weights, session=running)
        described = profiles(assigned._clusters, top)
    return Explanation(described, _lasting(assigned.outcome, session))


def _session_with(
    centres: Centres | None, rows: Rows, options: Options, session: Session | None, takes: Collection[str]
) -> AbstractContextManager[Session]:
    """Return the session of a call, as `session_for` does."""
    model = centres.model if isinstance(centres, Clustering) else centres
    has_source = isinstance(model, Model) and model.pipeline.has_source
    return session_for(session, options, centres, rows, takes=takes, has_light_rows=not has_source)


def _lasting(outcome: Outcome, callers_session: Session | None) -> Outcome:
    """Return the outcome without its report, unless the caller has a session in which that can still be drawn."""
    return outcome if callers_session else replace(outcome, draw=None)


def _as_model(session: Session, centres: Centres) -> Model:
    if isinstance(centres, Clustering):
        return centres.model
    if isinstance(centres, Model):
        return centres
    return Model.read(session.engine, vector_input(centres))


def _read_rows(session: Session, rows: Rows, model: Model | None, weights: ArrayLike | None) -> Dataset:
    """Read the rows as features. Given a model, they are read in the same way as its training rows."""
    weights = None if weights is None else numbers(weights, "weights")
    # Gaps in a table are filled, but a NaN in an array makes its row a bad record.
    examples = Examples(
        vector_input(rows),
        session.options,
        weights=weights,
        fills_arrays=False,
        takes_documents=True,
        content_words_only=True,
    )
    if model is None:
        return read_dataset(session.engine, examples)

    try:
        dataset = read_dataset(session.engine, examples, model.pipeline)
    except InputError as error:
        if not model.has_lost_encoder:
            raise
        raise InputError(
            f"the centres have categories or gaps, which need a model: fit with -o NAME.npz ({error})"
        ) from None
    if model.pipeline.needs_table:
        require(
            dataset.encoder is not None,
            "the centres are of a table with categories, text or gaps, and need one",
        )
    return dataset


def _clustering(clusters: Clusters, rows: Rows, notes: list[str], keeps_session: bool) -> Clustering:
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
