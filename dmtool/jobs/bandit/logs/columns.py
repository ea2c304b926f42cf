"""Which of a table's columns, or a JSON record's keys, play which role in an event."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from dmtool.errors import InputError
from dmtool.features.roles import default_features, find_column
from dmtool.io import Schema
from dmtool.io.schema import DATES
from dmtool.jobs.bandit.logs.counts import may_hold_counts
from dmtool.jobs.bandit.logs.encoder import column_of, is_category
from dmtool.jobs.bandit.settings import FILE_ORDER, NO_ID_COLUMN, Fields

# The headings that give a column its role by default, the likeliest first.
USUAL_NAMES = {
    "action": ("action", "article", "arm", "item_id", "article_id", "shown", "shown_id", "item"),
    "reward": ("reward", "click", "clicked"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability", "prob", "action_prob"),
    "pool": ("pool", "choices", "candidates"),
    "time": ("timestamp", "time", "datetime", "date"),
    "id": ("request_id", "event_id", "id"),
}

# A column with one of these names is no reward, since less of it is better. Only --cost-column gives it that role.
COST_NAMES = ("cost", "costs", "loss")

# A column with one of these names holds the whole context, as a list or an object.
CONTEXT_NAMES = ("user", "user_features", "features", "context")

# A table with an id and at most this many columns is taken for feedback: an id, a reward, and perhaps the article.
MAX_FEEDBACK_COLUMNS = 3

# Unlike other tables, a log repeats its ids and has times as numbers, so only their headings give them away.
_ID_OR_TIME = re.compile(r"ts|(.*[_ -])?(id|timestamp|date)|.*_at", re.IGNORECASE)


@dataclass(frozen=True)
class KnownCategories:
    """The columns that saved policies have as categories, which must be read so again.

    Attributes:
        columns: All such columns. A number in one of them is a category.
        without_number: Those of them that give the policies only categories, such as `city=Oslo`, and no numeric
            feature `city` besides. There the words true and false are categories too, and not 1 and 0.
        costs: Those of COST_NAMES that the policies have as features, which such a column otherwise is not.
        all_columns: The columns of all the policies' features, whether they are categories or not.
    """

    columns: frozenset[str] = frozenset()
    without_number: frozenset[str] = frozenset()
    costs: frozenset[str] = frozenset()
    all_columns: frozenset[str] = frozenset()

    @classmethod
    def among(cls, features: Iterable[str]) -> "KnownCategories":
        """Find the columns from the names of the policies' features."""
        names = set(features)
        columns = frozenset(column_of(name) for name in names if is_category(name))
        costs = frozenset(COST_NAMES).intersection(column_of(name).casefold() for name in names)
        return cls(columns, columns - names, costs, frozenset(map(column_of, names)))

    def column_for(self, heading: str) -> str:
        """Return the name under which a table's column gives its features.

        That is its heading in lower case, unless the policies learnt it with capitals from a Vowpal Wabbit log, in
        which case matters.
        """
        if heading in self.all_columns:
            return heading
        return self._columns_by_folded_name.get(heading.casefold(), heading.casefold())

    @cached_property
    def _columns_by_folded_name(self) -> dict[str, str]:
        # Lower case sorts last, so it wins where the policies have a name in both cases.
        return {column.casefold(): column for column in sorted(self.all_columns)}


@dataclass(frozen=True)
class LogColumns:
    """The columns of one table, counted from 0, by what they hold.

    Attributes:
        names: The name of every column. Without a header they are 1, 2, 3 and so on.
        roles: The column of each role in USUAL_NAMES that the table has.
        policies: The column of each policy that is one, such as column:new_item.
        features: The columns that make up the context.
        categorical: The columns whose numbers are categories.
        known: What saved policies take for categories.
        has_costs: Whether the column of the reward holds a cost, of which the reward is the negative.
        needs_times: Whether the user named the column of times, so that a record is bad if its time is unreadable.
        counts: A column that may say how many events each row sums up; see counts.py.
        is_id_named: Whether the user named the column of ids.
    """

    names: tuple[str, ...]
    roles: dict[str, int]
    policies: dict[str, int]
    features: list[int]
    categorical: frozenset[int] = frozenset()
    known: KnownCategories = KnownCategories()
    has_costs: bool = False
    needs_times: bool = False
    counts: int | None = None
    is_id_named: bool = False

    @property
    def has_unconfirmed_ids(self) -> bool:
        """Whether the table has ids, and neither their heading nor the user says that they are the events'."""
        if "id" not in self.roles or self.is_id_named:
            return False
        return self.names[self.roles["id"]].casefold() == "id"

    def by_column(self) -> dict[int, str]:
        """Return what each column that is used holds, as the summary names it."""
        uses = dict.fromkeys(self.features, "feature")
        for use, column in (self.policies | self.roles).items():
            uses[column] = "cost" if use == "reward" and self.has_costs else use
        return uses


NO_COLUMNS = LogColumns(names=(), roles={}, policies={}, features=[])


def find_log_columns(
    schema: Schema, fields: Fields, known: KnownCategories, policies: Sequence[str]
) -> LogColumns:
    """Find the columns of a table of events, of served requests, or of feedback.

    Args:
        schema: The table.
        fields: The columns that the user has named.
        known: What saved policies take for categories.
        policies: The names of the policies that are columns.
    """
    if _is_feedback(schema, fields):
        roles = _find_roles(schema, fields, is_feedback=True)
        return LogColumns(_names_of(schema), roles, policies={}, features=[], has_costs=bool(fields.cost))
    policy_columns = {
        policy: schema.find(policy.partition(":")[2], f"--policy {policy}") for policy in policies
    }
    columns = _with_features(
        schema, fields, known, _find_roles(schema, fields, is_feedback=False), policy_columns
    )
    return replace(
        columns,
        has_costs=bool(fields.cost),
        needs_times=fields.time not in (None, FILE_ORDER),
        counts=_find_counts(fields, columns),
        is_id_named=bool(fields.id_column),
    )


def find_request_columns(schema: Schema, pool_column: str | None, known: KnownCategories) -> LogColumns:
    """Find the context, the pool and the id among the keys of requests. Any article or reward in them is ignored."""
    fields = Fields(pool=pool_column if pool_column and schema.named(pool_column) else None)
    columns = _with_features(schema, fields, known, _find_roles(schema, fields, is_feedback=False), {})
    roles = {role: column for role, column in columns.roles.items() if role in ("pool", "id")}
    return LogColumns(columns.names, roles, {}, columns.features, columns.categorical, known)


def require_event_columns(schema: Schema, columns: LogColumns) -> None:
    """Refuse a table that lacks the shown arm or the reward. With an id, one of them may be in another table."""
    has_action = "action" in columns.roles
    has_reward = "reward" in columns.roles
    has_id = "id" in columns.roles
    if (has_action and has_reward) or (has_id and (has_action or has_reward)):
        return

    if not has_reward:
        refuse_unnamed_cost(schema)
    looks_like_feedback = has_id and len(columns.names) <= MAX_FEEDBACK_COLUMNS
    if has_action or looks_like_feedback:
        raise InputError(no_such_column(schema.source, "reward"))
    message = no_such_column(schema.source, "action")
    if has_reward:
        message += "; feedback needs a column id"
    raise InputError(message)


def refuse_unnamed_cost(schema: Schema) -> None:
    """Refuse a table that has a cost. It is for tables that have no reward, and get none from feedback."""
    for column in schema.named(*COST_NAMES):
        name = _names_of(schema)[column]
        raise InputError(
            f"{schema.source} has a column {name!r} and no reward; --cost-column names a cost to minimise"
        )


def no_such_column(source: str, role: str) -> str:
    """Return the message for an input that has no column for this role."""
    usual = " or ".join(USUAL_NAMES[role][:3])
    return f"{source} has no column named {usual}; name it with --{role}-column"


def _is_feedback(schema: Schema, fields: Fields) -> bool:
    """Return whether a table has an id and no shown arm."""
    action = fields.action or "action"
    is_action_numbered = action.lstrip("-").isdigit()
    has_action = is_action_numbered or bool(schema.named(action, *USUAL_NAMES["action"]))
    return _has_ids(schema, fields) and not has_action


def _has_ids(schema: Schema, fields: Fields) -> bool:
    """Return whether a table has a column of ids, under the user's name for it or a usual one."""
    if fields.id_column == NO_ID_COLUMN:
        return False
    return bool(schema.named(fields.id_column or "id", *USUAL_NAMES["id"]))


def _find_roles(schema: Schema, fields: Fields, *, is_feedback: bool) -> dict[str, int]:
    """Return the column of each role that the table has.

    A column that the user named must be there, unless this table is only half of a log: a serving log has no rewards,
    and feedback has little else.
    """
    may_lack: set[str] = set()
    if all(schema.named(name) for name in ("id", "action", "propensity")):  # `recommend --log` writes these.
        may_lack.add("reward")
        if not schema.named(fields.cost or fields.reward or "reward", *USUAL_NAMES["reward"]):
            may_lack.add("id")  # A serving log keeps its `id`, whatever the feedback calls that.
    if is_feedback:
        may_lack |= {"action", "propensity", "pool", "time", "id"}
    if _has_ids(schema, fields) and schema.width <= MAX_FEEDBACK_COLUMNS:
        may_lack |= {"propensity", "pool", "time"}

    named = {
        "action": fields.action,
        "reward": fields.cost or fields.reward,
        "propensity": fields.propensity,
        "pool": fields.pool,
        "time": None if fields.time == FILE_ORDER else fields.time,
        "id": fields.id_column,
    }
    defaults = USUAL_NAMES | {"time": _usual_time_names(schema)}
    flags = {role: f"--{role}-column" for role in USUAL_NAMES}
    if fields.cost:
        defaults["reward"] = ()
        flags["reward"] = "--cost-column"
    if fields.id_column == NO_ID_COLUMN:
        del defaults["id"]

    roles = {}
    for role, usual_names in defaults.items():
        given = named.get(role) or None
        if given and role in may_lack and not schema.named(given):
            given = None
        column = find_column(schema, given, flags[role], usual_names)
        if column is not None:
            roles[role] = column
    return roles


def _usual_time_names(schema: Schema) -> tuple[str, ...]:
    """Return the default headings of the times. Beside a `date`, a `time` that has no dates is only the time of day."""
    has_full_time = any(schema.types[column : column + 1] == DATES for column in schema.named("time"))
    if has_full_time or not schema.named("date", "datetime"):
        return USUAL_NAMES["time"]
    return tuple(name for name in USUAL_NAMES["time"] if name != "time")


def _find_counts(fields: Fields, columns: LogColumns) -> int | None:
    """Return a column that may hold counts of events, unless the user has given it another use."""
    if "reward" not in columns.roles:
        return None
    taken = {
        *columns.roles.values(),
        *columns.policies.values(),
        *(columns.features if fields.features else ()),
    }
    reward_heading = columns.names[columns.roles["reward"]]
    for column, heading in enumerate(columns.names):
        if column not in taken and may_hold_counts(heading, reward_heading):
            return column
    return None


def _with_features(
    schema: Schema, fields: Fields, known: KnownCategories, roles: dict[str, int], policies: dict[str, int]
) -> LogColumns:
    """Choose the context's columns among those that have no other use."""
    names = _names_of(schema)
    taken = {*roles.values(), *policies.values(), *schema.blank}
    if fields.features:
        features = [column for column in schema.find_all(fields.features, "--columns") if column not in taken]
    else:
        # The likeliest column of times is no feature even if another orders the events.
        taken.update(schema.named(*USUAL_NAMES["time"])[:1])
        if fields.cost:  # A reward is known only afterwards, so it would give the cost away.
            taken.update(schema.named(*USUAL_NAMES["reward"]))
        # Likewise a cost, which is often paid by the click, would give the reward away.
        taken.update(schema.named(*(name for name in COST_NAMES if name not in known.costs)))
        features = _default_context(schema, names, taken)

    categorical = {column for column in features if known.column_for(names[column]) in known.columns}
    if fields.categorical:
        categorical.update(schema.find_all(fields.categorical, "--categorical"))
    return LogColumns(names, roles, policies, features, frozenset(categorical), known)


def _default_context(schema: Schema, names: Sequence[str], taken: Collection[int]) -> list[int]:
    """Return the columns that make up the context unless the user names some."""
    if schema.named("item_id"):
        # This is the Open Bandit Dataset, whose other columns describe items and slots, and not the visitor.
        user_features = [
            column
            for column, name in enumerate(names)
            if name.lower().startswith("user_feature_") and column not in taken
        ]
        if user_features:
            return user_features
    return [column for column in default_features(schema, taken) if not _ID_OR_TIME.fullmatch(names[column])]


def _names_of(schema: Schema) -> tuple[str, ...]:
    return schema.names or tuple(str(column + 1) for column in range(schema.width))
