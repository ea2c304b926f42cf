"""Dates as servers and crawlers write them. A month is a number: 12 × year + the month from 0."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from dmtool.errors import InputError

NO_MONTH = -1
MONTHS = 12 * 10_000  # A year has four digits.
FIRST_WEB_YEAR = 1990  # Earlier dates come from servers without a clock.

_MONTH_NAMES = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_HTTP_DATE = re.compile(rf"\w{{3}}, (\d\d) ({_MONTH_NAMES}) (\d{{4}}) ([\d:]{{8}}) GMT")
_NOISE = re.compile(r"(?<=GMT),.*|(GMT|UTC) ?(?=[-+]\d)")


def time_of(text: str | None) -> int:
    """Unix time, from any of HTTP's three spellings, ISO 8601, ARC's 14 digits or itself. 0 for nonsense."""
    if not text:
        return 0
    if usual := _HTTP_DATE.fullmatch(text):  # A short cut, since the general parser is slow.
        text = f"{usual[3]}-{_MONTH_NAMES.index(usual[2]) // 4 + 1:02}-{usual[1]}T{usual[4]}Z"
    text = _NOISE.sub("", text.partition(";")[0].strip(" \"'"))
    for parse in (_from_digits,) if text.isdecimal() else (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text)
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return int(moment.timestamp()) if FIRST_WEB_YEAR <= moment.year < 2100 else 0
    return 0


def month_at(seconds: float) -> int:
    """In UTC."""
    if not 365 * 86_400 < seconds < 4.1e9:
        return NO_MONTH
    moment = time.gmtime(seconds)
    return 12 * moment.tm_year + moment.tm_mon - 1


def month_name(month: int) -> str:
    return f"{month // 12:04}-{month % 12 + 1:02}"


def month_number(name: str) -> int:
    found = re.fullmatch(r"(\d{4})[-/.](0?[1-9]|1[0-2])", name.strip())
    if not found:
        raise InputError(f"{name!r} is no month; write it as 2014-03")
    return 12 * int(found[1]) + int(found[2]) - 1


def _from_digits(text: str) -> datetime:
    if re.fullmatch(r"\d{9,10}", text):
        return datetime.fromtimestamp(int(text), UTC)
    return datetime.strptime(
        text.ljust(14, "0")[:14] if re.fullmatch(r"\d{12,17}", text) else "", "%Y%m%d%H%M%S"
    )
