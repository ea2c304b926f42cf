"""Chooses among the encodings of each column, by measuring them on held-out rows.

The method is backfitting (Breiman and Friedman, 1985). A model's scores are a sum of one share for each column, so an
encoding is tried by fitting only its own share, while the others stay as they are. A trial then costs no more in a
wide table than in a narrow one.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from dmtool.engine import Array, SparseRows

Encoding = TypeVar("Encoding")

# A more complex encoding must lower the loss by this many standard errors, so that luck does not decide.
MIN_STANDARD_ERRORS = 2
# It must also lower it by this fraction, since in a large sample even a gain that is not worth its features is certain.
MIN_GAIN = 0.001

# The first round of choosing judges a column before the later ones have their encodings. The second corrects that.
ROUNDS = 2


class Judge(Protocol):
    """A sample of the training rows with their labels, on which a job measures features.

    Attributes:
        rows: The numbers of the sample's rows, in ascending order.
        is_linear: Whether the job's model is linear. Any other can follow a curve in a column of numbers by itself.
        scorer_count: How many weights that model has for each feature.
    """

    rows: Array
    is_linear: bool
    scorer_count: int

    def no_scores(self) -> Array:
        """Return the scores of a model without features, to which the columns' shares are added."""

    def fit(self, features: SparseRows, other_scores: Array) -> Array:
        """Fit these features to what the other scores leave unexplained, and return their share of the scores."""

    def stretched(self, share: Array, other_scores: Array) -> Array:
        """Return a share of the scores at the scale that suits the held-out rows, if only the scores' order matters."""

    def residuals(self, scores: Array) -> Array:
        """Return what these scores leave unexplained of each row, with the shape (models, rows)."""

    def losses(self, scores: Array) -> Array:
        """Return the loss of each held-out row, or of each group of rows, such that they are independent."""


# This draws a sample of at most the given number of rows.
JudgeMaker = Callable[[int], Judge]


@dataclass(frozen=True)
class Alternative(Generic[Encoding]):
    """One way to encode a column.

    Attributes:
        encoding: What the caller gets back if this one is chosen.
        complexity: Its rank. A more complex one must be clearly better, and equally complex ones need only be better.
        features: The features of the judge's rows, with indices from 0.
        is_stretched: Whether its share is measured at its best scale. With very many features, a model's scores of
            new rows are all too near 0. That raises their loss, though it changes no label.
    """

    encoding: Encoding
    complexity: int
    features: SparseRows
    is_stretched: bool = False


# This has the alternatives of each column.
Columns = Sequence[Sequence[Alternative[Encoding]]]


@dataclass(frozen=True)
class _Trial(Generic[Encoding]):
    """An alternative that has been fitted, with its share of the scores and the held-out losses of the whole."""

    alternative: Alternative[Encoding]
    share: Array
    losses: Array


@dataclass(frozen=True)
class Chosen(Generic[Encoding]):
    """A column's best encoding, and the scores that all the other columns give."""

    encoding: Encoding
    other_scores: Array


def choose(judge: Judge, columns: Columns[Encoding], threads: int = 1) -> list[Chosen[Encoding]]:
    """Return the encoding that predicts best for each column.

    Args:
        judge: Measures the alternatives.
        columns: Each column's alternatives, the simplest first. A column that has only one takes part too, so that the
            others get no credit for what it tells.
        threads: How many alternatives to fit at once. They are threads and not tasks, since the features are large and
            are in this process already, and the judge's kernels release Python's lock.
    """
    # Narrow columns go first. Otherwise a flight's number would take the credit for the hour at which it leaves.
    widths = [int(alternatives[-1].features.indices.max(initial=0)) for alternatives in columns]
    order = np.argsort(widths, kind="stable").tolist()

    scores = judge.no_scores()
    shares = [np.zeros_like(scores)] * len(columns)
    chosen = [alternatives[0].encoding for alternatives in columns]
    with ThreadPoolExecutor(threads) as executor:
        for offered in _rounds(columns):
            for column in order:
                other_scores = scores - shares[column]
                best = _best_of(executor.map(partial(_try, judge, other_scores), offered[column]))
                chosen[column] = best.alternative.encoding
                shares[column] = best.share
                scores = other_scores + best.share
    return [Chosen(encoding, scores - share) for encoding, share in zip(chosen, shares, strict=True)]


def _rounds(columns: Columns[Encoding]) -> list[Columns[Encoding]]:
    """Return, for each round, the alternatives that it offers each column."""
    # A lone column depends on no other, so one round settles it.
    if len(columns) == 1:
        return [columns]
    # Before anything is chosen, each column gets the share of its simplest encoding.
    simplest: Columns[Encoding] = [alternatives[:1] for alternatives in columns]
    return [simplest] + [columns] * ROUNDS


def _try(judge: Judge, other_scores: Array, alternative: Alternative[Encoding]) -> _Trial[Encoding]:
    """Fit one of a column's alternatives beside the other columns' scores, and measure it."""
    share = judge.fit(alternative.features, other_scores)
    measured = judge.stretched(share, other_scores) if alternative.is_stretched else share
    return _Trial(alternative, share, judge.losses(other_scores + measured))


def _best_of(trials: Iterable[_Trial[Encoding]]) -> _Trial[Encoding]:
    """Return the best of the simplest trials, unless a more complex one is clearly better."""
    simplest_first = sorted(trials, key=lambda trial: (trial.alternative.complexity, trial.losses.sum()))
    best = simplest_first[0]
    for trial in simplest_first:
        is_more_complex = trial.alternative.complexity > best.alternative.complexity
        if is_more_complex and _is_clearly_lower(trial.losses, best.losses):
            best = trial
    return best


def _is_clearly_lower(losses: Array, other_losses: Array) -> bool:
    """Compare two models' losses on the same rows, by a paired test."""
    gains = other_losses - losses
    if len(gains) < 2:
        return False
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(MIN_STANDARD_ERRORS * standard_error, MIN_GAIN * other_losses.mean()))
