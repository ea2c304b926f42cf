"""What the user may choose about a model and its training."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from dmtool.errors import require
from dmtool.jobs.svm.metrics import METRICS
from dmtool.options import Flag, Seed, validate
from dmtool.transform_names import TRANSFORM_FLAG, transform_names

TaskName = Literal["classification", "regression", "multilabel"]
Kernel = Literal["linear", "rbf"]
Map = Literal["nystroem", "fourier"]
Solver = Literal["lbfgs", "dual", "sgd", "adam"]
RegressionLoss = Literal["epsilon-insensitive", "squared-epsilon-insensitive"]
Loss = Literal["hinge", "squared-hinge", "log", RegressionLoss]
Penalty = Literal["l2", "l1"]
ClassWeight = Literal["none", "balanced"]

# These limits turn a slip of the finger into a message, before it exhausts the memory. Nyström's is the lower one
# because its kernel matrix takes 4 × features² bytes, which is 1.6 GB at the limit.
MAX_FEATURES = {"nystroem": 20_000, "fourier": 100_000}

# Outside this range, gamma and C would soon overflow or vanish in float32.
MIN_POSITIVE = 1e-20
MAX_POSITIVE = 1e20


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of `train` and `tune`. A field that is None is chosen from the data, by `defaults.py`."""

    task: Annotated[TaskName, Flag("What to predict: a class, a number, or a set of labels.")] = (
        "classification"
    )
    kernel: Annotated[Kernel, Flag("linear fits a plane, and rbf a curved surface.")] = "linear"
    map: Annotated[Map | None, Flag("How rbf makes its features. Default: nystroem.")] = None
    features: Annotated[
        int | None, Flag("How many features rbf makes. Default: by the number of rows.", "N")
    ] = None
    gamma: Annotated[
        float | None, Flag("The kernel is exp(-gamma·distance²). Default: chosen from the data.", "X")
    ] = None
    c: Annotated[float | None, Flag("The weight of errors. Default: chosen from the data.", "X", ("-C",))] = (
        None
    )
    loss: Annotated[Loss | None, Flag("The loss to minimise. Default: chosen from the data.")] = None
    epsilon: Annotated[
        float | None, Flag("In regression, errors up to this size cost nothing. Default: 0.", "X")
    ] = None
    penalty: Annotated[Penalty, Flag("The penalty on the weights; l1 sets some to zero.")] = "l2"
    solver: Annotated[
        Solver | None,
        Flag("How to minimise the loss. Default: lbfgs; dual for wide sparse rows; sgd with l1."),
    ] = None
    epochs: Annotated[
        int | None, Flag("The most passes over the rows. Default: until it converges.", "N")
    ] = None
    class_weight: Annotated[ClassWeight, Flag("balanced makes every class count the same.")] = "none"
    metric: Annotated[
        str | None,
        Flag(f"What tune ranks by, and what chooses the model's threshold: {', '.join(METRICS)}.", "NAME"),
    ] = None
    positive: Annotated[
        str | None, Flag("Which of two classes F1 and a threshold are about. Default: the rarer.", "LABEL")
    ] = None
    transform: Annotated[str | None, TRANSFORM_FLAG] = None
    scale: Annotated[
        bool | None, Flag("Give all features the same range. Default: unless sparse rows have length 1.")
    ] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate(self)
        self._check_task()
        self._check_metric()
        self._check_kernel_settings()
        self._check_ranges()
        self._check_solver()
        transform_names(self.transform)  # This refuses an unknown name.

    @property
    def transforms(self) -> tuple[str, ...]:
        """The names that `transform` lists."""
        return transform_names(self.transform)

    def _check_task(self) -> None:
        regression_losses = get_args(RegressionLoss)
        if self.task == "regression":
            require(
                self.loss in (None, *regression_losses),
                f"--task regression takes --loss {' or '.join(regression_losses)}",
            )
            require(0 <= (self.epsilon or 0) < math.inf, "--epsilon must be a number from 0 up")
        else:
            require(self.loss not in regression_losses, f"--loss {self.loss} needs --task regression")
            require(self.epsilon is None, "--epsilon needs --task regression")
        require(
            self.class_weight == "none" or self.task == "classification",
            "--class-weight needs --task classification; --weight-column weighs the rows of any task",
        )

    def _check_metric(self) -> None:
        if self.positive is not None:
            require(self.task == "classification", "--positive needs --task classification")
            object.__setattr__(self, "positive", str(self.positive))  # A caller's labels may be numbers.
        if self.metric is None:
            return
        # A metric is named as its key in the summary is, but other flags' values have hyphens, so those pass too.
        name = str(self.metric).lower().replace("-", "_")
        known_names = [known for known, metric in METRICS.items() if self.task in metric.tasks]
        require(
            name in known_names, f"--metric {self.metric}: --task {self.task} has {', '.join(known_names)}"
        )
        object.__setattr__(self, "metric", name)  # The class is frozen.

    def _check_kernel_settings(self) -> None:
        for flag, value in {"--map": self.map, "--features": self.features, "--gamma": self.gamma}.items():
            require(value is None or self.kernel == "rbf", f"{flag} needs --kernel rbf")

    def _check_ranges(self) -> None:
        for flag, number in {"--gamma": self.gamma, "-C": self.c, "--epochs": self.epochs}.items():
            if number is not None:
                require(MIN_POSITIVE < number < MAX_POSITIVE, f"{flag} must be a number above 0")
        if self.features is not None:
            limit = MAX_FEATURES[self.map or "nystroem"]
            require(1 <= self.features <= limit, f"--features must be from 1 to {limit:,} with this --map")

    def _check_solver(self) -> None:
        if self.penalty == "l1":
            require(self.solver not in ("lbfgs", "dual"), "--penalty l1 needs --solver sgd or adam")
        if self.solver == "dual":
            require(
                self.kernel == "linear" and self.loss != "log",
                "--solver dual needs --kernel linear, and any --loss but log",
            )
