"""Doubles to decimal digits and back, in integer arithmetic that every machine does alike.

Reading follows Eisel and Lemire, and the shortest digits are found by Giulietti's Schubfach.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from trajcode.columns import Array
from trajcode.formats.delimited.layout import (
    LITERAL,
    PLACES,
    SHORTEST,
    SHORTEST_SINGLE,
    Spelling,
    Style,
    check_size,
)
from trajcode.formats.delimited.texts import SLACK, Texts
from trajcode.jit import bare_kernel, inline

OTHER, INTEGER, REAL = range(3)
POINT, COMMA = 1, 2  # Bits of the set of decimal marks that a file uses.

_ZERO, _PLUS, _MINUS, _DOT, _COMMA, _SPACE, _E = b"0+-., e"
_REACH = 350
_LONGEST = 256  # The limits on a style keep any number shorter.
_STYLE = np.dtype([(name, np.uint8) for name in Style._fields])
u64 = np.uint64
i64 = cast(Callable[[Any], int], np.int64)


def _power_of_ten(k: int) -> tuple[int, int]:
    """The leading 128 bits of 10^k, rounded up."""
    shift = 127 - (k * 1741647 >> 19)
    above, below = 10 ** max(k, 0) << max(shift, 0), 10 ** max(-k, 0) << max(-shift, 0)
    return divmod(-(-above // below), 1 << 64)


_POWERS = np.array([_power_of_ten(k) for k in range(-_REACH, _REACH + 1)], np.uint64)
_TENS = np.array([10**k for k in range(20)], np.uint64)


class Numbers(NamedTuple):
    """What texts say. OTHER covers the numbers that only Python can read, such as 30 digits."""

    kinds: Array
    integers: Array
    reals: Array  # For both kinds of number.


def parse(texts: Texts, marks: int) -> Numbers:
    kinds = np.zeros(len(texts), np.uint8)
    integers, bits = np.zeros(len(texts), np.int64), np.zeros(len(texts), np.uint64)
    _parse(texts.pool, texts.starts, texts.ends, marks, kinds, integers, bits)
    return Numbers(kinds, integers, bits.view(np.float64))


def frames_of(spellings: Sequence[Spelling]) -> Texts:
    """The prefix and the suffix of each spelling in turn."""
    return Texts.of([part for _, *frame in spellings for part in frame])


def spell(values: Array, spellings: Sequence[Spelling], which: Array) -> Texts:
    """Each int64 or float64 value in the spelling that `which` picks for it."""
    styles = np.frombuffer(bytearray().join(bytes(s.style) for s in spellings), _STYLE)
    frames = frames_of(spellings)
    pool = np.empty(min(32 * len(values), 1 << 26) + 2 * _LONGEST, np.uint8)
    bounds = np.zeros(len(values) + 1, np.int32)
    whole, bits = values.dtype.kind == "i", values.view(np.uint64)
    tables = which, styles, frames.pool, frames.ends
    done = 0
    while (done := _spell(bits, whole, *tables, done, pool, bounds)) < len(values):
        pool = np.resize(pool, 2 * check_size(len(pool)))
    return Texts(pool[: bounds[-1] + SLACK], bounds[:-1], bounds[1:])


@inline
def _multiply(a: u64, b: u64) -> tuple[u64, u64]:
    half, low = u64(32), u64(0xFFFFFFFF)
    cross = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    other = (a & low) * (b >> half) + (cross & low)
    return (a >> half) * (b >> half) + (cross >> half) + (other >> half), a * b


@inline
def _times_power(number: u64, k: int) -> tuple[u64, u64]:
    """The top 128 bits of the number's product with the leading bits of 10^k."""
    high, low = _multiply(number, _POWERS[u64(k + _REACH), 0])
    carry = _multiply(number, _POWERS[u64(k + _REACH), 1])[0]
    return high + u64(low + carry < carry), low + carry


@inline
def _scaled(number: u64, k: int) -> tuple[u64, u64, int]:
    """number × 10^k as (high + low / 2^64) × 2^exponent, with the top bit of high set."""
    exponent = (k * 1741647 >> 19) + 1
    for step in (32, 16, 8, 4, 2, 1):
        shift = step * (number >> u64(64 - step) == 0)
        number <<= u64(shift)
        exponent -= shift
    high, low = _times_power(number, k)
    shift = 1 - i64(high >> u64(63))
    return high << u64(shift) | low >> u64(63) & u64(shift), low << u64(shift), exponent - shift


@inline
def _rounded(high: u64, low: u64, shift: int) -> u64:
    """(high + low / 2^64) / 2^shift to the nearest integer, and to the even one at a tie."""
    if shift > 0:
        low = high << u64(64 - shift) | u64(low != 0)
        high = high >> u64(shift - 1) >> u64(1)
    return high + u64(low > u64(1 << 63) - (high & u64(1)))


@bare_kernel
def _parse(
    text: Array, starts: Array, ends: Array, marks: int, kinds: Array, integers: Array, bits: Array
) -> None:
    for i in range(len(kinds)):
        at, end = i64(starts[i]), ends[i]
        negative = text[u64(at)] == _MINUS
        at += negative | (text[u64(at)] == _PLUS)
        number, k, digits, pointed = u64(0), 0, 0, False
        while at < end:
            byte = text[u64(at)]
            digit = u64(byte - _ZERO)
            if digit < u64(10) and number < u64(10**18):
                number = number * u64(10) + digit
                k -= pointed
                digits += 1
            elif byte == _ZERO:
                k += not pointed
            elif not pointed and marks & (POINT * (byte == _DOT) | COMMA * (byte == _COMMA)):
                pointed = True
            else:
                break
            at += 1
        if digits and at == end and not pointed:
            if k == 0 and number < u64(1 << 63) + u64(negative):
                kinds[i] = INTEGER
                integers[i] = -i64(number) if negative else i64(number)
            else:
                continue
        if at < end - 1 and text[u64(at)] | 32 == _E:
            sign = text[u64(at + 1)]
            at += 1 + (((sign == _MINUS) | (sign == _PLUS)) & (at < end - 2))
            power = 0
            while at < end and u64(text[u64(at)] - _ZERO) < u64(10) and power < 1000:
                power = power * 10 + text[u64(at)] - _ZERO
                at += 1
            k += -power if sign == _MINUS else power
        if at != end or not digits or abs(k) > _REACH:
            continue
        if number:
            high, low, exponent = _scaled(number, k)
            near_tie = low + u64(4) < u64(8) and high + (low >> u64(63)) & u64(2047) == 1024
            if (near_tie and k != 0) or not -1085 <= exponent < 960:
                continue
            number = (u64(exponent + 1085) << u64(52)) + _rounded(high, low, 11)
        bits[i] = number | u64(negative) << u64(63)
        kinds[i] = kinds[i] or REAL


@inline
def _odd_rounded(number: int, k: int) -> int:
    high, low = _times_power(u64(number), k)
    return i64(high | u64(low > u64(1)))


@inline
def _shortest(c: int, q: int, narrow_below: bool) -> tuple[int, int]:
    """The shortest digits × 10^k that round to c × 2^q, and of those the nearest."""
    k = q * 1262611 - 524031 * narrow_below >> 22
    shift = q + (-k * 1741647 >> 19) + 1
    lower = _odd_rounded(4 * c - 2 + narrow_below << shift, -k) + (c & 1)
    value = _odd_rounded(4 * c << shift, -k)
    upper = _odd_rounded(4 * c + 2 << shift, -k) - (c & 1)
    digits = value >> 2
    fewer = i64(u64(digits) // u64(10))
    below, above = lower <= 40 * fewer, 40 * fewer + 40 <= upper
    if fewer and below != above:
        return fewer + above, k + 1
    below, above = lower <= 4 * digits, 4 * digits + 4 <= upper
    return digits + (above if below != above else value + (digits & 1) > 4 * digits + 2), k


@inline
def _to_places(c: int, q: int, places: int) -> u64:
    """c × 2^q × 10^places as an integer, or 0 if that would not fit a word."""
    high, low, exponent = _scaled(u64(c), places)
    return _rounded(high, low, -exponent - q) if -64 <= exponent + q <= 0 else u64(0)


@inline
def _digits(bits: u64, kind: int, precision: int) -> tuple[u64, int]:
    """The size of a double as digits × 10^k."""
    field, c = i64(bits >> u64(52)) & 2047, i64(bits) & (1 << 52) - 1
    narrow_below = c == 0 and field > 1
    c, q = c | (field > 0) << 52, max(field, 1) - 1075
    if kind == SHORTEST_SINGLE:
        dropped = min(max(29, -149 - q), 53)
        c, q = c >> dropped, q + dropped
        narrow_below = c == 1 << 23 and q > -149
    if c == 0 or field == 2047 or (kind == SHORTEST_SINGLE and q > 104):
        return u64(0), 0
    if kind in (SHORTEST, SHORTEST_SINGLE):
        digits, k = _shortest(c, q, narrow_below)
        return u64(digits), k
    places = precision if kind == PLACES else precision - 2 - ((q + 52) * 1262611 >> 22)
    number = _to_places(c, q, places)
    if kind != PLACES and number <= _TENS[precision - 1]:
        finer = _to_places(c, q, places + 1)
        if finer <= _TENS[precision]:
            return finer, -places - 1
    return number, -places


@inline
def _put(out: Array, at: int, byte: int, wanted: bool) -> int:
    out[u64(at)] = byte
    return at + wanted


@inline
def _put_digits(out: Array, at: int, number: u64, count: int) -> u64:
    """Write the number's last `count` digits, and return those before them."""
    while count > 1:
        pair = np.uint32(number % u64(100))
        number //= u64(100)
        count -= 2
        out[u64(at + count)] = _ZERO + (pair * 103 >> 10)
        out[u64(at + count + 1)] = _ZERO + pair - 10 * (pair * 103 >> 10)
    if count:
        out[u64(at)] = u64(_ZERO) + number % u64(10)
        number //= u64(10)
    return number


@inline
def _length(number: u64) -> int:
    count = 16 if number >= u64(10**15) else 0
    while count < 20 and number >= _TENS[u64(count)]:
        count += 1
    return count


@bare_kernel
def _spell(
    values: Array,
    whole: bool,
    which: Array,
    styles: Array,
    frames: Array,
    frame_ends: Array,
    first: int,
    out: Array,
    bounds: Array,
) -> int:
    """Spell values from `first` until they or the room run out, and return how many are done."""
    at = i64(bounds[first])
    for i in range(first, len(values)):
        style = styles[u64(which[i])]
        start = frame_ends[2 * which[i] - 1] if which[i] else 0
        middle, end = frame_ends[u64(2 * which[i])], frame_ends[u64(2 * which[i] + 1)]
        if at + end - start + _LONGEST > len(out):
            return i
        for place in range(start, middle):
            at = _put(out, at, frames[u64(place)], True)
        if style.kind != LITERAL:
            negative = i64(values[i]) < 0
            if whole:
                number, k = u64(0) - values[i] if negative else values[i], 0
            else:
                number, k = _digits(values[i], style.kind, style.precision)
                k *= number != 0
                while number and number % u64(10) == 0:
                    number, k = number // u64(10), k + 1
            count = _length(number)
            power = max(count, 1) + k - 1
            scientific = not whole and not -i64(style.small) <= power < style.large
            if scientific:
                k -= power
            decimals = max(-k, style.mantissa_decimals if scientific else style.decimals)
            integers = max(count + k, style.integers, int(decimals == 0))
            signed, pointed = negative or style.plus != 0, decimals > 0 or style.bare_point != 0
            power_digits = max(_length(u64(abs(power))), style.exponent_digits)
            power_signed = power < 0 or style.exponent_plus != 0
            size = signed + integers + pointed + decimals
            for _ in range(size + scientific * (1 + power_signed + power_digits), style.width):
                at = _put(out, at, _SPACE, True)
            at = _put(out, at, _MINUS if negative else _PLUS, signed)
            number = _put_digits(out, at + integers + 1, number, max(-k, 0))
            _put_digits(out, at, number, integers - max(k, 0))
            for place in range(integers - max(k, 0), integers):
                out[u64(at + place)] = _ZERO
            at = _put(out, at + integers, _COMMA if style.comma else _DOT, pointed)
            for place in range(max(-k, 0), decimals):
                out[u64(at + place)] = _ZERO
            at += decimals
            if scientific:
                at = _put(out, at, _E - 32 * style.capital_e, True)
                at = _put(out, at, _MINUS if power < 0 else _PLUS, power_signed)
                _put_digits(out, at, u64(abs(power)), power_digits)
                at += power_digits
        for place in range(middle, end):
            at = _put(out, at, frames[u64(place)], True)
        bounds[i + 1] = at
    return len(values)
