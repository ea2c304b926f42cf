"""JSON Lines."""

from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


def parse_object(line: bytes | str) -> dict[str, Any]:
    """Raises a ValueError that names the cause."""
    try:
        record = _decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a JSON object on one line ({error})") from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    return record
