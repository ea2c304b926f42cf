"""How hard to try. A pass costs in proportion to k, and with thousands of centres the last ones do not repay it."""

from dataclasses import dataclass

# Up to this k, the search is thorough. Above it, seeding goes by regions and the tolerances may loosen.
FEW_CENTRES = 256

# A distance in d dimensions counts as d + DISTANCE_OVERHEAD of work, which allows for loading and comparing it.
DISTANCE_OVERHEAD = 32

# At full effort, a sweep must gain this share of the cost. Sparse rows are usually texts, whose cost stays high
# wherever the centres are, so among them a smaller share still matters.
DENSE_TOLERANCE = 5e-5
SPARSE_TOLERANCE = 5e-6

# A pass of up to this much work is cheap enough for full effort, however large k is.
CHEAP_PASS = 2e9

# The sweep tolerance grows by at most this factor, to 0.1%, which it reaches at about 5,000 centres.
MAX_LOOSENING = 20

# Candidates go stale as the centres move, so a pass renews them after this many sweeps.
SWEEPS_PER_PASS = 25

# How many of its nearest centres a point may move to. Many centres lie closer together, so more are worth trying.
CANDIDATES_AMONG_FEW = 5
CANDIDATES_AMONG_MANY = 12

# Where passes are slow, candidates are sought among these shares of the centres: first roughly, and then better.
PROBED_SHARES = (0.08, 0.2)


@dataclass(frozen=True)
class Effort:
    """When to stop refining, and how widely to look meanwhile.

    Attributes:
        sweep_tolerance: The share of the cost that a sweep must gain to be followed by another.
        pass_tolerance: The share of the cost that a pass must promise to be followed by more sweeps.
        sweeps_per_pass: The most sweeps between two passes, or None for no limit.
        candidates: How many of its nearest centres a point may move to. It is 0 for sparse rows, which try all.
        probed_shares: The share of the centres that each search for candidates looks at. The last entry serves all
            later searches.
    """

    sweep_tolerance: float
    pass_tolerance: float
    sweeps_per_pass: int | None = None
    candidates: int = 0
    probed_shares: tuple[float, ...] = (1,)

    @classmethod
    def for_dense(cls, rows: int, k: int, dimensions: int) -> "Effort":
        """Return the full effort, unless there are many centres and a pass is slow too."""
        pass_work = rows * k * (dimensions + DISTANCE_OVERHEAD)
        # The tolerances are multiplied by this. It is above 1 only if both k and the work are over their limits.
        loosening = min(k / FEW_CENTRES, pass_work / CHEAP_PASS)
        loosening = min(max(loosening, 1), MAX_LOOSENING)
        return cls(
            sweep_tolerance=DENSE_TOLERANCE * loosening,
            # A pass gets slower with k and a sweep does not, so a pass's tolerance grows faster.
            pass_tolerance=DENSE_TOLERANCE * loosening**1.5,
            sweeps_per_pass=SWEEPS_PER_PASS,
            candidates=CANDIDATES_AMONG_FEW if k <= FEW_CENTRES else CANDIDATES_AMONG_MANY,
            probed_shares=PROBED_SHARES if loosening > 1 else (1,),
        )

    @classmethod
    def for_sparse(cls) -> "Effort":
        """Return the effort for sparse rows, whose sweeps try every cluster and so need no pass between them."""
        return cls(sweep_tolerance=SPARSE_TOLERANCE, pass_tolerance=SPARSE_TOLERANCE)
