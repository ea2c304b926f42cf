"""What a record says about its image. A month is a number: 12 × year + the month from 0."""

import io
import re
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from dmtool.errors import InputError

NO_MONTH = -1
MONTHS = 12 * 10_000  # A year has four digits.
FIRST_WEB_YEAR = 1990  # Earlier dates come from servers without a clock.


@dataclass(frozen=True)
class Sighting:
    url: str
    month: int
    crawled: str
    digest: str
    is_revisit: bool
    content_type: str
    refers_to: str  # The URL of a revisit's original.


def sighting(record: Any) -> Sighting | None:
    """For a successful response that says it is an image, or a revisit that may be of one."""
    headers, http = record.rec_headers, record.http_headers
    is_revisit, status = record.rec_type == "revisit", http and http.get_statuscode()
    content_type = (http and http.get_header("Content-Type", "").strip().strip("\"'").lower()) or ""
    if is_revisit:
        is_wanted = status in (None, "", "200", "203", "304") and (
            not content_type or content_type.startswith("image")
        )
    else:
        is_wanted = (
            record.rec_type == "response" and status in ("200", "203") and content_type.startswith("image")
        )
    if not is_wanted:
        return None
    url = headers.get_header("WARC-Target-URI") or headers.get_header("uri") or ""
    crawled = headers.get_header("WARC-Date") or headers.get_header("archive-date")
    digest = headers.get_header("WARC-Payload-Digest", "").lower()
    original = headers.get_header("WARC-Refers-To-Target-URI", "").strip("<>") or url
    return Sighting(
        url,
        month_of(http and http.get_header("Last-Modified")),
        crawled or "",
        digest,
        is_revisit,
        content_type,
        original,
    )


def payload(record: Any, most: int) -> bytes:
    """The body as a browser gets it, up to one byte past `most`."""
    for name in ("Transfer-Encoding", "Content-Encoding"):
        if value := record.http_headers.get_header(name):
            record.http_headers.replace_header(name, value.strip().lower())
    with redirect_stderr(
        io.StringIO()
    ):  # warcio prints what it cannot decompress, and the image then fails to decode.
        return record.content_stream().read(most + 1)


def month_of(text: str | None) -> int:
    """In UTC, from any of HTTP's three spellings, ISO 8601, ARC's 14 digits or Unix time."""
    text = (text or "").partition(";")[0].strip(" \"'")
    text = re.sub(r"(GMT|UTC) ?(?=[-+]\d)", "", re.sub(r"(?<=GMT),.*", "", text))
    for parse in (_from_digits,) if text.isdecimal() else (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
            return 12 * moment.year + moment.month - 1 if FIRST_WEB_YEAR <= moment.year < 2100 else NO_MONTH
    return NO_MONTH


def month_name(month: int) -> str:
    return f"{month // 12:04}-{month % 12 + 1:02}"


def month_number(name: str) -> int:
    found = re.fullmatch(r"(\d{4})[-/.](0?[1-9]|1[0-2])", name.strip())
    if not found:
        raise InputError(f"{name!r} is no month; write it as 2014-03")
    return 12 * int(found[1]) + int(found[2]) - 1


def host_of(url: str) -> str:
    found = _HOST.match(url)
    return found[1].lower().rstrip(".").removeprefix("www.") if found else ""


_HOST = re.compile(r"\w+://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)")


def _from_digits(text: str) -> datetime:
    if re.fullmatch(r"\d{9,10}", text):
        return datetime.fromtimestamp(int(text), UTC)
    return datetime.strptime(text[:12] if re.fullmatch(r"\d{12,17}", text) else "", "%Y%m%d%H%M")
