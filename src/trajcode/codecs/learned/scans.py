"""Loops that turn the cells of a column into whole numbers."""

import numpy as np

from trajcode.codecs.learned.plans import MAX_VALUE
from trajcode.columns import Array
from trajcode.jit import kernel

#: Marks a value that is no short decimal.
ODD = -(1 << 31)
_MULTIPLIER = 0x2545F4914F6CDD1D


@kernel
def number_rows(words: Array, table: Array, codes: Array, firsts: Array) -> int:
    """Number equal rows alike, in order of appearance. Gives up with −1 when `firsts` is full."""
    distinct, width = 0, words.shape[1]
    for row in range(len(words)):
        key = 0
        for word in range(width):
            key = (key ^ key >> 32 ^ words[row, word]) * _MULTIPLIER
        place = (key ^ key >> 32) * _MULTIPLIER >> 40
        while True:
            place = place + 1 & len(table) - 1
            code = table[place] - 1
            if code < 0:
                if distinct == len(firsts):
                    return -1
                code, firsts[distinct] = distinct, row
                distinct += 1
                table[place] = distinct
                break
            difference = 0
            for word in range(width):
                difference |= words[row, word] ^ words[firsts[code], word]
            if difference == 0:
                break
        codes[row] = code
    return distinct


@kernel
def measure_repeats(codes: Array, latest: Array, distances: Array) -> None:
    """How far back each code was last seen, or 0. `latest` starts as each code's first row."""
    for row in range(len(codes)):
        distances[row] = row - latest[codes[row]]
        latest[codes[row]] = row


@kernel
def follow_repeats(distances: Array, codes: Array) -> int:
    """Undo `measure_repeats`, and count the codes. A distance that leads nowhere counts as 0."""
    distinct = 0
    for row in range(len(codes)):
        if 0 < distances[row] <= row:
            codes[row] = codes[row - distances[row]]
        else:
            codes[row] = distinct
            distinct += 1
    return distinct


@kernel
def scale_decimals(values: Array, scale: float, single: bool, out: Array) -> None:
    """Each value times `scale`, where dividing gives back its very bits, and else ODD."""
    for index in range(len(values)):
        value = values[index]
        whole = np.rint(value * scale)
        back = np.float64(np.float32(whole / scale)) if single else whole / scale
        exact = (back == value) & (abs(whole) < MAX_VALUE // 2) & (1 / value != -np.inf)
        out[index] = np.int32(whole if exact else ODD)
