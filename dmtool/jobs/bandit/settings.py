"""What the user may choose."""

from dataclasses import dataclass

from dmtool.errors import require, require_valid

POLICIES = ("linucb", "hybrid", "lints", "ucb1", "egreedy", "random")  # In the kernels' order.
LINEAR_POLICIES = POLICIES[:3]


@dataclass(frozen=True)
class Settings:
    policy: str = "linucb"  # Or the path of a Python file.
    alpha: float = 0.2
    epsilon: float = 0.1
    intercept: bool = False
    use_propensities: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        require(
            self.policy in POLICIES or self.is_custom,
            f"--policy {self.policy!r}: expected {', '.join(POLICIES)} or a .py file",
        )
        require("://" not in self.policy, f"--policy {self.policy}: a policy must be a local file")
        require_valid(self)
        require(0 <= self.alpha < 1e100, "--alpha must be a number, at least 0")
        require(0 <= self.epsilon <= 1, "--epsilon must be from 0 to 1")

    @property
    def is_custom(self) -> bool:
        return self.policy.endswith(".py")


@dataclass(frozen=True)
class World:
    """A simulated site."""

    events: int = 100_000
    pool: int = 20
    user_features: int = 6
    lifetime: int = 50_000
    shared: float = 0.5
    skew: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        require(1 <= self.events <= 10**11, "--events must be from 1 to 100,000,000,000")
        require(1 <= self.pool <= 1000, "--pool must be from 1 to 1,000")
        require(2 <= self.user_features <= 200, "--user-features must be from 2 to 200")
        require(
            self.lifetime >= 1 and self.articles <= 1_000_000,
            "--lifetime is so short that it needs over 1,000,000 articles",
        )
        require(0 <= self.shared <= 1, "--shared must be from 0 to 1")
        require(0 <= self.skew <= 10, "--skew must be from 0 to 10")

    @property
    def articles(self) -> int:
        return self.pool + self.events * self.pool // self.lifetime
