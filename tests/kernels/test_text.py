import re

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from dmtool.io.strings import Strings, padded
from dmtool.kernels.text import find_lines, hash_tokens

PIECES = ["a", "b7", "é", "x" * 9, "y" * 63, " ", "\t", ",", '"', "\n", "\r", "\r\n"]
texts = st.lists(st.sampled_from(PIECES), max_size=120).map("".join).map(str.encode)


@given(texts)
def test_lines_are_those_of_splitlines(text):
    found = [text[start:end] for start, end in zip(*find_lines(padded(text)), strict=True)]
    assert found == [line for line in text.splitlines() if line.strip()]


@given(texts, st.sampled_from(" ,"))
@example(b"id " + b"ab c " * 3000, " ")
@example(b"a" * 64, " ")
def test_tokens_are_those_of_a_regular_expression(text, separator):
    data = padded(text)
    starts, ends, *_ = find_lines(data)
    hashes = np.empty((ends - starts).sum() // 2 + 1, np.uint64)
    offsets = hash_tokens(data, starts, ends, ord(separator), hashes)
    for line, (start, end) in enumerate(zip(starts, ends, strict=True)):
        tokens = re.findall(r"\S+" if separator == " " else r'[^\s,"[\]]+', text[start:end].decode())
        assert hashes[offsets[line] : offsets[line + 1]].tolist() == Strings.of(tokens).hashes().tolist()


def test_similar_tokens_get_different_hashes():
    tokens = [f"{prefix}{number}" for prefix in ("", "0", "shingle_", "x" * 15) for number in range(50_000)]
    assert len(set(Strings.of(tokens).hashes().tolist())) == len(tokens)
