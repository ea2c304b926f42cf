"""What the user may choose. None leaves a choice to `defaults.py`."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from dmtool.errors import require, require_valid

Kernel = Literal["linear", "rbf"]
Map = Literal["nystroem", "fourier"]
Solver = Literal["lbfgs", "sgd", "adam"]
Loss = Literal["hinge", "squared-hinge", "log"]
Penalty = Literal["l2", "l1"]
ClassWeight = Literal["none", "balanced"]

DEFAULT_FEATURES = 2000
MAX_FEATURES = {"nystroem": 20_000, "fourier": 100_000}
MAX_TRANSFORMS = 16


@dataclass(frozen=True)
class Settings:
    kernel: Kernel = "linear"
    map: Map | None = None
    features: int | None = None
    gamma: float | None = None
    c: float | None = None
    loss: Loss | None = None
    penalty: Penalty = "l2"
    solver: Solver | None = None
    epochs: int | None = None
    class_weight: ClassWeight = "none"
    transform: str | None = None
    scale: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        require_valid(self)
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
            not (self.solver == "lbfgs" and self.penalty == "l1"), "--penalty l1 needs --solver sgd or adam"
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
