"""Dates as servers and crawlers write them, and months as numbers.

A month's number is 12 × its year, plus 0 for January up to 11 for December. All times are in UTC.
"""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError
from dmtool.io import Strings

NO_TIME = 0
NO_MONTH = -1
# Every month's number is below this, since a year has four digits.
MONTH_LIMIT = 12 * 10_000

# A header's date outside these years comes from a server without a working clock.
WEB_YEARS = range(1990, 2100)
# A file may be older than the web. But a Unix time in 1970 is an unset clock, and one near 2100 is a wrong one.
EARLIEST_TIME = 365 * 86_400  # The start of 1971.
LATEST_TIME = 4.1e9  # December 2099.

_MONTH_ABBREVIATIONS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_USUAL_HTTP_DATE = re.compile(
    rf"\w{{3}}, (\d\d) ({'|'.join(_MONTH_ABBREVIATIONS)}) (\d{{4}}) ([\d:]{{8}}) GMT"
)
# Parsers are confused by a second date after the first, and by a zone's name before its offset, as in GMT+0200.
_CONFUSING_PARTS = re.compile(r"(?<=GMT),.*|(GMT|UTC) ?(?=[-+]\d)")


def time_of(text: str | None) -> int:
    """Return the Unix time of a date, or NO_TIME if it is missing or makes no sense.

    The date may be in any of HTTP's three spellings, in ISO 8601, in ARC's 14 digits, or a Unix time itself.
    """
    if not text:
        return NO_TIME
    if usual := _USUAL_HTTP_DATE.fullmatch(text):
        # The parser of HTTP dates is slow, so nearly all of them are respelt for the fast parser of ISO 8601.
        day, month, year, clock = usual.groups()
        text = f"{year}-{_MONTH_ABBREVIATIONS.index(month) + 1:02}-{day}T{clock}Z"
    without_parameters = text.partition(";")[0]
    text = _CONFUSING_PARTS.sub("", without_parameters.strip(" \"'"))

    parsers = [_parse_digits] if text.isdecimal() else [datetime.fromisoformat, parsedate_to_datetime]
    for parse in parsers:
        with suppress(ValueError, OverflowError):
            moment = parse(text)
            if moment.year not in WEB_YEARS:
                return NO_TIME
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=UTC)
            return int(moment.timestamp())
    return NO_TIME


def month_of(year: int, month_of_year: int) -> int:
    """Return the number of a month, where `month_of_year` runs from 1 to 12."""
    return 12 * year + month_of_year - 1


def month_at(unix_time: float) -> int:
    """Return the month of a Unix time, or NO_MONTH if no real date has that time."""
    if not EARLIEST_TIME < unix_time < LATEST_TIME:
        return NO_MONTH
    moment = time.gmtime(unix_time)
    return month_of(moment.tm_year, moment.tm_mon)


def month_name(month: int) -> str:
    """Spell a month as YYYY-MM."""
    return f"{month // 12:04}-{month % 12 + 1:02}"


def month_names(months: Array) -> Strings:
    """Spell each of many months as YYYY-MM, and NO_MONTH as an empty string."""
    distinct, codes = np.unique(months, return_inverse=True)
    names = ["" if month == NO_MONTH else month_name(month) for month in distinct.tolist()]
    return Strings.of(names)[codes]


def parse_month(name: str) -> int:
    """Return the number of a month that is spelt like 2014-03 or 2014/3, and refuse anything else."""
    match = re.fullmatch(r"(\d{4})[-/.](0?[1-9]|1[0-2])", name.strip())
    if not match:
        raise InputError(f"{name!r} is no month; write it as 2014-03")
    return month_of(int(match[1]), int(match[2]))


def _parse_digits(text: str) -> datetime:
    """Parse a Unix time, or ARC's YYYYMMDDhhmmss, which may lack its seconds or have fractions of them."""
    if len(text) in (9, 10):  # Every Unix time in WEB_YEARS has so many digits.
        return datetime.fromtimestamp(int(text), UTC)
    if 12 <= len(text) <= 17:
        return datetime.strptime(text.ljust(14, "0")[:14], "%Y%m%d%H%M%S")
    raise ValueError(f"{text} is no date")
