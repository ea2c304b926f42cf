"""Counts and lists, as the sentences of messages and summaries spell them."""

from collections.abc import Sequence


def counted(count: int, singular: str, plural: str = "") -> str:
    """Return the count with its noun, such as "1 row" or "1,200 rows". Give `plural` if it is irregular."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def listed(names: Sequence[str], limit: int) -> str:
    """Join the first `limit` names with commas, and count the rest, as in "a, b and 3 more"."""
    shown = ", ".join(names[:limit])
    if len(names) > limit:
        return f"{shown} and {len(names) - limit:,} more"
    return shown


def abridged(names: Sequence[str], limit: int) -> str:
    """Join the first `limit` names with commas, and mark that there are more, as in "a, b, ..."."""
    if len(names) > limit:
        return ", ".join([*names[:limit], "..."])
    return ", ".join(names)
