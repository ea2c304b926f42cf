"""A column's type, from its name and a sample of its cells."""

import re
from collections.abc import Sequence

from dmtool.io.columns import NUMBER_PATTERN, is_missing, is_number
from dmtool.io.schema import CATEGORIES, DATES, IDS, NUMBERS, TEXTS, VECTORS

ID_NAME = re.compile(r"(?i).*id|id[_ .-].*|index")
FEW_VALUES = 30

_PLAIN_WORD = re.compile(
    r"(?i)(paid|acid|valid|grid|hybrid|fluid|liquid|solid|humid|lipid|rapid|covid|thyroid|(?<![a-z])(a|b|k|m)id)$"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"([T ,]+\d\d?:\d\d[\d:.]*( ?[ap]m)?( ?[a-z]{1,4}| ?[-+][\d:]{2,5})?)?",
    re.IGNORECASE,
)
# (1.5) is an accountant's negative number, and 12 34 56 78 a telephone's.
_VECTOR = re.compile(
    rf"\[\s*(np\.float|{NUMBER_PATTERN}[\s,;\]])|(?:[({{]\s*|(?=.*\.))({NUMBER_PATTERN}[ ,;]+){{2}}[-+.\d]"
)


def column_type(name: str, cells: Sequence[str]) -> str:
    """Most cells decide. A stray word among numbers is then a bad record, and not a category."""
    words = [cell for cell in cells if not is_number(cell)]
    numbers, words = len(cells) - len(words), [word for word in words if not is_missing(word)]
    if is_id(name, cells):
        return IDS
    is_scale = len(set(cells)) <= FEW_VALUES and len(words) >= max(
        3, len(cells) / 10
    )  # Such as 1, 2, 3 and 4+.
    if numbers > len(words) and not (is_scale and 2 * len(set(cells)) <= len(cells)):
        return NUMBERS
    for type, test in ((DATES, _DATE.fullmatch), (VECTORS, _VECTOR.match)):
        if 2 * sum(bool(test(word)) for word in words) > len(words):
            return type
    return TEXTS if 2 * len(set(words)) > len(words) and any(" " in word for word in words) else CATEGORIES


def is_id(name: str, cells: Sequence[str]) -> bool:
    """One that is named like CustomerID and never repeats. A measurement with such a name has fractions."""
    if _PLAIN_WORD.search(name) or not (ID_NAME.fullmatch(name) and len(set(cells)) == len(cells) > 0):
        return False
    return not any(is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
