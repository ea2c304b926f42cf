"""How hard to try. A pass costs in proportion to k, and with thousands of centres the last ones do not repay it."""

from dataclasses import dataclass

FEW_CENTRES = 256
TOLERANCE = 5e-5
CHEAP_PASS = 2e9  # Multiplications.


@dataclass(frozen=True)
class Effort:
    candidates: int  # The nearest centres that a point may move to.
    sweep_tolerance: float  # The share of the cost that a sweep must gain to be followed by another.
    pass_tolerance: float  # The same for a pass, which measures every point against every centre.
    shares: tuple[
        float, ...
    ]  # Of the centres, among which the first searches for candidates look. The last stays.

    @classmethod
    def of(cls, rows: int, k: int, dimensions: int) -> "Effort":
        haste = min(max(min(k / FEW_CENTRES, rows * k * (dimensions + 32) / CHEAP_PASS), 1), 20)
        shares = (0.08, 0.2) if haste > 1 else (1,)
        return cls(5 if k <= FEW_CENTRES else 12, TOLERANCE * haste, TOLERANCE * haste**1.5, shares)
