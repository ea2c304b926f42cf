"""The groups of figures in a run's summary. Their fields are the keys that --summary and --require use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Summary:
    """The size of the input.

    Attributes:
        rows: The rows that were trained on, labelled or scored.
        dimensions: The columns of each row, once it is encoded, before any transform or feature map.
        classes: The model's classes.
        skipped: The records that were skipped as bad.
    """

    rows: int
    dimensions: int
    classes: int
    skipped: int


@dataclass(frozen=True)
class Convergence:
    """Where the solver stopped.

    Attributes:
        epochs: Its passes over the rows, in the final solution.
        objective: The penalty + C × the losses, summed over the scorers.
        converged: Whether the objective settled before the limit on epochs.
    """

    epochs: int
    objective: float
    converged: bool


@dataclass(frozen=True)
class Accuracy:
    """How well a model labels some rows.

    Attributes:
        accuracy: The share of the rows that it labels right.
        balanced_accuracy: The mean of that share over the classes that occur.
        auc: The mean area under the ROC curve of each class against the rest. None if the rows have only one class.
        log_loss: The mean of -ln(the true class's probability). None for a model without probabilities.
    """

    accuracy: float
    balanced_accuracy: float
    auc: float | None
    log_loss: float | None


@dataclass(frozen=True)
class Best:
    """The settings that did best in cross-validation.

    Attributes:
        best_c: The best C.
        best_gamma: The best gamma, or None for a linear model.
        accuracy: Their cross-validated accuracy.
        folds: The number of folds.
    """

    best_c: float
    best_gamma: float | None
    accuracy: float
    folds: int
