"""JSON Lines."""

import re
from typing import Any

import msgspec

_decode = msgspec.json.Decoder().decode


def looks_like_json(head: str) -> bool:
    """An array counts too, so that it is refused as JSON and not misread as something else."""
    return bool(re.match(r'\ufeff?(\s*#.*\n)*\s*(\[\s*)?\{\s*["}]', head))


def parse_object(line: bytes | str) -> dict[str, Any]:
    """Raises a ValueError that names the cause."""
    try:
        record = _decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not a JSON object on one line ({error})") from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    return record
