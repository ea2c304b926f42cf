"""Hashes of words and characters, and of their n-grams, straight from UTF-8.

A unit is a word or a character. Its hash is built from chunks, where a chunk is a 64-bit integer that holds either
up to eight ASCII characters or one other character. A plain word can thus be loaded eight bytes at a time, and
still get the same hash as any spelling of it that has to be normalised character by character.

A block is 64 bytes of text, and a mask is a 64-bit integer with a bit for each byte of a block.
"""

from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import (
    BLOCK,
    load_word,
    low_bits,
    mask_at_most,
    mask_equal,
    trailing_zeros,
    without_lowest_bit,
)
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.kernels.text import LAST_ASCII, LIST_BITS_ROOM, list_bits
from dmtool.text.forms import (
    BLANK,
    KIND_BITS,
    LETTER,
    MARK,
    PUNCTUATION,
    STANDALONE,
    UNORDERED_MARK,
    NormalForms,
    decode_character,
)
from dmtool.text.operators import ASCII_OPERATORS, is_between_numbers, operator_of

# These are the units into which a text can be cut.
WORDS = 0
WORDS_AND_PUNCTUATION = 1
CHARACTERS = 2

# An n-gram's hash is a polynomial in this base. The units' hashes are well mixed, so a small and quick one will do.
NGRAM_BASE = 3

# `hash_words` hashes its tokens once it has found this many. It is a rule of thumb: enough for long vector loops, and
# few enough to stay in the processor's cache.
TOKENS_AT_ONCE = 1024

_LAST_CONTINUATION_BYTE = 0xBF  # In UTF-8, each byte above this starts a character beyond ASCII.
_ASCII_SYMBOLS = tuple(b"$+<=>^`|~")  # These are the standalone characters of ASCII.
_CARET = ord("^")
_LOWER_A, _LOWER_Z = b"az"
_UPPER_A, _UPPER_Z = b"AZ"
_ZERO, _NINE = b"09"
_CASE_BITS = 0x2020202020202020  # Setting these turns capitals into small letters, and leaves digits alone.
_NON_ASCII_BITS = 0x8080808080808080
_NOWHERE = (0, 0)  # Giving this empty stretch as the document turns operators off, since it has no numbers.
_LONGEST_PLAIN_TOKEN = 16  # That is two chunks.


class TokenBuffer(NamedTuple):
    """Working room for the tokens that `hash_words` hashes at once.

    Attributes:
        starts: Where each token starts.
        ends: Where each token ends.
        first_words: Each token's first eight bytes. For a plain token, its hash then replaces them.
        second_words: Each token's next eight bytes.
        is_plain: Whether a token is short and all ASCII, so that it can be hashed without `NormalForms`.
    """

    starts: Array
    ends: Array
    first_words: Array
    second_words: Array
    is_plain: Array

    @classmethod
    def empty(cls) -> "TokenBuffer":
        """Allocate a buffer."""
        size = TOKENS_AT_ONCE + LIST_BITS_ROOM
        return cls(
            starts=np.zeros(size, np.int64),
            ends=np.zeros(size, np.int64),
            first_words=np.zeros(size, np.uint64),
            second_words=np.zeros(size, np.uint64),
            is_plain=np.zeros(size, np.uint8),
        )


@kernel
def count_code_points(data: Array, starts: Array, ends: Array, counts: Array, distinct: Array) -> int:
    """Count the characters beyond ASCII in some spans of padded text.

    Args:
        data: The padded text.
        starts: Where each span starts.
        ends: Where each span ends.
        counts: Zeros, indexed by code point. Receives how often each occurs.
        distinct: Receives the code points that occur. It needs one spare entry.

    Returns:
        How many distinct code points there are.
    """
    distinct_count = 0
    for span in range(len(starts)):
        for block in range(starts[span], ends[span], BLOCK):
            first_bytes = ~mask_at_most(data, block, _LAST_CONTINUATION_BYTE)
            first_bytes &= low_bits(min(ends[span] - block, BLOCK))
            while first_bytes:
                code, _ = decode_character(data, block + trailing_zeros(first_bytes))
                first_bytes = without_lowest_bit(first_bytes)
                # To avoid a branch, every code point is written, but only a new one is kept.
                distinct[distinct_count] = code
                distinct_count += counts[code] == 0
                counts[code] += 1
    return distinct_count


@kernel
def hash_units(
    data: Array,
    starts: Array,
    ends: Array,
    forms: NormalForms,
    unit: int,
    hashes: Array,
    offsets: Array,
    places: Array | None,
) -> None:
    """Normalise documents character by character, and hash their words or characters.

    Args:
        data: The padded text.
        starts: Where each document starts.
        ends: Where each document ends.
        forms: The normal form of every character that occurs.
        unit: WORDS, WORDS_AND_PUNCTUATION or CHARACTERS.
        hashes: Receives the hashes of all the units.
        offsets: Zeros, one more than there are documents. Receives the offsets of each document's hashes.
        places: If given, receives where each unit starts in `data`. A blank gets the place of the unit after it.
    """
    for document in range(len(starts)):
        offsets[document + 1] = _append_units(
            data, starts[document], ends[document], forms, unit, hashes, offsets[document], places, None
        )


@inlined
def _append_units(
    data: Array,
    at: int,
    end: int,
    forms: NormalForms,
    unit: int,
    hashes: Array,
    count: int,
    places: Array | None,
    document: tuple[int, int] | None,
) -> int:
    """Append the hash of each unit of one span to `hashes[:count]`, and return the new count.

    `document`, if given, is the stretch of `data` in which an operator looks for its two numbers.
    """
    first_count = count
    state = u64(0)  # This is the hash of the current unit's finished chunks.
    chunk = u64(0)  # This is its unfinished chunk. It is 0 only between units.
    accents = u64(0)  # This is the sum of the hashes of the unordered marks on that chunk.
    is_in_word = False
    is_after_gap = False
    while at < end:
        start = at
        code, at = decode_character(data, at)
        for place in range(forms.spans[u64(code), 0], forms.spans[u64(code), 1]):
            entry = u64(forms.entries[u64(place)])
            kind = entry & u64((1 << KIND_BITS) - 1)
            code_point = entry >> u64(KIND_BITS)
            if document is not None and kind == PUNCTUATION:
                operator = operator_of(i64(code_point))
                if operator and is_between_numbers(data, forms, (start, at), document):
                    kind = u64(STANDALONE)
                    code_point = u64(operator)
            if kind == UNORDERED_MARK and chunk:
                accents += mix(entry)
                continue

            if (kind == LETTER and is_in_word) or (kind == MARK and chunk):
                # The unit goes on. Only an ASCII character can join the current chunk, and only if the chunk has no
                # accents and its lowest byte is still free. Otherwise the chunk is finished.
                if accents or code_point > LAST_ASCII or chunk & u64(0xFF):
                    state = mix((state + accents) ^ chunk)
                    chunk = u64(0)
                    accents = u64(0)
            else:
                # Any unit so far ends here.
                if chunk:
                    hashes[u64(count)] = mix((state + accents) ^ chunk)
                    count += 1
                is_gap = kind == BLANK or (kind == PUNCTUATION and unit == WORDS)
                if unit == CHARACTERS and is_after_gap and not is_gap and count > first_count:
                    hashes[u64(count)] = mix(u64(BLANK))  # The blanks between two characters count as one.
                    if places is not None:
                        places[u64(count)] = start
                    count += 1
                state = u64(0)
                chunk = u64(0)
                accents = u64(0)
                is_in_word = kind == LETTER and unit != CHARACTERS
                is_after_gap = is_gap
                if is_gap:
                    continue
                if places is not None:
                    places[u64(count)] = start

            if code_point <= LAST_ASCII:
                chunk >>= u64(8)  # A chunk fills from its highest byte down.
                chunk |= code_point << u64(56)
            else:
                chunk = (entry << u64(8)) | u64(0xFF)  # The lowest byte marks the chunk as full.
    if chunk:
        hashes[u64(count)] = mix((state + accents) ^ chunk)
        count += 1
    return count


@kernel
def hash_words(
    data: Array,
    starts: Array,
    ends: Array,
    forms: NormalForms,
    hashes: Array,
    offsets: Array,
    tokens: TokenBuffer,
    places: Array | None,
    has_operators: bool,
) -> None:
    """Give the result of `hash_units` for WORDS, but faster. The forms must be those of ordinary text.

    It finds tokens a block at a time. A token is a symbol, or a run of letters, digits and bytes beyond ASCII. Most
    tokens are plain words, which are hashed with vector code. Only the others go character by character.

    `places`, if given, receives where each word starts in `data`. If `has_operators`, an operator between two numbers
    is a word too, which it never is for `hash_units`.
    """
    count = 0
    for document in range(len(starts)):
        end = ends[document]
        around_operators = (starts[document], end) if has_operators else _NOWHERE
        started = 0  # So many tokens in the buffer have started,
        ended = 0  # and so many of them have ended.
        run_carry = u64(0)  # The two carries hold the last bit of the previous block's masks.
        symbol_carry = u64(0)
        for at in range(starts[document], end, BLOCK):
            in_run, is_symbol = _classify_block(data, at, end, forms, around_operators)
            follows_run = (in_run << u64(1)) | run_carry
            follows_symbol = (is_symbol << u64(1)) | symbol_carry
            started = list_bits((in_run & ~follows_run) | is_symbol, at, tokens.starts, started)
            ended = list_bits((follows_run & ~in_run) | follows_symbol, at, tokens.ends, ended)
            run_carry = in_run >> u64(63)
            symbol_carry = is_symbol >> u64(63)
            if end - at <= BLOCK:  # The end of the document ends any token that is still open.
                tokens.ends[ended] = end
                ended = started
            elif ended < TOKENS_AT_ONCE:
                continue

            # Copy the hashes of the plain tokens a stretch at a time, and normalise each token in between. One
            # mask covers BLOCK tokens, so a stretch of that length may be followed by more plain ones.
            _hash_plain_tokens(data, tokens, ended)
            token = 0
            while token < ended:
                plain_count = min(trailing_zeros(mask_equal(tokens.is_plain, token, 0)), ended - token)
                for place in range(u64(plain_count)):
                    hashes[u64(count) + place] = tokens.first_words[u64(token) + place]
                    if places is not None:
                        places[u64(count) + place] = tokens.starts[u64(token) + place]
                token += plain_count
                count += plain_count
                if plain_count < BLOCK and token < ended:
                    start = tokens.starts[token]
                    count = _append_units(
                        data, start, tokens.ends[token], forms, WORDS, hashes, count, places, around_operators
                    )
                    token += 1

            # A token that has started but not ended moves to the front of the buffer.
            tokens.starts[0] = tokens.starts[ended]
            started -= ended
            ended = 0
        offsets[document + 1] = count


@inlined
def _mask_between(data: Array, at: int, lowest: int, highest: int) -> Any:
    return mask_at_most(data, at, highest) & ~mask_at_most(data, at, lowest - 1)


@inlined
def _classify_block(
    data: Array, at: int, end: int, forms: NormalForms, document: tuple[int, int]
) -> tuple[Any, Any]:
    """Return two masks of the block's bytes before `end`: those that join into runs, and those that are symbols.

    A symbol before a byte beyond ASCII may carry an accent, so it counts as part of a run. An operator
    between two numbers of the `document` is a symbol.
    """
    in_document = low_bits(min(end - at, BLOCK))
    next_in_document = in_document if end - at > BLOCK else in_document >> u64(1)
    may_have_accent = ~mask_at_most(data, at + 1, LAST_ASCII) & next_in_document
    symbols = u64(0)
    for symbol in _ASCII_SYMBOLS:
        symbols |= mask_equal(data, at, symbol)
    letters = _mask_between(data, at, _LOWER_A, _LOWER_Z) | _mask_between(data, at, _UPPER_A, _UPPER_Z)
    # Most hyphens and slashes follow a letter, and so need no closer look.
    symbols |= _operators_among(data, at, in_document & ~(letters << u64(1)), forms, document)
    digits = _mask_between(data, at, _ZERO, _NINE)
    beyond_ascii = ~mask_at_most(data, at, LAST_ASCII)
    in_run = letters | digits | beyond_ascii | (symbols & may_have_accent)
    return in_run & in_document, symbols & ~may_have_accent & in_document


@inlined
def _operators_among(
    data: Array, at: int, suspects: Any, forms: NormalForms, document: tuple[int, int]
) -> Any:
    """Return the mask of those of a block's `suspects` that are operators between two numbers."""
    signs = u64(0)
    for sign in ASCII_OPERATORS:
        signs |= mask_equal(data, at, sign)
    signs &= suspects
    operators = u64(0)
    while signs:
        bit = i64(trailing_zeros(signs))
        signs = without_lowest_bit(signs)
        if is_between_numbers(data, forms, (at + bit, at + bit + 1), document):
            operators |= u64(1) << u64(bit)
    return operators


@inlined
def _hash_plain_tokens(data: Array, tokens: TokenBuffer, count: int) -> None:
    """Find out which of the first `count` tokens are plain, and leave their hashes in `first_words`."""
    starts, ends, first_words, second_words, is_plain = tokens
    for token in range(count):
        first_words[token] = load_word(data, starts[token])
        second_words[token] = load_word(data, starts[token] + 8)

    # This loop has no scattered loads and no real branches, so it vectorises.
    for token in range(count):
        length = ends[token] - starts[token]
        # Shifting up drops the bytes after the token, and gives the chunks that `_append_units` would build.
        first_shift = u64((8 * max(8 - length, 0)) & 63)
        second_shift = u64((8 * (16 - length)) & 63)
        first_chunk = (first_words[token] | u64(_CASE_BITS)) << first_shift
        second_chunk = (second_words[token] | u64(_CASE_BITS)) << second_shift if length > 8 else u64(0)
        is_ascii = (first_chunk | second_chunk) & u64(_NON_ASCII_BITS) == u64(0)
        is_caret = first_words[token] & u64(0xFF) == u64(_CARET)  # The case bit would turn it into a tilde.
        is_plain[token] = is_ascii & (length <= _LONGEST_PLAIN_TOKEN) & (not is_caret)
        first_words[token] = mix(mix(first_chunk) ^ second_chunk) if length > 8 else mix(first_chunk)


@kernel
def pad_words(hashes: Array, offsets: Array, padded: Array) -> tuple[Array, Array]:
    """Copy the hashes of some documents' characters to `padded`, so that each word has a blank of its own at both ends.

    Returns:
        The offsets of each word's hashes in `padded`, and the offsets of each document's words among those.
    """
    blank = mix(u64(BLANK))
    word_offsets = np.zeros(offsets[-1] + 1, np.int64)
    first_words = np.zeros(len(offsets), np.int64)
    word_count = 0
    filled = 0
    for document in range(len(offsets) - 1):
        end = offsets[document + 1]
        at = offsets[document]
        while at < end:
            padded[filled] = blank
            filled += 1
            while at < end and hashes[at] != blank:
                padded[filled] = hashes[at]
                filled += 1
                at += 1
            padded[filled] = blank
            filled += 1
            at += 1
            word_count += 1
            word_offsets[word_count] = filled
        first_words[document + 1] = word_count
    return word_offsets[: word_count + 1], first_words


@kernel
def roll_ngrams(hashes: Array, offsets: Array, n: int, base_to_the_n: Any) -> None:
    """Turn the hashes of each document's units into those of its n-grams, in place, by a rolling polynomial.

    A document that has units, but fewer than n, is one n-gram.

    Args:
        hashes: The hashes of the units. Those of the n-grams replace them, from the start on.
        offsets: The offsets of each document's hashes, which are changed to match.
        n: How many units an n-gram has.
        base_to_the_n: NGRAM_BASE to the power of n, modulo 2⁶⁴. It is the weight of the unit that leaves the window.
    """
    start = 0
    filled = 0
    for document in range(len(offsets) - 1):
        end = offsets[document + 1]
        window = u64(0)
        for at in range(start, min(start + n, end)):
            window = window * u64(NGRAM_BASE) + hashes[u64(at)]
        for at in range(start + n, end):
            # The leaving unit must be read first, since the window may be written over it.
            change = hashes[u64(at)] - hashes[u64(at - n)] * base_to_the_n
            hashes[u64(filled)] = window
            filled += 1
            window = window * u64(NGRAM_BASE) + change
        if end > start:
            hashes[u64(filled)] = window
            filled += 1
        for at in range(u64(offsets[document]), u64(filled)):
            hashes[at] = mix(hashes[at])
        offsets[document + 1] = filled
        start = end
