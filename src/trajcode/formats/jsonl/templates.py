"""A line as a template: its text with a hole where each column's value stood."""

import numpy as np

from trajcode.columns import Array
from trajcode.errors import expect
from trajcode.formats.delimited.cells import i64
from trajcode.formats.delimited.layout import check_size
from trajcode.formats.delimited.texts import SLACK, Texts
from trajcode.jit import bare_kernel

# A hole is this byte and two digits in base 64, of which the first is the byte "0".
_HOLE, _ZERO, _BASE = 1, 48, 64
#: The hole of this number is no column's, and stands for the hole's own byte.
MOST_COLUMNS = 4095
u64 = np.uint64


def templates_of(tokens: Texts, columns: Array, bounds: Array) -> Texts:
    """The template of the text between each two bounds. A token of column -1 stays in it."""
    text = tokens.pool[bounds[0] : bounds[-1]]
    room = len(text) + 2 * (len(tokens) + int(np.count_nonzero(text == _HOLE)))
    out, ends = np.zeros(room + SLACK, np.uint8), np.zeros(len(bounds), np.int32)
    _cut_holes(tokens.pool, tokens.starts, tokens.ends, columns, bounds, out, ends)
    return Texts(out, ends[:-1], ends[1:])


def filled(templates: Texts, cells: Texts, picks: Array, bounds: Array) -> memoryview:
    """The templates end to end, with their holes filled.

    Column c's holes take in turn the cells of `picks[bounds[c]:bounds[c + 1]]` that are not empty.
    """
    room = (templates.ends - templates.starts).sum() + (cells.ends - cells.starts)[picks].sum()
    out = np.empty(check_size(int(room)), np.uint8)
    lines, values = (templates.pool, templates.starts, templates.ends), (cells.starts, cells.ends)
    size = _fill(*lines, cells.pool, *values, picks, bounds[:-1].copy(), bounds[1:].copy(), out)
    expect(size >= 0, "a line does not fit its values")
    return out[:size].data


@bare_kernel
def _cut_holes(
    text: Array, starts: Array, ends: Array, columns: Array, bounds: Array, out: Array, cuts: Array
) -> None:
    at, size, token = i64(bounds[0]), 0, 0
    for line in range(1, len(bounds)):
        while at < bounds[line]:
            while token < len(starts) and columns[token] < 0:
                token += 1
            stop = min(starts[token], bounds[line]) if token < len(starts) else bounds[line]
            while at < stop and text[u64(at)] != _HOLE:
                out[u64(size)] = text[u64(at)]
                at, size = at + 1, size + 1
            if at < stop:
                column, at = MOST_COLUMNS, at + 1
            elif at < bounds[line]:
                column, at, token = columns[token], ends[token], token + 1
            else:
                break
            out[u64(size)], out[u64(size + 1)] = _HOLE, _ZERO + column // _BASE
            out[u64(size + 2)] = _ZERO + column % _BASE
            size += 3
        cuts[line] = size


@bare_kernel
def _fill(
    templates: Array,
    line_starts: Array,
    line_ends: Array,
    cells: Array,
    starts: Array,
    ends: Array,
    picks: Array,
    nexts: Array,
    stops: Array,
    out: Array,
) -> int:
    size = 0
    for line in range(len(line_starts)):
        at, end = i64(line_starts[line]), line_ends[line]
        while at < end:
            byte = templates[u64(at)]
            at += 1
            column = MOST_COLUMNS
            if byte == _HOLE:
                if at + 2 > end:
                    return -1
                high, low = i64(templates[u64(at)]), i64(templates[u64(at + 1)])
                column, at = (high - _ZERO) * _BASE + low - _ZERO, at + 2
            if column == MOST_COLUMNS:
                out[u64(size)] = byte
                size += 1
                continue
            if not 0 <= column < len(nexts):
                return -1
            start = stop = 0
            while start == stop:
                if nexts[column] == stops[column]:
                    return -1
                pick = u64(picks[u64(nexts[column])])
                start, stop = starts[pick], ends[pick]
                nexts[column] += 1
            for place in range(start, stop):
                out[u64(size + place - start)] = cells[u64(place)]
            size += stop - start
    return size
