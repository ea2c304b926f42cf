"""JSON Lines."""

import json
import re
from typing import Any


def looks_like_json(head: str) -> bool:
    """An array counts too, so that it is refused as JSON and not misread as something else."""
    return bool(re.match(r'\ufeff?(\s*#.*\n)*\s*(\[\s*)?\{\s*["}]', head))


def parse_object(line: bytes | str) -> dict[str, Any]:
    """Raises a ValueError that names the cause."""
    try:
        record = json.loads(line)  # It takes the NaN and the lone surrogates that Python itself writes.
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not a JSON object on one line ({getattr(error, 'msg', error)})") from None
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    return record
