"""Tokens gathered into columns, one for each path of keys."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trajcode.columns import HIDDEN, Array
from trajcode.episodes import boundary_columns
from trajcode.formats.delimited.cells import NO_SEPARATOR
from trajcode.formats.delimited.decimals import POINT
from trajcode.formats.delimited.fields import read_tokens
from trajcode.formats.delimited.layout import LITERAL, Field, Head, SpelledTable
from trajcode.formats.delimited.texts import Texts
from trajcode.formats.jsonl.layout import SpelledLines
from trajcode.formats.jsonl.templates import MOST_COLUMNS, templates_of
from trajcode.formats.jsonl.tokens import LISTED, NO_PATH, STRING, Tokens
from trajcode.parallel import ordered_map
from trajcode.roles import find_roles, usual_role

#: The name of the values of lines that are lists.
UNNAMED = "values"
# Absent values take memory too. These bound the cells for each value that is there, and in all.
_CELLS_A_VALUE, _FREE_CELLS, _MOST_CELLS = 4, 1 << 23, 1 << 25
_LONGEST_LIST_OF_TEXT = 64


class Remarks(NamedTuple):
    left_out: list[str]  # The keys whose values stay in the templates.
    strays: dict[str, int]  # By key, the first token that is a string where numbers are expected.


class _Column(NamedTuple):
    name: str
    tokens: Array
    places: Array | None  # Of each token among the cells, unless all the cells are there.
    shape: tuple[int, ...]
    textual: bool

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


def spelled_lines(tokens: Tokens, encoding: str, threads: int) -> tuple[SpelledLines, Remarks]:
    """The lines taken apart."""
    columns, remarks = _chosen(tokens)
    numbers = np.full(len(tokens.paths), -1, np.int16)
    for number, column in enumerate(columns):
        numbers[column.tokens] = number
    bounds = np.append(tokens.lines[:, 0], tokens.size).astype(np.int32)
    templates = templates_of(tokens.texts, numbers, bounds)
    firsts, codes = templates.distinct()
    which = np.zeros(tokens.row_count, np.int32)
    which[tokens.lines[:, 1]] = codes + 1
    fields = ordered_map(lambda column: _field(tokens.texts, column), columns, threads)
    named = dict(zip(_distinct_names(columns), fields, strict=True))
    for name in boundary_columns(find_roles(named)):
        _mark_absent(named[name])
    head = Head(tokens.texts.pool[: bounds[0]].tobytes())
    table = SpelledTable(named, NO_SEPARATOR, POINT, encoding, head)
    return SpelledLines(table, templates[firsts].tolist(), which), remarks


def _chosen(tokens: Tokens) -> tuple[list[_Column], Remarks]:
    """As many columns as there is room for, the fullest first, in the order of the text."""
    found, left_out, strays = [], [], {}
    order = np.argsort(tokens.paths, kind="stable")
    counts = np.bincount(tokens.paths - NO_PATH)
    for path, own in enumerate(np.split(order, np.cumsum(counts)[:-1]), NO_PATH):
        if path != NO_PATH and len(own) and not _are_null_objects(path, own, tokens):
            name = tokens.name(path).replace(HIDDEN, "") or UNNAMED
            parts = list(_columns_of(name, own, tokens))
            found += parts
            left_out += [name] * (not parts)
            if parts and parts[0].textual and (stray := _stray_string(name, own, tokens)) >= 0:
                strays[name] = stray
    room = min(max(_CELLS_A_VALUE * len(order), _FREE_CELLS), _MOST_CELLS)
    chosen: list[_Column] = []
    for column in sorted(found, key=lambda column: column.cells / len(column.tokens)):
        if column.cells <= room and len(chosen) < MOST_COLUMNS:
            room -= column.cells
            chosen.append(column)
        else:
            left_out.append(column.name)
    return sorted(chosen, key=lambda column: column.tokens[0]), Remarks(left_out, strays)


def _are_null_objects(path: int, own: Array, tokens: Tokens) -> bool:
    """Whether the path's own values only say that the columns below it are absent."""
    texts = tokens.texts
    if texts.pool[texts.starts[own[0]]] != ord("n") or path not in tokens.keys[1:, 0]:
        return False
    return path > 0 and bool((texts.pool[texts.starts[own]] == ord("n")).all())


def _stray_string(name: str, own: Array, tokens: Tokens) -> int:
    """The first string among values that are mostly numbers, or are rewards. Otherwise -1."""
    initials = tokens.texts.pool[tokens.texts.starts[own]]
    strings = own[initials == ord('"')]
    numbers = np.count_nonzero((initials >= ord("-")) & (initials <= ord("9")))
    return int(strings[0]) if numbers >= len(strings) or usual_role(name) == "reward" else -1


def _columns_of(name: str, own: Array, tokens: Tokens) -> Iterator[_Column]:
    """A path's numbers or flags are one column. Its texts are one for each place in their list."""
    rows, count = tokens.rows[own], tokens.row_count
    kinds = np.bitwise_or.reduce(tokens.kinds[own])
    firsts = np.append(0, np.flatnonzero(rows[1:] != rows[:-1]) + 1)
    lengths = np.diff(firsts, append=len(rows))
    width, textual = int(lengths.max()), bool(kinds & STRING)
    if (np.diff(rows[firsts]) < 0).any():  # A batch has one key twice.
        return
    shape = (count, width) if kinds & LISTED or width > 1 else (count,)
    if len(own) == count * width and not (textual and len(shape) > 1):
        yield _Column(name, own, None, shape, textual)
        return
    lanes = np.arange(len(own)) - np.repeat(firsts, lengths)
    if not textual or len(shape) == 1:
        yield _Column(name, own, rows.astype(np.int64) * width + lanes, shape, textual)
    elif width <= _LONGEST_LIST_OF_TEXT:
        for lane in range(width):
            yield _Column(f"{name}/{lane}", own[lanes == lane], rows[lanes == lane], (count,), True)


def _field(texts: Texts, column: _Column) -> Field:
    cells = texts[column.tokens]
    if column.places is not None:
        starts, ends = np.zeros((2, column.cells), np.int32)
        starts[column.places], ends[column.places] = cells.starts, cells.ends
        cells = Texts(texts.pool, starts, ends)
    return read_tokens(cells, column.shape, column.textual)


def _mark_absent(field: Field) -> None:
    """Episodes are found from the stored values, so those that are absent must all be alike."""
    literal = np.array([spelling.style.kind == LITERAL for spelling in field.spellings])
    if literal.any() and isinstance(column := field.column, np.ndarray) and column.dtype != bool:
        absent = literal[field.which].reshape(column.shape)
        column[absent] = np.nan if column.dtype.kind == "f" else -1


def _distinct_names(columns: list[_Column]) -> list[str]:
    names: dict[str, None] = {}
    for column in columns:
        name = column.name
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
