"""The tokeniser of JSON, beside Python's json module."""

import json

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from dmtool.io.columns import LIST, MISSING, NUMBER, TEXT
from dmtool.io.formats.jsonl import Json
from dmtool.io.strings import Strings

scalars = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e300, 1e300) | st.text()
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12
)
PIECES = [
    '"',
    "\\",
    "u00e9",
    "a",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    " ",
    "1",
    "-",
    ".",
    "e",
    "null",
    '"k":',
    "\t",
]


def decoded(column):
    """Return a column's only value as a Python object, by way of the column's own methods."""
    (kind,) = column.kinds()
    if kind == MISSING:
        return None
    if kind == NUMBER:
        return column.numbers()[0]
    if kind == TEXT:
        return column.texts().tolist()[0]
    if kind == LIST:
        items = column.items()[1]
        return [decoded(items[np.array([place])]) for place in range(len(items))]
    return {key: decoded(field) for key, field in column.fields().items()}


@given(values, st.booleans(), st.sampled_from([None, 1]))
@example("long " * 40 + "\n😀" * 40, True, None)
def test_values_are_those_of_the_json_module(value, is_ascii, indent):
    column = Json.of(Strings.of([json.dumps(value, ensure_ascii=is_ascii, indent=indent)]))
    assert not column.members()[3].any() and decoded(column) == value


@given(
    st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join), min_size=30, max_size=30)
)
def test_what_is_invalid_is_what_the_json_module_refuses(texts):
    def is_refused(text):
        try:
            json.loads(text)
        except ValueError:
            return True
        return False

    texts = [text for text in [*texts, *(f"[{text}]" for text in texts)] if "-null" not in text]
    lines = Strings.side_by_side([Strings.of(texts)], ["", "\n"])
    found = Json.of(Strings(lines.data, lines.starts, lines.ends - 1)).members()[3]
    assert found.tolist() == list(map(is_refused, texts))


def test_a_lone_surrogate_stays_an_escape():
    assert Json.of(Strings.of([r'"a\ud800b\ude00"'])).texts().tolist() == [r"a\ud800b\ude00"]
