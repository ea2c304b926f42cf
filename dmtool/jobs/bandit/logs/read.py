"""Reads the files of a log, once and in parallel, and numbers their arms and features throughout."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.errors import InputError, require
from dmtool.io import (
    Batch,
    Input,
    InputSpec,
    Mapper,
    Numbering,
    Reading,
    Request,
    Schema,
    Split,
    by_batch,
    scan,
    split_inputs,
)
from dmtool.io.columns import is_number
from dmtool.io.scan import Scan, name_of
from dmtool.jobs.bandit.kernels.events import LARGEST_VALUE, NO_ARM
from dmtool.jobs.bandit.logs.columns import (
    NO_COLUMNS,
    USUAL_NAMES,
    KnownCategories,
    LogColumns,
    find_log_columns,
    refuse_unnamed_cost,
    require_event_columns,
)
from dmtool.jobs.bandit.logs.encode import require_few_features
from dmtool.jobs.bandit.logs.encoder import FeatureEncoder, RawFeatures
from dmtool.jobs.bandit.logs.event_ids import refuse_taking_events_for_feedback, store_unconfirmed_ids
from dmtool.jobs.bandit.logs.events import ParsedBatch, keep_events, reject_bad_events, with_composed_names
from dmtool.jobs.bandit.logs.feedback import (
    JoinedLog,
    JoinRules,
    StoredEventBatch,
    StoredFeedback,
    join_feedback,
)
from dmtool.jobs.bandit.logs.formats import LOG_FORMATS, FixedLayout
from dmtool.jobs.bandit.logs.log import ArmFeatures, Log, StoredChunk
from dmtool.jobs.bandit.logs.order import OrderedLog, put_in_order
from dmtool.jobs.bandit.logs.serving_log import TornLogs
from dmtool.jobs.bandit.logs.tables import cells_to_read, parse_table
from dmtool.jobs.bandit.settings import CHOICE_PREFIX, FILE_ORDER, NO_ID_COLUMN, Fields
from dmtool.options import Options

# The arms' names are held in memory, and several passes return arrays with an entry for each.
MAX_ARMS = 1_000_000


@dataclass(frozen=True)
class LogLayout:
    """What is known of a log's columns before it is read.

    Attributes:
        fields: The columns that the user has named.
        known: What the saved policies that will see the log take for categories.
        policies: The names of the policies that are columns of the log.
        keeps_unsettled: Whether requests without feedback and superseded answers stay as they are; see `JoinRules`.
        keeps_ties: Whether a log that is in the order of its times stays as it is, even if its tied events are sorted
            by reward or by arm.
    """

    fields: Fields
    known: KnownCategories = field(default_factory=KnownCategories)
    policies: Sequence[str] = ()
    keeps_unsettled: bool = False
    keeps_ties: bool = False


def read_log(engine: Engine, inputs: Input, options: Options, layout: LogLayout) -> Log:
    """Read a log of any format into scratch, join served requests with their feedback, and order the events.

    Returns:
        The log with raw features. It must go through `encode_log` before a policy can learn from it.
    """
    spec = InputSpec(
        options,
        LOG_FORMATS,
        header_names=(*USUAL_NAMES["action"], *USUAL_NAMES["reward"]),
        names_a_column=bool(layout.fields.action),
    )
    planner = _LogPlanner(engine.scratch, layout)
    torn_logs = TornLogs(engine.scratch)
    splits = split_inputs(engine, inputs, spec, mend=torn_logs.mended)
    scanned = scan(engine, splits, planner.mapper_for, options.skip_bad, "Reading")
    source = name_of(inputs)
    _require_id_column(scanned.splits, layout.fields.id_column, source)
    rules = JoinRules(
        layout.fields.missing_feedback, layout.keeps_unsettled, options.skip_bad, _has_empty_file(scanned)
    )
    reading = scanned.reading((planner.first_columns or NO_COLUMNS).by_column())
    if not rules.has_empty_file:
        _refuse_only_costs(scanned.parts, reading.schema)
    refuse_taking_events_for_feedback(scanned.parts, source)
    joined = join_feedback(engine, scanned.parts, source, rules)
    joined = replace(joined, notes=[*torn_logs.notes, *joined.notes])
    _require_consistent(joined.batches, source, layout.fields)

    if layout.fields.time == FILE_ORDER:
        ordered = OrderedLog(joined.batches, notes=[])
    else:
        # A log of `recommend` is in its true order, which every update must follow alike.
        is_update_from_serving = layout.keeps_unsettled and any(batch.n_waiting for batch in scanned.parts)
        keeps_ties = layout.keeps_ties or is_update_from_serving
        ordered = put_in_order(engine, joined.batches, undoes_sorting=not keeps_ties)
    log = _assemble(engine.scratch, joined, ordered, reading, layout.fields, scanned.skipped)
    return replace(log, unconfirmed_ids=store_unconfirmed_ids(engine.scratch, scanned.parts))


class _LogPlanner:
    """Chooses how the files of each schema are parsed, and refuses those that cannot be a log.

    Attributes:
        first_columns: The columns of the first file that is a table, for the summary.
    """

    def __init__(self, scratch: Scratch, layout: LogLayout) -> None:
        self._scratch = scratch
        self._layout = layout
        self.first_columns: LogColumns | None = None

    def mapper_for(self, split: Split) -> Mapper[StoredEventBatch]:
        """Return the mapper for all the splits that have this one's schema."""
        schema = split.schema
        layout = self._layout
        request = Request()
        if isinstance(schema.format, FixedLayout):
            _refuse_named_columns(schema, layout)
            schema.format.check(layout.fields)
        elif schema.width:  # An empty file has no columns to find.
            columns = find_log_columns(schema, layout.fields, layout.known, layout.policies)
            require_event_columns(schema, columns)
            request = cells_to_read(schema, columns)
            self.first_columns = self.first_columns or columns
        return by_batch(request, partial(_read_batch, self._scratch, layout, request))


def _require_id_column(splits: Sequence[Split], id_column: str | None, source: str) -> None:
    """Refuse an --id-column that no file has. A serving log or its feedback may lack it, but not both."""
    if id_column is None or id_column == NO_ID_COLUMN or id_column.isdecimal():
        return
    require(
        any(split.schema.named(id_column) for split in splits),
        f"--id-column: {source} has no column {id_column!r}",
    )


def _refuse_named_columns(schema: Schema, layout: LogLayout) -> None:
    """Refuse the options that a format without columns could only ignore, although they would change its figures."""
    if layout.policies:
        raise InputError(f"--policy {layout.policies[0]}: {schema.source} has no columns")
    require(not layout.fields.cost, f"--cost-column: {schema.source} has no columns")
    require(layout.fields.time in (None, FILE_ORDER), f"--time-column: {schema.source} has no columns")
    require(layout.fields.id_column in (None, NO_ID_COLUMN), f"--id-column: {schema.source} has no columns")


def _read_batch(scratch: Scratch, layout: LogLayout, request: Request, batch: Batch) -> StoredEventBatch:
    """Parse a batch, and store its good events, and apart from them its records of bare feedback."""
    parsed = _parse(batch, layout, request)
    if layout.fields.estimates_propensities:
        # The logged ones will be replaced, so none makes a record bad. The join still needs to know who has one.
        parsed = _with_propensities(parsed, np.where(np.isnan(parsed.events.propensities), np.nan, 1.0))
    reject_bad_events(batch, parsed)
    if len(parsed.events.weights):
        parsed = _with_propensities(parsed, parsed.events.propensities / parsed.events.weights)

    is_feedback = batch.is_good & (parsed.events.shown == NO_ARM)
    feedback = None
    if parsed.ids is not None and is_feedback.any():
        feedback = StoredFeedback(*scratch.store(parsed.ids[is_feedback], parsed.events.rewards[is_feedback]))
    parsed = keep_events(parsed, batch.is_good & ~is_feedback)

    # A log that is over the limits is refused at once, before all its names have piled up in the client.
    _require_few_arms(len(parsed.arms))
    require_few_features(_sure_features(parsed.features))
    return replace(StoredEventBatch.store(scratch, parsed), feedback=feedback)


def _parse(batch: Batch, layout: LogLayout, request: Request) -> ParsedBatch:
    log_format = batch.schema.format
    if isinstance(log_format, FixedLayout):
        return with_composed_names(log_format.parse(batch, layout.fields))
    columns = NO_COLUMNS
    if len(batch):
        # The columns are found anew, since a batch of JSON may have keys that the file's first records lacked.
        columns = find_log_columns(batch.schema, layout.fields, layout.known, layout.policies)
    return parse_table(batch, request, columns)


def _with_propensities(parsed: ParsedBatch, propensities: Array) -> ParsedBatch:
    return replace(parsed, events=parsed.events._replace(propensities=propensities))


def _sure_features(raw: RawFeatures) -> list[str]:
    """Return the raw features, without the categories that may yet turn out to be numbers or gaps."""

    def may_vanish(name: str) -> bool:
        category = raw.categories.get(name)
        if category is None:
            return False
        return not category.spelling or (
            category.column in raw.untyped_columns and is_number(category.spelling)
        )

    return [name for name in raw.names if not may_vanish(name)]


def _has_empty_file(scanned: Scan[StoredEventBatch]) -> bool:
    """Return whether any of the files has no records."""
    n_records = sum(map(len, scanned.parts)) + len(scanned.dropped)
    starts = [records_before for _, records_before in scanned.files]
    return bool((np.diff([*starts, n_records]) == 0).any())


def _refuse_only_costs(batches: Sequence[StoredEventBatch], schema: Schema) -> None:
    """Refuse a table with a cost, if nothing gives it a reward. With ids, it would pass for a serving log."""
    has_rewards = any(batch.n_feedback or batch.n_waiting < batch.n_events for batch in batches)
    if not has_rewards and any(batch.n_waiting for batch in batches):
        refuse_unnamed_cost(schema)


def _require_consistent(batches: Sequence[StoredEventBatch], source: str, fields: Fields) -> None:
    """Refuse a log that is empty, or whose parts do not fit together."""
    n_events = sum(batch.n_events for batch in batches)
    n_with_propensity = sum(batch.n_with_propensity for batch in batches)
    require(n_events, f"{source}: no events")
    require(
        n_with_propensity in (0, n_events) or fields.estimates_propensities,
        f"only {n_with_propensity:,} of {n_events:,} events have a propensity; see --estimate-propensities",
    )
    widths = _context_widths(batches)
    require(len(widths) < 2, f"{source}: users have both {' and '.join(map(str, widths))} features")


def _context_widths(batches: Sequence[StoredEventBatch]) -> set[int]:
    return {batch.header.width for batch in batches if batch.header.width is not None}


def _require_few_arms(n_arms: int) -> None:
    require(n_arms <= MAX_ARMS, f"the log has more than the limit of {MAX_ARMS:,} articles")


def _assemble(
    scratch: Scratch,
    joined: JoinedLog,
    ordered: OrderedLog,
    reading: Reading,
    fields: Fields,
    n_bad_records: int,
) -> Log:
    """Make a chunk of each batch, with the arms and features numbered in the order in which they first occur."""
    batches = ordered.batches
    arms = Numbering()
    arm_numbers = [arms.of(batch.header.arms) for batch in batches]
    _require_few_arms(len(arms))

    features = Numbering()
    chunks = []
    first_event = 0
    for batch, log_arms in zip(batches, arm_numbers, strict=True):
        chunk = StoredChunk(
            first_event=first_event,
            events=batch.events,
            log_arms=log_arms,
            log_features=features.of(batch.header.features.names),
            default_pool_size=len(arms) if batch.lacks_pools else 0,
            policy_columns=_policy_columns(scratch, batch, arms),
            ids=batch.ids,
        )
        chunks.append(chunk)
        first_event += batch.n_events

    return Log(
        chunks=chunks,
        arms=list(arms),
        encoder=FeatureEncoder(list(features)),
        raw_features=[batch.header.features for batch in batches],
        required=sorted(frozenset.intersection(*(batch.header.required for batch in batches))),
        width=next(iter(_context_widths(batches)), None),
        arm_features=_fullest_descriptions(joined.batches),
        has_propensities=any(batch.n_with_propensity for batch in batches)
        and not fields.estimates_propensities,
        has_costs=bool(fields.cost),
        skipped=n_bad_records + joined.skipped,
        reading=reading,
        notes=joined.notes + ordered.notes,
    )


def _policy_columns(scratch: Scratch, batch: StoredEventBatch, arms: Numbering) -> dict[str, Stored]:
    """Return the batch's columns of policies, with choices by the log's numbers, and NO_ARM for one that it lacks."""
    log_arms = np.array([arms.get(name, NO_ARM) for name in batch.header.choices], np.int32)
    columns = dict(batch.policy_columns)
    for policy, column in batch.policy_columns.items():
        if policy.startswith(CHOICE_PREFIX):
            (columns[policy],) = scratch.store(log_arms[column.load()])
    return columns


def _fullest_descriptions(batches: Sequence[StoredEventBatch]) -> ArmFeatures:
    """Return each arm's features, from the first of the batches that give it the most."""
    arm_features: dict[str, dict[str, float]] = {}
    for batch in batches:
        for arm, features in batch.header.arm_features.items():
            require(
                all(abs(value) < LARGEST_VALUE for value in features.values()),  # This is false for NaN too.
                f"the article {arm!r} has a feature that is missing or not finite",
            )
            if len(features) > len(arm_features.get(arm, {})):
                arm_features[arm] = features
    return arm_features
