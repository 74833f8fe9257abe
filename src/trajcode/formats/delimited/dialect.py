"""Telling from the top of a file how its cells are separated and its numbers are written."""

import codecs
import re
from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.formats.delimited.cells import NO_SEPARATOR, cores_of, split
from trajcode.formats.delimited.decimals import COMMA, POINT
from trajcode.formats.delimited.header import Header, Line, find_header, numeric_columns
from trajcode.formats.delimited.items import items_of
from trajcode.formats.delimited.texts import Texts
from trajcode.formats.delimited.values import unescape
from trajcode.roles import find_roles

#: A file with more columns is read as one column of lines.
MAX_FIELDS = 1 << 14

_SEPARATORS = b"\t;,|"  # The earlier one wins a tie: decimal commas also come in even numbers.
_SAMPLE_LINES, _SAMPLE_BYTES, _FEWEST_LINES = 500, 1 << 17, 8
_HINT = re.compile(rb'"?sep=([\t,;|:^~])"?[^\w\r\n]*[\r\n]+', re.IGNORECASE)
# Runs of comments that would crowd the rows out of the sample.
_LONG_NOTES = re.compile(rb"(?:(?:(?:#[^\r\n]*+| *+)[\r\n]++){128})++")
_DECIMAL = re.compile(rb"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(rb"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_WITH_POINTS = re.compile(rb"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+")


class Dialect(NamedTuple):
    separator: int
    marks: int  # The decimal marks that numbers may have.
    header: Header
    values_a_row: int  # An estimate, which counts the numbers in lists and texts.


class _Score(NamedTuple):
    """How well a separator explains the lines. Earlier entries matter more."""

    tabular: bool = False
    roles: int = 0
    named: bool = False
    regularity: float = 0


def sniff(pool: Array, size: int, last: bool) -> Dialect:
    """The reading of `pool[:size]` that gives the most convincing table."""
    top = pool[: min(size, 64)].tobytes()
    start = len(codecs.BOM_UTF8) * top.startswith(codecs.BOM_UTF8)
    hint = _HINT.match(top, start)
    start = hint.end() if hint else start
    notes = _LONG_NOTES.match(pool[:size].data, start)
    start = notes.end() if notes else start
    read = partial(_reading, pool, start, size, last)
    score, dialect = max(map(read, hint[1] if hint else _SEPARATORS), key=lambda pair: pair[0])
    if not score.named:
        # Spaces also stand in text and after commas, so they need more to be believed.
        spaced, other = read(ord(" "))
        if spaced.tabular and (spaced.roles or not score.tabular):
            return other
    return dialect if score.tabular else read(NO_SEPARATOR)[1]


def _reading(
    pool: Array, start: int, size: int, last: bool, separator: int
) -> tuple[_Score, Dialect]:
    lines = _sample(pool, start, size, last, separator)
    filled = [line for line in lines if line.width]
    plain = [line for line in filled if not line.comment] or filled
    counts = Counter(len(line.cells) for line in plain)
    # Titles may outnumber the rows of a short table, but they seldom have more cells.
    count = max(counts, key=lambda count: (counts[count] * min(count, 3), count), default=0)
    if not plain or (count == 1 and separator != NO_SEPARATOR):
        return _Score(), Dialect(separator, POINT, Header([], b"", start), 1)
    rows = [line for line in plain if len(line.cells) == count]
    fields = max(line.width for line in rows)
    full = [line for line in filled if len(line.cells) == count]
    numeric = numeric_columns(rows if len(rows) > 1 else full, fields)
    header = find_header(lines, rows[0], fields, numeric)
    body = [cell for line in rows if line.start >= header.start for cell in line.cells]
    numbers = items_of(Texts.of(body), 1, in_text=True)[1]
    items = int(np.maximum(numbers, 1).sum()) * count // max(len(body), 1)
    marks = _decimal_marks(set(body), separator)
    tabular = separator != ord(" ") or bool(numeric)
    score = _Score(
        tabular, len(find_roles(header.names)), bool(header.line), len(rows) / len(plain)
    )
    return score, Dialect(separator, marks, header, max(items, len(header.names)))


def _sample(pool: Array, start: int, size: int, last: bool, separator: int) -> list[Line]:
    """The first lines."""
    text, size = pool[start:], size - start
    bounds, counts, _ = split(text, size, separator, 1, _SAMPLE_LINES, last)
    count = max(int(np.searchsorted(bounds[0], _SAMPLE_BYTES)), min(_FEWEST_LINES, len(counts)))
    counts = counts[:count]
    if not count or np.median(counts) > MAX_FIELDS:
        return []
    most = min(int(counts.max()), MAX_FIELDS)
    bounds = split(text, size, separator, most, count, last).bounds.T
    present = np.arange(most) < counts[:, None]
    cells = Texts(text, bounds[:, :-1][present], bounds[:, 1:][present])
    cores, quoted = cores_of(cells, separator)
    said = unescape(cores.tolist(), quoted)
    lines, at = [], 0
    wholes = Texts(text, bounds[:, 0], bounds[:, -1]).tolist()
    for whole, found in zip(wholes, present.sum(1).tolist(), strict=True):
        own = said[at : at + found]
        width = next((i for i in range(found, 0, -1) if own[i - 1]), 0)
        comment = whole.startswith(b"#")
        lines.append(Line(start, start + len(whole), whole.rstrip(b"\r\n"), own, width, comment))
        start, at = start + len(whole), at + found
    return lines


def _decimal_marks(cells: set[bytes], separator: int) -> int:
    """1,234 and 1.234 are read as fractions only where the file gives no cause for doubt."""
    seen, sure = set(), set()
    for cell in cells:
        if match := _DECIMAL.fullmatch(cell):
            seen.add(match[1])
            if not _THOUSANDS.fullmatch(cell):
                sure.add(match[1])
        elif _GROUPED_WITH_POINTS.fullmatch(cell):
            sure.add(b",")
    if b"," in sure:
        return COMMA if b"." in seen - sure else COMMA | POINT
    return COMMA | POINT if separator == ord(";") and b"." not in seen else POINT
