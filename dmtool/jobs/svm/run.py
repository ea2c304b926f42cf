"""Training, start to end: solve, and calibrate on scores of rows that a first solution did not see."""

from dataclasses import dataclass

from dmtool.jobs.svm.calibration import Calibration
from dmtool.jobs.svm.dual import fit_dual
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.primal import fit_primal
from dmtool.jobs.svm.training_set import TrainingSet


@dataclass(frozen=True)
class Convergence:
    epochs: int
    objective: float
    converged: bool


@dataclass(frozen=True)
class Training:
    data: TrainingSet
    model: Model
    convergence: Convergence
    curve: list[tuple[int, float]]

    def notes(self) -> list[str]:
        warning = (
            f"Training had not converged after {self.convergence.epochs} epochs; raise --epochs or lower -C."
        )
        return [*self.data.vectors.notes] + [warning] * (not self.convergence.converged)


def train(data: TrainingSet) -> Training:
    fit = fit_dual(data) if data.settings.solver == "dual" else fit_primal(data)
    calibration, solution = Calibration.fitted(fit.scores, fit.labels), fit.solution
    model = Model.of(
        fit.features, solution.weights, data.classes.names, data.vectors.selection, data.encoding, calibration
    )
    return Training(
        data, model, Convergence(solution.curve[-1][0], fit.objective, solution.converged), solution.curve
    )
