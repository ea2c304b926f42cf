"""From scores to probabilities, by Platt's scaling: softmax(slope × score + the class's offset)."""

from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array

LEAST_ROWS, MOST_ROWS = 1000, 5000  # That it is fitted on, where there are as many.
MOST_SCORES = 1 << 21
MOST_OFFSETS = 200  # More classes have too few rows each.
OFFSET_PENALTY = 0.1


@dataclass(frozen=True)
class Calibration:
    slope: float
    offsets: Array

    @classmethod
    def fitted(cls, scores: Array, labels: Array) -> "Calibration":
        """By Newton's method. The targets are a little short of 1, as Platt's are, so the slope stays finite."""
        count = MOST_SCORES // scores.shape[1]
        scores, labels = _for_each_class(scores[:count]), labels[:count]
        classes = scores.shape[1]
        doubts = 2 / (classes * (np.bincount(labels, minlength=classes)[labels] + 2))
        targets = np.repeat(doubts[:, None] / (classes - 1), classes, axis=1)
        targets[np.arange(len(labels)), labels] = 1 - doubts
        free = classes if classes <= MOST_OFFSETS else 0

        def loss(own: "Calibration") -> float:
            return OFFSET_PENALTY * own.offsets @ own.offsets / 2 - np.vdot(targets, own._logarithms(scores))

        best = cls(1.0, np.zeros(classes))
        least = loss(best)
        for _ in range(50):
            step = best._newton_step(scores, targets, free)
            for share in 0.5 ** np.arange(20):
                trial = cls(max(best.slope + share * float(step[0]), 1e-6), best.offsets + share * step[1:])
                if (value := loss(trial)) < least:
                    break
            if not value < least * (1 - 1e-5):
                break
            best, least = trial, value
        return best

    def probabilities(self, scores: Array) -> Array:
        """A column a class, also where there are two."""
        return np.exp(self._logarithms(_for_each_class(scores)))

    def _logarithms(self, scores: Array) -> Array:
        logits = self.slope * scores + self.offsets
        logits -= logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    def _newton_step(self, scores: Array, targets: Array, free: int) -> Array:
        """For the slope, and then the offsets, of which only the first `free` move."""
        chances = np.exp(self._logarithms(scores))
        spread = scores - (chances * scores).sum(axis=1, keepdims=True)
        own, weighted = chances[:, :free], chances * spread
        gradient = np.r_[
            np.vdot(chances - targets, scores),
            ((chances - targets).sum(axis=0) + OFFSET_PENALTY * self.offsets)[:free],
        ]
        hessian = np.diag(np.r_[np.vdot(weighted, spread) + 1e-9, own.sum(axis=0) + OFFSET_PENALTY])
        hessian[1:, 1:] -= own.T @ own
        hessian[0, 1:] = hessian[1:, 0] = weighted.sum(axis=0)[:free]
        return np.r_[-np.linalg.solve(hessian, gradient), np.zeros(len(self.offsets) - free)]


def calibration_folds(rows: int) -> list[tuple[int, int]]:
    """As few folds as hold out enough rows. Each is its number and the number of folds."""
    folds = min(5, rows) if rows < MOST_ROWS else max(10, rows // MOST_ROWS)
    return [(fold, folds) for fold in range(min(-(-LEAST_ROWS * folds // rows), folds))]


def _for_each_class(scores: Array) -> Array:
    """With two classes only the second has a score."""
    return scores.astype(np.float64) if scores.shape[1] > 1 else scores * np.array([-0.5, 0.5])
