"""What each function of the API returns, with the outcome that the command line prints.

The charts are imported only when a report is drawn, since matplotlib is slow to load.
"""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from dmtool.engine import Array, spans
from dmtool.errors import Doubt, NotConverged
from dmtool.features.dataset import Dataset
from dmtool.io import Reading, Records, Table
from dmtool.io.records import table_of
from dmtool.jobs.svm.evaluation.base import Evaluation
from dmtool.jobs.svm.evaluation.by_task import evaluate
from dmtool.jobs.svm.evaluation.classes import ClassEvaluation
from dmtool.jobs.svm.metrics import METRICS
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.predict import PredictionTally
from dmtool.jobs.svm.run import Training
from dmtool.jobs.svm.summaries import Best, Decision, Figures, Summary
from dmtool.jobs.svm.tasks import Regression, Task
from dmtool.jobs.svm.thresholds import positive_class_of
from dmtool.jobs.svm.training_set import TrainingSet
from dmtool.jobs.svm.tune import Trial, counts_classes_equally
from dmtool.outcome import Outcome
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.report import Page

# One task writes about this many cells of the confusion matrix, so that their text takes little memory.
TASK_CELLS = 1 << 20


@dataclass(frozen=True, kw_only=True, repr=False)
class TrainedModel(Model):
    """A model as `train` returns it, with the figures of its training, which are not saved with it.

    Attributes:
        accuracy: Its figures on the test rows or the held-out rows, if there were any.
        outcome: The run's summary and notes.
    """

    accuracy: Figures | None
    outcome: Outcome = field(repr=False)

    @classmethod
    def of(
        cls, training: Training, evaluation: Evaluation | None, test_set: Dataset | None
    ) -> "TrainedModel":
        """Describe a training. The evaluation is that of the test set, or without one that of the held-out rows."""
        data = training.data
        summary = data.summary()
        held_out = len(data.held_out_rows)
        accuracy = evaluation.figures() if evaluation else None
        row_noun = "held-out row" if held_out else "test row"

        sentence = f"Trained on {counted(summary.rows, 'row')} {data.task.description}"
        sentence += f"; {evaluation.verdict(row_noun)}" if evaluation else "."
        notes = [*_split_notes(data), *_training_notes(training)]
        if test_set:
            notes += test_set.notes
        if evaluation:
            notes += evaluation.notes()

        outcome = Outcome.of(
            sentence,
            summary,
            accuracy,
            data.settings,
            _decision(training.model),
            {"held_out_rows": held_out} if held_out else None,
            training.convergence,
            notes=notes,
            read_as={"input": data.dataset.reading, "test": test_set.reading if test_set else None},
            draw=partial(_draw_training, training, evaluation, f"{row_noun}s"),
        )
        model_fields = {part.name: getattr(training.model, part.name) for part in fields(Model)}
        return cls(**model_fields, accuracy=accuracy, outcome=outcome)

    def __repr__(self) -> str:
        return f"TrainedModel({self.outcome.sentence!r})"

    def without_charts(self) -> "TrainedModel":
        """Return the model without the means to draw a report, which would keep the training set in memory."""
        return replace(self, outcome=replace(self.outcome, draw=None))


def _training_notes(training: Training) -> list[str]:
    notes = [*_threshold_notes(training.model), *training.data.dataset.notes]
    if not training.convergence.converged:
        epochs = training.convergence.epochs
        notes.append(
            NotConverged(f"Training had not converged after {epochs} epochs; raise --epochs or lower -C.")
        )
    return notes


def _split_notes(data: TrainingSet) -> list[str]:
    """Say which rows were held out, unless they were drawn at random, and say if the groups keep nothing together."""
    splitter = data.splitter
    if splitter.groups is not None and splitter.count_units(data.rows) == len(data.rows):
        return [
            Doubt("No value of --group-column repeats among the training rows, so it keeps none together.")
        ]
    if splitter.is_random or not len(data.held_out_rows):
        return []
    if splitter.times is not None:
        return ["The held-out rows are the latest."]
    groups = counted(splitter.count_units(data.held_out_rows), "group")
    return [
        f"The held-out rows are those of {groups}; training had the other {splitter.count_units(data.rows):,}."
    ]


def _decision(model: Model, positive_class: int | None = None) -> Decision:
    """Describe the model's decision. A `positive_class` stands in for that of an older model, which has none."""
    if model.positive_class is not None:
        positive_class = model.positive_class
    return Decision(None if positive_class is None else model.classes[positive_class], model.threshold)


def _threshold_notes(model: Model) -> list[str]:
    if model.threshold is None:
        return []
    positive = _decision(model).positive
    label = "each label whose" if positive is None else f"{positive!r} if its"
    return [f"A row gets {label} probability is at least {model.threshold:.4g}."]


def _draw_training(training: Training, evaluation: Evaluation | None, rows_name: str, page: "Page") -> None:
    """Draw the learning curve and the evaluation, for which the training rows stand in if none were tested."""
    from dmtool.jobs.svm import report

    report.draw_learning_curve(page, training.curve)
    if evaluation is None:
        evaluation = evaluate(training.data.engine, training.model, training.data.dataset)
        rows_name = "training rows"
    evaluation.draw(page, rows_name)


@dataclass(frozen=True)
class Tuning(Best):
    """The best settings, as `tune` returns them.

    Attributes:
        best: The trial of those settings, with its `value` of the metric and all its `figures`.
        trials: Every pair of values that was tried.
        model: If a refit was asked for, the model trained on all the rows with the best values.
        outcome: The run's summary and notes.
    """

    best: Trial
    trials: list[Trial] = field(repr=False)
    model: Model | None = field(repr=False, compare=False)
    outcome: Outcome = field(repr=False, compare=False)

    @classmethod
    def of(
        cls, data: TrainingSet, trials: list[Trial], winner: Trial, folds: int, refit: Training | None
    ) -> "Tuning":
        """Describe a grid search on this training set."""
        best = Best(winner.c, winner.gamma, winner.metric, folds)
        notes = _split_notes(data)
        if not all(trial.converged for trial in trials):
            notes.append(NotConverged("Some trials had not converged; raise --epochs."))
        notes += _training_notes(refit) if refit else data.dataset.notes
        notes += winner.evaluation.notes()

        positive_class = positive_class_of(data)
        positive = None if positive_class is None else data.class_names[positive_class]

        shared_settings = asdict(data.settings)
        del shared_settings["c"], shared_settings["gamma"]
        outcome = Outcome.of(
            _tuning_sentence(data, len(trials), winner),
            data.summary(),
            winner.figures,
            shared_settings,
            best,
            Decision(positive, refit.model.threshold if refit else None),
            notes=notes,
            read_as={"input": data.dataset.reading},
            draw=partial(_draw_trials, trials, winner),
        )
        model = refit.model if refit else None
        return cls(**asdict(best), best=winner, trials=trials, model=model, outcome=outcome)

    def __repr__(self) -> str:
        return f"Tuning({self.outcome.sentence!r})"

    @property
    def accuracy(self) -> float | None:
        """The best trial's cross-validated accuracy, if the task has that figure."""
        return self.best.accuracy

    def table(self) -> Table:
        """Return each trial's `c`, `gamma`, its value under the metric's name, and that value's `error`."""
        table = table_of(self.trials, "c", "gamma", "value", "error")
        return {self.metric if name == "value" else name: column for name, column in table.items()}


def _tuning_sentence(data: TrainingSet, trial_count: int, winner: Trial) -> str:
    """Say which values are the best, by which metric, and how good they are."""
    sentence = f"C = {winner.c:g}"
    if winner.gamma:
        sentence += f" with gamma = {winner.gamma:g}"
    sentence += f" is the best of {counted(trial_count, 'trial')}"
    metric_name = "balanced_accuracy" if counts_classes_equally(data.settings) else winner.metric
    if metric_name != "accuracy":  # The verdict gives that itself.
        metric = METRICS[metric_name]
        sentence += f" by {metric.title} ({metric.spelled(winner.value)})"
    return f"{sentence}; {winner.evaluation.verdict('cross-validated row')}"


def _draw_trials(trials: list[Trial], winner: Trial, page: "Page") -> None:
    from dmtool.jobs.svm import report

    report.draw_trials(page, trials)
    winner.evaluation.draw(page, "best trial's rows")


@dataclass(frozen=True)
class Score:
    """A model's results on labelled rows, as `score` returns them. Two scores are equal if their figures are.

    Attributes:
        figures: Those of the model's task. Each is also an attribute of the score, such as `accuracy` or `r2`.
        evaluation: What they come from, such as the confusion matrix and each class's figures.
        summary: The size of the input.
        decision: How the scores became labels.
        notes: What the user should know of the input's columns and labels.
        reading: How the input was read.
    """

    figures: Figures
    evaluation: Evaluation = field(repr=False, compare=False)
    summary: Summary = field(repr=False, compare=False)
    decision: Decision = field(repr=False, compare=False)
    notes: list[str] = field(repr=False, compare=False)
    reading: Reading | None = field(repr=False, compare=False)

    @classmethod
    def of(cls, model: Model, dataset: Dataset, evaluation: Evaluation) -> "Score":
        """Describe the model's evaluation on this dataset."""
        positive_class = evaluation.positive_class if isinstance(evaluation, ClassEvaluation) else None
        return cls(
            figures=evaluation.figures(),
            evaluation=evaluation,
            summary=_input_summary(model, len(dataset.matrix), len(dataset.dropped)),
            decision=_decision(model, positive_class),
            notes=[*_threshold_notes(model), *dataset.notes, *evaluation.notes()],
            reading=dataset.reading,
        )

    def __getattr__(self, name: str) -> Any:
        # Going through `vars` avoids a recursion while a pickled score is rebuilt, and has no figures yet.
        if "figures" not in vars(self):
            raise AttributeError(name)
        return getattr(self.figures, name)

    @cached_property
    def outcome(self) -> Outcome:
        """The run's summary and notes. It is made on demand, since it spells out the whole confusion matrix."""
        evaluation = self.evaluation
        return Outcome.of(
            evaluation.verdict("row"),
            self.summary,
            evaluation.figures(),
            self.decision,
            evaluation.details(),
            notes=self.notes,
            read_as={"input": self.reading},
            draw=partial(evaluation.draw, rows_name="rows"),
        )

    def headline_table(self, is_named: bool) -> Table:
        """Return the chief figures as one record. If `is_named`, each is a record instead, with its name first."""
        headline = self.evaluation.headline()
        if is_named:
            return {"name": list(headline), "value": list(headline.values())}
        return {name: [value] for name, value in headline.items()}

    def class_table(self) -> Table:
        """Return each label's figures, and for a classifier in `predicted` its row of the confusion matrix."""
        return self.evaluation.label_table(slice(None))

    def class_records(self) -> Records:
        """Return `class_table` as records that are made a piece at a time, since it grows with the labels squared."""
        labels = len(self.evaluation.label_names)
        task_labels = TASK_CELLS // max(labels, 1)
        return Records(partial(_class_table, self.evaluation), spans(labels, task_labels, task_labels))


def _class_table(evaluation: Evaluation, labels: slice) -> tuple[Table, None]:
    return evaluation.label_table(labels), None


def _input_summary(model: Model, rows: int, skipped: int) -> Summary:
    return Summary(rows, model.pipeline.scaler.dimensions, len(model.classes), skipped)


@dataclass(frozen=True)
class WrittenPredictions:
    """What `predict` returns when it writes the labels to an output.

    Attributes:
        class_counts: How many rows got each of the model's classes. Regression has none.
        outcome: The run's summary and notes.
    """

    class_counts: Array
    outcome: Outcome

    @classmethod
    def of(cls, model: Model, tally: PredictionTally) -> "WrittenPredictions":
        """Describe the rows that the model labelled."""
        rows = tally.rows
        has_classes = model.task.has_classes
        outcome = Outcome.of(
            f"{'Labelled' if has_classes else 'Predicted'} {counted(rows, 'row')}.",
            _input_summary(model, rows, tally.skipped),
            _decision(model),
            {"labels": model.classes},
            notes=[*_threshold_notes(model), *tally.notes],
            read_as={"input": tally.reading},
            draw=partial(_draw_histogram, model.task, tally.histogram),
        )
        # A regression's histogram counts ranges of numbers, which are no classes.
        class_counts = tally.histogram if has_classes else tally.histogram[:0]
        return cls(class_counts, outcome)


def _draw_histogram(task: Task, counts: Array, page: "Page") -> None:
    from dmtool.jobs.svm import report, task_charts

    if isinstance(task, Regression):
        task_charts.draw_predicted_numbers(page, task.histogram_edges, counts)
    else:
        report.draw_class_counts(page, task.classes, counts)


class Explanation(dict[str, Any]):
    """The table that `explain` returns, as a dict of columns.

    Attributes:
        outcome: The run's summary.
    """

    outcome: Outcome

    @classmethod
    def of(cls, model: Model, table: Table) -> "Explanation":
        """Describe a table of the model's heaviest features."""
        features = model.space.width
        explanation = cls(table)
        explanation.outcome = Outcome.of(
            f"The model weighs {counted(features, 'feature')}.",
            {"features": features, "classes": len(model.classes)},
        )
        return explanation
