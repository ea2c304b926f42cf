"""The charts of an svm run."""

from collections.abc import Sequence

import numpy as np

from dmtool.jobs.svm.evaluation import Confusion
from dmtool.jobs.svm.tune import Trial
from dmtool.report import Page

MOST_CLASSES_DRAWN = 12


def learning_curve(page: Page, curve: Sequence[tuple[int, float]]) -> None:
    with page.chart(
        "Learning curve",
        "What training minimises. It is done when the curve is flat.",
        "epoch",
        "objective (log scale)",
    ) as axes:
        axes.semilogy(*zip(*curve, strict=True), marker=".")


def confusion_matrix(page: Page, confusion: Confusion, rows_meant: str = "") -> None:
    shown = np.sort(np.argsort(-confusion.counts.sum(axis=1), kind="stable")[:MOST_CLASSES_DRAWN])
    counts, labels = confusion.counts[np.ix_(shown, shown)], [confusion.labels[i][:12] for i in shown]
    with page.chart(
        f"Confusion matrix{rows_meant}",
        f"Rows on the diagonal are labelled right.{_commonest(len(confusion.labels))}",
        "predicted class",
        "true class",
        3 + len(shown) / 8,
    ) as axes:
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(
            np.arange(len(shown)) + 0.5, labels, rotation=90 * (len(labels) * max(map(len, labels)) > 24)
        )
        axes.set_yticks(np.arange(len(shown)) + 0.5, labels)
        axes.invert_yaxis()
        for true, predicted in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[true, predicted] > 0.6 else "black"
            axes.text(
                predicted + 0.5,
                true + 0.5,
                str(counts[true, predicted]),
                color=colour,
                ha="center",
                va="center",
                size=10 if len(shown) < 6 else 8,
            )
    figures = [column.round(3).tolist() for column in confusion.figures()]
    page.table(
        "Classes",
        ["label", "rows", "precision", "recall", "F1"],
        list(zip(confusion.labels, *figures, strict=True)),
    )


def predicted_classes(page: Page, labels: Sequence[str], counts: Sequence[int]) -> None:
    shown = np.argsort(counts, kind="stable")[-MOST_CLASSES_DRAWN:]
    with page.chart(
        "Predictions", f"How many rows got each label.{_commonest(len(labels))}", "rows", "class"
    ) as axes:
        axes.barh(range(len(shown)), np.take(counts, shown), tick_label=[labels[i][:12] for i in shown])


def trials(page: Page, found: Sequence[Trial]) -> None:
    with page.chart(
        "Cross-validated accuracy",
        "Each trial, with its standard error. A larger C fits the rows more closely.",
        "C (log scale)",
        "accuracy",
    ) as axes:
        for gamma in dict.fromkeys(trial.gamma for trial in found):
            c, accuracy, error = np.array(
                sorted((t.c, t.accuracy, t.error) for t in found if t.gamma == gamma)
            ).T
            axes.errorbar(
                c, accuracy, error, marker="o", capsize=3, label=f"gamma {gamma:.3g}" if gamma else "linear"
            )
        axes.set_xscale("log")
        axes.legend()


def _commonest(classes: int) -> str:
    return f" These are the commonest {MOST_CLASSES_DRAWN} of {classes:,} classes." * (
        classes > MOST_CLASSES_DRAWN
    )
