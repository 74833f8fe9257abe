"""Which of a file's first lines names its columns, and where its rows begin."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from trajcode.columns import HIDDEN
from trajcode.formats.delimited.layout import Head
from trajcode.formats.delimited.values import decode, meaning
from trajcode.roles import find_roles

_JUDGED_ROWS = 32
_LONGEST_NAME = 1000
_LIST = re.compile(rb"(array|tensor)?[\[(]\W*(np\.|\d)")


class Line(NamedTuple):
    start: int
    end: int
    text: bytes  # Without its line end.
    cells: list[bytes]  # Cores, with doubled quotes made single.
    width: int  # The number of cells, but for empty ones at the end.
    comment: bool


class Header(NamedTuple):
    names: list[str]
    line: bytes  # Empty if the file has no line of names.
    start: int  # Where the rows begin.
    numeric: tuple[int, ...] = ()  # The columns that hold numbers.


def is_remark(cells: list[bytes], numeric: Sequence[int]) -> bool:
    """Whether a line that begins with # and is as wide as a row has words for all numbers."""
    judged = [cells[i] for i in numeric if 0 < i < len(cells)]
    return bool(judged) and all(map(_is_word, judged))


def numeric_columns(rows: list[Line], fields: int) -> list[int]:
    """The columns in which most of these rows have a number, a flag or a list."""
    rows = rows[1:][-_JUDGED_ROWS:] or rows
    return [
        i
        for i in range(fields)
        if 2 * sum(not _is_word(row.cells[i]) for row in rows if row.cells[i]) > len(rows)
    ]


def find_header(lines: list[Line], first: Line, fields: int, numeric: list[int]) -> Header:
    """The header of a table of `fields` columns, given the first line that has as many cells.

    Titles, groups and units are lines of words too. The names are the one that holds most roles.
    """
    candidates, dense_before = [], False
    for line in lines:
        if not line.width or len(line.cells) < max(fields - 1, min(fields, 2)):
            continue
        judged = _judged(line, numeric)
        words = sum(map(_is_word, judged))
        labels = words > 0 or not judged or _counts_columns(line.cells)
        dense = len(line.cells) >= fields and sum(map(bool, line.cells)) > min(2, fields - 1)
        dense = dense and not line.comment
        labels = labels and not (dense and not numeric and _is_like_the_rest(line, lines))
        if dense and not (0 < words == len(judged) if dense_before else labels):
            break
        if labels and (not line.comment or _is_commented_header(line, fields)):
            candidates.append(line)
        dense_before |= dense
    if not candidates:
        start = first.start
        for line in reversed([line for line in lines if line.start < start and line.width]):
            if not line.comment or len(line.cells) != len(first.cells) or fields < 2:
                break
            if is_remark(line.cells, numeric):
                break
            start = line.start  # A full row is a step, even if it begins like a comment.
        return Header(_names([], fields), b"", start, tuple(numeric))
    header = max(candidates, key=_merit)
    cells = _name_cells(header, fields)
    if len(cells) == fields - 1:  # R gives no name to its column of row names.
        cells = [b"", *cells]
    fields = max(fields, header.width - len(header.cells) + len(cells))
    below = next((line for line in lines if line.start == header.end), header)
    units = _judged(below, numeric)
    has_units = len(units) > 1 and all(cell == b"-" or _is_word(cell) for cell in units)
    start = below.end if has_units else header.end
    return Header(_names(cells, fields), header.text, start, tuple(numeric))


def head_of(text: bytes, header: Header) -> Head:
    """The text above the rows, without the run of names in it: the archive has those already."""
    names = [name.encode() for name in header.names]
    at = text.find(header.line) if header.line else len(text)
    for first in range(min(len(names), 2)):  # An index column often has no name.
        start = text.find(names[first], at)
        if start < 0:
            continue
        end, count = start + len(names[first]), 1
        following = text.find(names[first + 1], end) if first + 1 < len(names) else end
        between = text[end : max(following, end)]
        while first + count < len(names) and text.startswith(between + names[first + count], end):
            end += len(between + names[first + count])
            count += 1
        return Head(text[:start], first, count, between, text[end:])
    return Head(text)


def _is_word(cell: bytes) -> bool:
    return not cell.isdigit() and meaning(cell) is None and not _LIST.match(cell)


def _judged(line: Line, numeric: list[int]) -> list[bytes]:
    """What the line has where rows have numbers."""
    return [line.cells[i] for i in numeric if i < len(line.cells) and line.cells[i]]


def _is_like_the_rest(line: Line, lines: list[Line]) -> bool:
    """In a table of words alone, the first line is a row if other rows have most of its cells."""
    others = [other.cells for other in lines if other.cells != line.cells]
    found = sum(
        bool(cell) and any(cells[i : i + 1] == [cell] for cells in others)
        for i, cell in enumerate(line.cells)
    )
    return 2 * found > len(line.cells)


def _counts_columns(cells: list[bytes]) -> bool:
    """Whether these are the names that pandas gives to an index and to unnamed columns."""
    return len(cells) > 1 and cells == [b"", *(b"%d" % i for i in range(len(cells) - 1))]


def _is_commented_header(line: Line, fields: int) -> bool:
    """`numpy.savetxt` writes the names as a comment."""
    cells = _name_cells(line, fields)
    return len(cells) == fields and all(map(_is_word, cells))


def _name_cells(line: Line, fields: int) -> list[bytes]:
    if not line.comment:
        return line.cells
    if line.cells[0] == b"#":  # It names a column of row numbers, unless it is one too many.
        return line.cells[len(line.cells) > fields :]
    return [line.cells[0].lstrip(b"# "), *line.cells[1:]]


def _merit(line: Line) -> tuple[int, bool, int]:
    roles = find_roles(_names(line.cells, len(line.cells)))
    return len(roles), not line.comment, len(set(line.cells) - {b""})


def _names(cells: list[bytes], fields: int) -> list[str]:
    given = decode((cells + [b""] * fields)[:fields])[0]
    given = [name.replace(HIDDEN, "").strip()[:_LONGEST_NAME] for name in given]
    taken, names = set(given), {}
    for place, name in enumerate(given, 1):
        if not name or name in names:
            # With the zero, a second `s` does not become `s_2`, which would name the next state.
            name = f"{name}_{place:02}" if name else f"column_{place}"
            while name in taken:
                name += "_"
            taken.add(name)
        names[name] = place
    return list(names)
