"""Decimal text to float64, correctly rounded."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import leading_zeros, load_word, low_bits, multiply_high
from dmtool.kernels.jit import f64, i64, inlined, u64

ZERO, PLUS, MINUS, LOWER_E = 48, 43, 45, 101
LOWEST_POWER, HIGHEST_POWER = -330, 308
ROOM_FOR_A_DIGIT, ROOM_FOR_EIGHT_DIGITS = 10**18, 10**11


def _leading_bits(power: int) -> tuple[int, int, int]:
    """The first 128 bits of 10^power, as two words, and its binary exponent, biased by 2,000."""
    scaled = (10**power << 2000) if power >= 0 else (1 << 2000) // 10**-power
    bits = scaled >> (scaled.bit_length() - 128)
    return bits >> 64, bits % 2**64, scaled.bit_length() - 1


_POWERS = np.array([_leading_bits(power) for power in range(LOWEST_POWER, HIGHEST_POWER + 1)], np.uint64)
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


@inlined
def parse_float(data: Array, at: int, decimal: int) -> tuple[float, int]:
    """The number that starts here, and where it ends.

    NaN where there is none, and in the rare cases that need more care: the caller asks Python then.
    """
    value, end, is_sure = _parse(data, at, decimal)
    return value if is_sure else np.nan, end


@inlined
def parse_nearly(data: Array, at: int, decimal: int) -> tuple[float, int]:
    """The same, but in those rare cases the last bit may be off."""
    value, end, _ = _parse(data, at, decimal)
    return value, end


@inlined
def _parse(data: Array, at: int, decimal: int) -> tuple[float, int, bool]:
    is_negative = data[u64(at)] == MINUS
    at += is_negative | (data[u64(at)] == PLUS)
    start, digits, power, is_cut = at, u64(0), 0, False
    while _digit(data, at) < 10:
        if digits < u64(ROOM_FOR_A_DIGIT):
            digits = digits * u64(10) + _digit(data, at)
        else:
            power, is_cut = power + 1, True
        at += 1
    if data[u64(at)] == decimal:
        at, start = at + 1, start + 1
        while digits < u64(ROOM_FOR_EIGHT_DIGITS) and _are_digits(load_word(data, at)):
            digits = digits * u64(10**8) + _eight_digits(load_word(data, at))
            at, power = at + 8, power - 8
        while _digit(data, at) < 10:
            if digits < u64(ROOM_FOR_A_DIGIT):
                digits, power = digits * u64(10) + _digit(data, at), power - 1
            else:
                is_cut = True
            at += 1
    if at == start:
        return np.nan, at, False
    if data[u64(at)] | 32 == LOWER_E:
        sign = -1 if data[u64(at + 1)] == MINUS else 1
        at += 1 + (sign < 0 or data[u64(at + 1)] == PLUS)
        if _digit(data, at) >= 10:
            return np.nan, at, False
        exponent = 0
        while _digit(data, at) < 10:
            exponent, at = min(exponent * 10 + i64(_digit(data, at)), 10**9), at + 1
        power += sign * exponent
    value, is_sure = _scaled(digits, power)
    if is_cut and _scaled(digits + u64(1), power) != (value, True):
        is_sure = False
    return -value if is_negative else value, at, is_sure


@inlined
def _scaled(digits: Any, power: int) -> tuple[Any, Any]:
    """digits × 10^power, by Clinger's exact case, or else by Eisel and Lemire's 128-bit product; and if it is sure."""
    if digits < u64(1 << 53) and -22 <= power <= 0:
        return f64(i64(digits)) / _EXACT_POWERS[u64(-power)], True
    if digits == 0:
        return 0.0, True
    if not LOWEST_POWER <= power <= HIGHEST_POWER:
        return 0.0 if power < 0 else np.inf, False
    row, zeros = u64(power - LOWEST_POWER), leading_zeros(digits)
    digits <<= u64(zeros)
    carried = multiply_high(digits, _POWERS[row, 1])
    low = digits * _POWERS[row, 0] + carried
    high = multiply_high(digits, _POWERS[row, 0]) + u64(low < carried)
    spare = 10 + i64(high >> u64(63))  # The bits of `high` under the 53 that a float keeps.
    rest, half = high & low_bits(spare), u64(1) << u64(spare - 1)
    exponent = i64(_POWERS[row, 2]) - 2000 + 1075 + 1 + spare - zeros
    is_near_a_tie = (rest == half and low == 0) or (rest + u64(1) == half and low >= ~u64(1))
    if not 0 < exponent < 2046:
        return 0.0 if power < 0 else np.inf, False
    bits = u64((u64(exponent - 1) << u64(52)) + (high >> u64(spare)) + u64(rest >= half))
    return bits.view(np.float64), not is_near_a_tie


@inlined
def _digit(data: Array, at: int) -> Any:
    return u64(data[u64(at)]) - u64(ZERO)


@inlined
def _are_digits(word: Any) -> Any:
    values = word ^ u64(0x3030303030303030)
    return (values | (values + u64(0x7676767676767676))) & u64(0x8080808080808080) == 0


@inlined
def _eight_digits(word: Any) -> Any:
    """Joins neighbours, then pairs, then fours."""
    word &= u64(0x0F0F0F0F0F0F0F0F)
    word = (word * u64(10) + (word >> u64(8))) & u64(0x00FF00FF00FF00FF)
    word = (word * u64(100) + (word >> u64(16))) & u64(0x0000FFFF0000FFFF)
    return (word * u64(10_000) + (word >> u64(32))) & u64(0xFFFFFFFF)
