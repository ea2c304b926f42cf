"""What the user may choose. None leaves a choice to `defaults.py`."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from dmtool.errors import require
from dmtool.options import Flag, Seed, validate

Kernel = Literal["linear", "rbf"]
Map = Literal["nystroem", "fourier"]
Solver = Literal["lbfgs", "dual", "sgd", "adam"]
Loss = Literal["hinge", "squared-hinge", "log"]
Penalty = Literal["l2", "l1"]
ClassWeight = Literal["none", "balanced"]

MAX_FEATURES = {"nystroem": 20_000, "fourier": 100_000}
MAX_TRANSFORMS = 16


@dataclass(frozen=True)
class Settings:
    kernel: Annotated[Kernel, Flag("linear parts the classes by a plane, and rbf by a curved boundary.")] = (
        "linear"
    )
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
    penalty: Annotated[Penalty, Flag("The penalty on the weights; l1 sets some to zero.")] = "l2"
    solver: Annotated[
        Solver | None,
        Flag("How to minimise the loss. Default: lbfgs; dual for wide sparse rows; sgd with l1."),
    ] = None
    epochs: Annotated[
        int | None, Flag("The most passes over the rows. Default: until it converges.", "N")
    ] = None
    class_weight: Annotated[ClassWeight, Flag("balanced makes every class count the same.")] = "none"
    transform: Annotated[str | None, Flag("sqrt, log, abs or a power; 1,sqrt joins two.", "LIST")] = None
    scale: Annotated[
        bool | None, Flag("Give all features the same range. Default: unless sparse rows have length 1.")
    ] = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        validate(self)
        for flag, value in (("--map", self.map), ("--features", self.features), ("--gamma", self.gamma)):
            require(value is None or self.kernel == "rbf", f"{flag} needs --kernel rbf")
        for flag, number in (("--gamma", self.gamma), ("-C", self.c), ("--epochs", self.epochs)):
            require(number is None or 1e-20 < number < 1e20, f"{flag} must be a number above 0")
        most = MAX_FEATURES[self.map or "nystroem"]
        require(
            self.features is None or 1 <= self.features <= most,
            f"--features must be from 1 to {most:,} with this --map",
        )
        require(
            self.solver not in ("lbfgs", "dual") or self.penalty != "l1",
            "--penalty l1 needs --solver sgd or adam",
        )
        require(
            self.solver != "dual" or (self.kernel == "linear" and self.loss != "log"),
            "--solver dual needs --kernel linear, and --loss hinge or squared-hinge",
        )
        require(len(self.transforms) <= MAX_TRANSFORMS, f"--transform takes at most {MAX_TRANSFORMS}")
        for name in self.transforms:
            is_power = re.fullmatch(r"\d*\.?\d+", name) and 0 < float(name) < math.inf
            require(
                is_power or name in ("sqrt", "log", "abs"),
                f"--transform {name!r}: expected sqrt, log, abs or a power above 0",
            )

    @property
    def transforms(self) -> tuple[str, ...]:
        return (
            tuple(name.strip().lower() for name in re.split("[,+]", self.transform)) if self.transform else ()
        )
