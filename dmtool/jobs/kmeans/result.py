"""What a run found: the clusters, their figures, and the notes on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmtool.clustering.assignment import Solution
from dmtool.clustering.fast.estimate import Unassigned
from dmtool.engine import Array, Engine
from dmtool.errors import Doubt, NotConverged
from dmtool.features.dataset import Dataset
from dmtool.features.standard_scaling import variance_shares
from dmtool.jobs.kmeans.labels import NO_CLUSTER, assign_rows
from dmtool.jobs.kmeans.methods import FoundCentres
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.rows import PreparedRows
from dmtool.jobs.kmeans.settings import Settings
from dmtool.wording import counted

# As a rule of thumb, a column with this share of the variance decides the clusters almost alone.
DOMINANT_SHARE = 0.9

# Rows without any structure get a silhouette of up to about the first value in many dimensions. From the second on,
# Kaufman and Rousseeuw (1990) call the structure reasonable. Both decide only what the closing sentence says.
NEAR_ZERO_SILHOUETTE = 0.15
CLEAR_SILHOUETTE = 0.5


@dataclass(frozen=True)
class Summary:
    """The figures of every run.

    Attributes:
        rows: The number of good rows.
        dimensions: The number of features.
        k: The number of centres.
        cost: The weighted mean of each row's squared or cosine distance to its nearest centre, after any scaling.
        skipped: The number of bad records.
        metric: How rows were compared.
    """

    rows: int
    dimensions: int
    k: int
    cost: float
    skipped: int
    metric: str


@dataclass(frozen=True)
class Trial:
    """The figures of one among several k. A lone cluster has no silhouette."""

    k: int
    cost: float
    silhouette: float | None


def doubt_about_k(trials: Sequence[Trial], best_k: int) -> str | None:
    """Return why the silhouettes of some trials do not settle k, or None if they do."""
    if not trials:
        return None
    (silhouette,) = [trial.silhouette for trial in trials if trial.k == best_k]
    if silhouette is None:
        return "none gives two clusters that are more than outliers"
    if silhouette < NEAR_ZERO_SILHOUETTE:
        return "every silhouette is near zero or below it"
    ks = [trial.k for trial in trials if trial.k > 1]
    if best_k == max(ks):
        return "the highest silhouette is at the top of the range; try a larger k too"
    if best_k == min(ks) and best_k > 2:
        return "the highest silhouette is at the bottom of the range; try a smaller k too"
    # Below 2 lies only one cluster, which has no silhouette. So two must show by themselves that they are real.
    if best_k == 2 and silhouette < CLEAR_SILHOUETTE:
        return "the highest silhouette is at the bottom of the range, and weak"
    return None


@dataclass(frozen=True)
class Fitting:
    """The further figures of a run that fitted its centres.

    Attributes:
        method: The method that found the centres.
        effort: The effort that it made, which is "full" where the rows did not suit "fast".
        cost_is_estimate: Whether the cost comes from a sample of the rows.
        max_iter: The limit on its steps.
        passes: The number of passes and sweeps over all the rows.
        converged: Whether the centres had settled, or None for a method that has no such test.
        scale: Whether the columns were standardised.
        transform: The transforms of the numbers, if there were any.
        components: How many components texts were projected onto, if they were.
        silhouette: That of the k which was kept, if there were several to choose from.
    """

    method: str
    effort: str
    cost_is_estimate: bool
    max_iter: int
    passes: int
    converged: bool | None
    scale: bool
    transform: str | None
    components: int | None
    silhouette: float | None

    @classmethod
    def of(cls, settings: Settings, model: Model, found: FoundCentres, trials: Sequence[Trial]) -> "Fitting":
        """Gather the figures of the centres that were kept."""
        silhouette_by_k = {trial.k: trial.silhouette for trial in trials}
        return cls(
            method=settings.method,
            effort="full" if isinstance(found, Solution) else "fast",
            cost_is_estimate=isinstance(found, Unassigned) and found.is_estimate,
            max_iter=settings.max_iter,
            passes=len(found.cost_history) if isinstance(found, Solution) else 0,
            converged=found.converged if isinstance(found, Solution) else None,
            scale=model.pipeline.scaler.scale is not None,
            transform=",".join(model.transforms) or None,
            components=None if model.topics is None else model.topics.shape[1],
            silhouette=silhouette_by_k.get(model.k),
        )


@dataclass(frozen=True)
class Clusters:
    """The result of a run. It refers to the engine's scratch folder, and is valid only while that lasts.

    Attributes:
        engine: The engine that it ran on.
        dataset: The rows as they were read.
        rows: The rows as they were clustered.
        model: The centres, in the input's own units.
        found: The centres as they were clustered, with each row's label and distance if those are known.
        fitting: How the centres were fitted, or None if they were given.
        trials: The figures of each k, if there were several.
    """

    engine: Engine
    dataset: Dataset
    rows: PreparedRows
    model: Model
    found: FoundCentres
    fitting: Fitting | None = None
    trials: tuple[Trial, ...] = ()

    @cached_property
    def solution(self) -> Solution:
        """The centres with each row's label and distance. For fast centres, the first use takes a pass."""
        if isinstance(self.found, Solution):
            return self.found
        return assign_rows(self.engine, self.rows, self.found.centres)

    def summary(self) -> Summary:
        """Return the figures that every run has."""
        return Summary(
            rows=len(self.dataset.matrix),
            dimensions=self.model.pipeline.scaler.dimensions,
            k=self.model.k,
            cost=self.rows.mean_cost(self.found.total_cost),
            skipped=len(self.dataset.dropped),
            metric="cosine" if self.rows.points.is_spherical else "euclidean",
        )

    def row_counts(self) -> Array:
        """Return the number of rows in each cluster, whatever their weights."""
        # Shifting the labels puts the rows without a cluster in a first bin of their own.
        counts = np.bincount(self.solution.labels.load() - NO_CLUSTER, minlength=self.model.k + 1)
        return counts[1:]

    def sentence(self) -> str:
        """Return the result in plain words, with any doubt about the k that was chosen."""
        summary = self.summary()
        rows = counted(summary.rows, "row")
        cost = f"{summary.cost:.6g}"
        if self.fitting and self.fitting.cost_is_estimate:
            cost = f"about {summary.cost:.3g}, as estimated from a sample"
        result = f"Put {rows} in {counted(summary.k, 'cluster')}, at a cost of {cost}."
        doubt = doubt_about_k(self.trials, summary.k)
        return f"{result} No k is clearly best, since {doubt}." if doubt else result

    def notes(self) -> list[str]:
        """Return whatever the user should know about the input and the result."""
        notes = list(self.dataset.notes)
        zero_rows = len(self.rows.without_direction)
        if zero_rows and self.dataset.is_text:
            notes.append(
                Doubt(f"Texts with no word that counts have the cluster -1 and no cost: {zero_rows:,}.")
            )
        elif zero_rows:
            notes.append(
                Doubt(
                    f"Rows of zeros have no direction, so they have the cluster -1 and no cost: {zero_rows:,}."
                )
            )
        if self.fitting is None:
            return notes
        if self.fitting.converged is False:
            notes.append(
                NotConverged(
                    f"The centres had not converged after {self.fitting.max_iter} passes; raise --max-iter."
                )
            )
        if not (self.fitting.scale or self.model.transforms or self.dataset.is_text):
            notes.extend(self._notes_on_dominant_column())
        return notes

    def _notes_on_dominant_column(self) -> list[str]:
        dimensions = self.model.pipeline.scaler.dimensions
        roles = self.model.pipeline.roles
        is_lone_column = roles is not None and roles.has_column_per_feature and len(roles.features) == 1
        if dimensions == 1 or is_lone_column:
            return []
        shares = variance_shares(self.dataset, dimensions, self.model.pipeline.scaler.first_index)
        feature = int(shares.argmax())
        if shares[feature] < DOMINANT_SHARE:
            return []
        return [
            Doubt(
                f"{self._describe_feature(feature)} holds {shares[feature]:.1%} of the variance, "
                "so the clusters follow it almost alone; --scale gives each column the same say."
            )
        ]

    def _describe_feature(self, feature: int) -> str:
        """Name a feature by its column's heading or number, or else by its place in the vector."""
        names = self.model.pipeline.column_names
        if names is None:
            return f"Feature {feature + 1}"
        # A column without a heading is called `column 3` already, and the word must not come twice.
        return f"Column {names[feature].removeprefix('column ')}"
