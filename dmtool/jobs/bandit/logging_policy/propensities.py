"""Gives every event a propensity, and takes from its pool the arms that the log cannot judge there."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject, offsets_of
from dmtool.engine.base import add
from dmtool.jobs.bandit.kernels.play import Teaching
from dmtool.jobs.bandit.logging_policy.census import Census, census_of
from dmtool.jobs.bandit.logging_policy.strata import Strata, find_strata
from dmtool.jobs.bandit.logging_policy.tally import Tally, chances_in, excess, tally
from dmtool.jobs.bandit.logs.log import Log, Part
from dmtool.jobs.bandit.logs.sample import Sample

WITHHELD = np.inf  # The propensity of an event whose own article is.
UNIFORM_SURPRISE = 5.0
STRAY_GAP = 10  # Strays are this much rarer than the rarest other arm.
STRAY_SHARE = 0.02  # And together have at most this share of the events.
FEW, MANY = 5, 100  # Showings.
STRENGTH_ROUNDS = 12


@dataclass(frozen=True)
class Logging:
    kind: Literal["uniform", "propensities", "estimated"]
    log: Log  # With its propensities and pools settled.
    census: Census
    withheld: list[str]  # From some events or all.

    @property
    def teaching(self) -> Teaching:
        return self.census.teaching()

    @property
    def horizon(self) -> int:
        return round(self.teaching.acceptance * self.log.count)


def settle(engine: Engine, log: Log, sample: Sample, uses_propensities: bool) -> Logging:
    if log.has_propensities and uses_propensities:
        return _check_logged(engine, log, sample)
    whole, census = Strata([]), census_of(engine, log, is_uniform=True)
    counts = census.tally
    strengths = np.ones(counts.shown.shape)
    if uses_propensities:
        strengths[_strays(counts)] = 0
        strata = find_strata(sample, len(log.arms))
        if not strengths.all():
            counts = _tally(engine, log, whole, strengths)
        shown, expected = counts.shown * strengths, counts.expected
        expected = expected * shown.sum() / expected.sum()
        if strata.cuts or excess(shown - expected, expected, log.count, UNIFORM_SURPRISE) > 0:
            return _estimate(engine, log, strata, census.tally)
    if strengths.all():
        return Logging("uniform", replace(log, parts=census.parts), census, [])
    return _rewritten(engine, "uniform", log, whole, strengths, counts)


def _check_logged(engine: Engine, log: Log, sample: Sample) -> Logging:
    """An arm's inverse propensities add up to about its offers, unless it was out of the logging policy's reach."""
    census = census_of(engine, log)
    acceptance, offered = census.teaching().acceptance, census.tally.offered[0]
    lacking = (1 - census.inverse_propensities / offered.clip(1)).clip(0)
    is_stray = _strays(census.tally) & (census.tally.shown < FEW)
    if not (is_stray.any() or ((lacking > 0.3) & (lacking**2 * acceptance * offered > 25)).any()):
        return Logging("propensities", log, census, [])
    strata = find_strata(sample, len(log.arms))
    counts = _tally(engine, log, strata)
    is_unreached = (10 * counts.shown < acceptance * counts.offered) & (acceptance * counts.offered >= FEW)
    return _rewritten(engine, "propensities", log, strata, 1.0 * ~(is_unreached | is_stray), counts)


def _estimate(engine: Engine, log: Log, strata: Strata, overall: Tally) -> Logging:
    """Each stratum's strengths are those under which it is expected to show each arm as often as it did."""
    counts = _tally(engine, log, strata)
    is_well_known = overall.shown[overall.shown >= MANY].sum() > log.count / 2
    is_judged = (counts.shown > 0) & ~_strays(counts) & ~(is_well_known & (overall.shown < FEW))
    shown, strengths, expected = counts.shown * is_judged, 1.0 * is_judged, counts.expected
    for _ in range(STRENGTH_ROUNDS if log.has_pools else 1):
        strengths *= (ratios := shown / expected.clip(1e-300))
        if not log.has_pools or np.abs(ratios[is_judged] - 1).max() < 0.01:
            break
        expected = _tally(engine, log, strata, strengths).expected
    return _rewritten(engine, "estimated", log, strata, strengths, counts)


def _strays(counts: Tally) -> Array:
    """In each group, the arms below a gap in how often they were shown when on offer."""
    is_stray = (counts.shown == 0) & (counts.expected > 2 * FEW)
    for group, (shown, expected) in enumerate(zip(counts.shown, counts.expected, strict=True)):
        arms = np.flatnonzero(shown)
        arms = arms[np.argsort(rates := shown[arms] / expected[arms], kind="stable")]
        rates.sort()
        is_gap = (rates[1:] >= STRAY_GAP * rates[:-1]) & (
            shown[arms].cumsum()[:-1] <= STRAY_SHARE * shown.sum()
        )
        if is_gap.any():
            is_stray[group, arms[: np.flatnonzero(is_gap)[-1] + 1]] = True
    return is_stray


def _tally(engine: Engine, log: Log, strata: Strata, strengths: Array | None = None) -> Tally:
    shared = engine.scratch.store_object((strata, strengths))
    return Tally(*engine.reduce(partial(_tally_part, shared, len(log.arms)), add, log.parts))


def _tally_part(shared: StoredObject[tuple[Strata, Array | None]], arms: int, part: Part) -> Tally:
    (strata, strengths), chunk = shared.load(), part.load()
    return tally(chunk.shown, chunk.pools, strata.of(chunk), (len(strata), arms), strengths)


def _rewritten(
    engine: Engine, kind: Literal["uniform", "propensities", "estimated"], log: Log, strata: Strata, strengths: Array,
    counts: Tally,
) -> Logging:  # fmt: skip
    rewrite = partial(
        _rewrite, engine.scratch, engine.scratch.store_object((strata, strengths)), kind == "propensities"
    )
    settled = replace(log, parts=list(engine.map(rewrite, log.parts)))
    withheld = np.flatnonzero(((strengths == 0) & (counts.offered > 0)).any(axis=0))
    return Logging(kind, settled, census_of(engine, settled), [log.arms[arm] for arm in withheld])


def _rewrite(
    scratch: Scratch, shared: StoredObject[tuple[Strata, Array]], keeps_logged: bool, part: Part
) -> Part:
    """An arm of strength 0 leaves its stratum's pools."""
    (strata, strengths), chunk = shared.load(), part.load()
    groups = strata.of(chunk)
    pools, cells, chances = chances_in(chunk.pools, groups, strengths.shape[1], strengths)
    totals = np.bincount(pools.owners(), strengths.reshape(-1)[cells])[pools.codes]
    of_shown = strengths[groups, chunk.shown]
    propensities = chunk.events.propensities if keeps_logged else of_shown / totals.clip(1e-300)
    changed = part.changed(
        scratch,
        shown=chunk.shown,
        propensities=np.where(of_shown > 0, propensities, WITHHELD),
        pools=pools.codes,
        pool_offsets=offsets_of(chances > 0)[pools.offsets],
        pool_arms=pools.arms[chances > 0],
    )
    return replace(changed, arm_of=np.arange(strengths.shape[1], dtype=np.int32), all_arms=0)
