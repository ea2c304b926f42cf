"""The categories or the words of one column: as a batch has them, and as a vocabulary that a model keeps."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array, groups_of
from dmtool.io import Strings
from dmtool.io.columns import TRUTH_VALUES, is_gap, tidied
from dmtool.io.labels import class_key
from dmtool.kernels.hashing import encode
from dmtool.text.ngrams import spelled_words

MAX_TERMS = 1 << 20  # Of one column. The rarest are left out.
ROWS_PER_CATEGORY = 10  # With fewer, a category that occurs once is left out.

_REAL_WORDS = ("na", "none")  # Among categories, they may mean North America or none at all.
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~\u2010-\u205e\u3001-\u3003]+|\S")


@dataclass(frozen=True)
class Terms:
    """One batch's. Each of `rows` has the distinct term `codes`, `counts` times."""

    hashes: Array
    spellings: Strings
    rows: Array
    codes: Array
    counts: Array

    @classmethod
    def of_categories(cls, cells: Strings) -> "Terms":
        """Spellings count as one category where they would as one label. A gap is the empty category."""
        spellings, codes = cells.categories()
        spellings = [
            "" if is_gap(own) and own.lower() not in _REAL_WORDS else own for own in map(tidied, spellings)
        ]
        hashes = Strings.of(map(_key, spellings)).hashes()
        firsts, merged = encode(hashes)
        rows = np.arange(len(cells), dtype=np.int32)
        return cls(
            hashes[firsts], Strings.of(spellings)[firsts], rows, merged[codes], np.ones(len(cells), np.uint8)
        )

    @classmethod
    def of_words(cls, texts: Strings) -> "Terms":
        hashes, offsets, spellings = spelled_words(texts)
        firsts, codes = encode(hashes)
        pairs, counts = np.unique(
            np.repeat(np.arange(len(texts)), np.diff(offsets)) << 32 | codes, return_counts=True
        )
        rows, codes = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        return cls(hashes[firsts], spellings[firsts].packed(), rows, codes, counts.astype(np.int32))


@dataclass(frozen=True)
class Vocabulary:
    hashes: Array  # Ascending. Each term is a feature.
    names: Strings
    idf: Array | None  # For words.

    @classmethod
    def of(cls, batches: Sequence[Terms], rows: int, are_words: bool) -> "Vocabulary":
        every = np.concatenate([terms.hashes for terms in batches])
        hashes, firsts, codes = np.unique(every, return_index=True, return_inverse=True)
        counts = np.bincount(
            codes, np.concatenate([np.bincount(t.codes, minlength=len(t.hashes)) for t in batches])
        )
        is_kept = (counts > 1) | (
            are_words or len(hashes) <= max(rows / ROWS_PER_CATEGORY, ROWS_PER_CATEGORY)
        )
        is_filled = hashes != 0  # That is the empty text's hash.
        if (
            not are_words and 2 * counts[is_kept & is_filled].sum() < counts[is_filled].sum()
        ):  # Ids, names or free text.
            is_kept[:] = False
        is_kept[(-counts).argsort(kind="stable")[MAX_TERMS:]] = False
        names = _spellings(batches, firsts[is_kept])
        if not are_words:
            return cls(hashes[is_kept], Strings.of(names), None)
        words = (found[0].lower() if (found := _WORD.match(name)) else name for name in names)
        return cls(hashes[is_kept], Strings.of(words), np.log((1 + rows) / (1 + counts[is_kept])) + 1)

    def __len__(self) -> int:
        return len(self.hashes)

    def features(self, terms: Terms) -> tuple[Array, Array, Array]:
        """Rows, features and values. A term that training never saw has none.

        A word's value is (1 + ln count) × idf, and a row's words together have length 1.
        """
        places = self.hashes.searchsorted(terms.hashes)
        is_known = np.append(self.hashes, np.uint64(1))[places] == terms.hashes
        is_known = (is_known & (places < len(self)))[terms.codes]
        rows, features = terms.rows[is_known], places[terms.codes[is_known]]
        if self.idf is None:
            return rows, features, np.ones(len(rows))
        values = (1 + np.log(terms.counts[is_known])) * self.idf[features]
        return rows, features, values / np.sqrt(np.bincount(rows, values**2))[rows]


def _key(category: str) -> str:
    number, word = class_key(unicodedata.normalize("NFKC", category).removesuffix("."))
    number = TRUTH_VALUES.get(word, number)
    return word if number == np.inf else str(int(number) if number % 1 == 0 else number)


def _spellings(batches: Sequence[Terms], places: Array) -> list[str]:
    """Of the terms at these places among all the batches' distinct ones."""
    starts = np.cumsum([0, *(len(terms.hashes) for terms in batches)])
    owners, names = starts.searchsorted(places, "right") - 1, np.empty(len(places), object)
    for group in groups_of(owners):
        owner = owners[group[0]]
        names[group] = batches[owner].spellings[places[group] - starts[owner]].tolist()
    return names.tolist()
