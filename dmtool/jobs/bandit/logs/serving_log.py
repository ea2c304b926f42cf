"""The log that `recommend --log` writes: its lines, and how one is read whose writer was killed."""

import json
import re
from collections.abc import Mapping
from typing import Any

import orjson

from dmtool.engine import Scratch
from dmtool.errors import Doubt, ignoring_damage
from dmtool.io.appending import TornEnd, find_torn_end, holding_file_lock
from dmtool.io.compression import codec_of, stream_decoder
from dmtool.io.sources import BLOCK_BYTES, HEAD_BYTES, File
from dmtool.jobs.bandit.logs.columns import USUAL_NAMES
from dmtool.locations import local_path

# A request is logged without these keys, since they would be read as those that the log adds, or as its reward.
RESERVED_KEYS = {name for role in ("action", "reward", "propensity", "id") for name in USUAL_NAMES[role]}

_FIRST_LINE = re.compile(rb'\{"id": "[^\n]*, "propensity": [-+.e0-9]+\}\n')


def without_reserved_keys(request: Mapping[str, Any]) -> dict[str, Any]:
    """Return what is logged of a request."""
    return {key: value for key, value in request.items() if key.casefold() not in RESERVED_KEYS}


def log_line(request: str, article: str | float, request_id: str | None, propensity: float | None) -> bytes:
    """Return a request's line of the log. Its members are copied as text, and so stay as they are spelled."""
    members = request.strip()[1:-1].strip().encode()  # This is what stands between the braces.
    if members:
        members += b", "
    # orjson is quicker, but cannot write an integer of more than 64 bits.
    action = orjson.dumps(article) if isinstance(article, str) else json.dumps(article).encode()
    # In bytes, %a gives the `repr`, which for a float is valid JSON with all its digits.
    return b'{"id": %s, %s"action": %s, "propensity": %a}\n' % (
        orjson.dumps(request_id),
        members,
        action,
        propensity,
    )


class TornLogs:
    """Has serving logs read without their torn ends. Any other file that is cut off is still refused.

    Attributes:
        notes: A sentence on each log that had one.
    """

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self.notes: list[str] = []

    def mended(self, file: File) -> File:
        """Return the file itself, or a mended copy in scratch if it is a local serving log with a torn end."""
        path = local_path(file.location) if file.size else None
        torn = _torn_end_of_serving_log(path) if path else None
        if path is None or torn is None or torn.rest == b"\n":  # A line may well lack its break.
            return file

        with open(path, "rb") as original, self._scratch.new_file() as copy:
            for start in range(0, torn.whole_bytes, BLOCK_BYTES):
                copy.write(original.read(min(BLOCK_BYTES, torn.whole_bytes - start)))
            copy.write(torn.rest)
        self.notes.append(Doubt(f"{file.name} ends in the middle of a request, which is left out."))
        return file._replace(location=copy.name, size=torn.whole_bytes + len(torn.rest))


def _torn_end_of_serving_log(path: str) -> TornEnd | None:
    with ignoring_damage(), open(path, "rb") as file:  # The file's reader will report any damage.
        head = file.read(HEAD_BYTES)
        codec = codec_of(head)
        if _FIRST_LINE.match(stream_decoder(codec).decompress(head, HEAD_BYTES) if codec else head):
            with holding_file_lock(file):
                return find_torn_end(file, codec)
    return None
