"""A file as pieces, each confirmed to give its text back."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trajcode.columns import BLOCK_BYTES, MAX_BLOCK_STEPS, Array
from trajcode.errors import InputError, TrajcodeError
from trajcode.formats.contents import Member, Piece
from trajcode.formats.delimited.alike_columns import column_groups, read_group
from trajcode.formats.delimited.cells import Lines, cores_of, split
from trajcode.formats.delimited.column_types import Readings
from trajcode.formats.delimited.dialect import Dialect, sniff
from trajcode.formats.delimited.header import Header, head_of, is_remark
from trajcode.formats.delimited.layout import Field, SpelledTable, pack, unpack
from trajcode.formats.delimited.rendering import render
from trajcode.formats.delimited.texts import SLACK, Texts
from trajcode.formats.delimited.words import WordCount
from trajcode.formats.text_files import UTF16, TextShape, character_start, read_text
from trajcode.parallel import ordered_map
from trajcode.roles import find_roles

#: The most text in a piece, and so the longest row.
TEXT_BYTES = 40 << 20

_LONGEST_HEAD = 1 << 12
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")
_LONE_VALUE = re.compile(rb'"?([-+]?[\d.]+(e[-+]?\d+)?|[\[(][-+\d\s.,e]+[\])])"?')
_TOTAL = re.compile(rb'"?totals?:?"?[,;\t]', re.IGNORECASE)
_COMMENT = re.compile(rb"#(?!N/A|[A-Z/0]+[!?])")  # Spreadsheets write errors such as #N/A.
# In a file of one column, a row may be the walls of a maze, as in `###.#` or `# A #`.
_SURE_COMMENT = re.compile(rb"#+( [^#]*)?")


class _Chunk(NamedTuple):
    """Whole lines of a file, after `start` bytes that hold no rows. The next run reuses `pool`."""

    pool: Array
    start: int
    lines: Lines
    dialect: Dialect
    steps_after: int
    last: bool


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    """The file's rows, in pieces that each hold all that is needed to restore their text."""
    return read_text(path, threads, read_stream, "delimited text")


def read_stream(
    file: io.BufferedIOBase, size: int, threads: int, encoding: str = "utf-8"
) -> Iterator[Piece | Member]:
    """As `read`, for about `size` bytes that stand for text in this encoding."""
    readings, alone, line = Readings(), True, 1
    words: dict[str, WordCount] = defaultdict(WordCount)
    for run in _runs(file, size):
        alone &= run.last
        # Threads share the columns of one piece, so memory does not grow with their number.
        piece, table, line = _piece(run, encoding, threads, line, words)
        if not alone:
            readings.add(table)
        if run.last:
            reward = find_roles(words).get("reward")
            piece.doubts = {n: d for n, w in words.items() if (d := w.doubt(n == reward))}
        yield piece
    if not alone:
        yield readings.member()


def shape_of(top: bytes, end: bytes, before: TextShape | None) -> TextShape:
    """The columns and the dialect of a file that begins and ends so."""
    last_line = end.rstrip().rpartition(b"\n")[2]
    if top[:2] in UTF16 or _TOTAL.match(last_line):
        return TextShape((), b"", None)
    if before and before.head.endswith(b"\n") and top.startswith(before.head) and before.named:
        return before
    sample = top[:_LONGEST_HEAD]
    if len(_CONTROL.findall(sample)) > 4 + len(sample) // 32:
        raise InputError("it is not text")
    pool = np.frombuffer(bytearray(top + bytes(SLACK)), np.uint8)
    separator, marks, header, _ = sniff(pool, len(top), top.endswith(end))
    names, head = tuple(header.names), top[: header.start]
    # Rows are told to their files by line feeds.
    joinable = names and b"\n" in top and len(head) <= _LONGEST_HEAD
    joinable = joinable and (head.endswith(b"\n") or not header.line)
    dialect = separator, marks, names, bool(header.line)
    return TextShape(names, head, dialect if joinable else None, bool(header.line))


def _runs(file: io.BufferedIOBase, remaining: int) -> Iterator[_Chunk]:
    buffer = np.empty(TEXT_BYTES + SLACK, np.uint8)
    size = file.readinto(buffer[:TEXT_BYTES].data)
    dialect = sniff(buffer, size, size < TEXT_BYTES)
    start, fields = dialect.header.start, max(len(dialect.header.names), 1)
    most = min(MAX_BLOCK_STEPS, BLOCK_BYTES // (8 * dialect.values_a_row) + 1)
    while True:
        last = size < TEXT_BYTES
        lines = split(buffer[start:], size - start, dialect.separator, fields, most, last)
        if len(lines.cells):
            end = start + int(lines.bounds[-1, -1])
        else:
            start = end = start or (size if last else character_start(buffer, size - 1))
        remaining -= end
        steps_after = max(remaining, 0) * len(lines.cells) // max(end, 1)
        size -= end
        yield _Chunk(buffer[: end + SLACK], start, lines, dialect, steps_after, last and not size)
        buffer[:size] = buffer[end : end + size]
        size += file.readinto(buffer[size:TEXT_BYTES].data)
        start = 0
        if not size:
            return


def _piece(
    run: _Chunk, encoding: str, threads: int, first_line: int, words: dict[str, WordCount]
) -> tuple[Piece, SpelledTable, int]:
    """The run as a piece and as a table, and the number of the line after it."""
    (separator, marks, header, _), text = run.dialect, run.pool[run.start :]
    bounds = _without(_asides(text, run), run.lines.bounds, len(text) - SLACK)
    above = run.pool[: run.start + bounds[0, 0] if bounds.size else -SLACK].tobytes()
    lines, line_count = _line_numbers(run.pool[:-SLACK], run.start + bounds[0], first_line)

    counts = [words[name] for name in header.names]

    def read_columns(group: range) -> list[Field]:
        fields = read_group(text, bounds, group, separator, marks)
        for place, field in zip(group, fields, strict=True):
            cells = Texts(text, bounds[place], bounds[place + 1])
            counts[place].add(cells, field, separator, marks, lines)
        return fields

    groups = ordered_map(read_columns, column_groups(len(counts), bounds.shape[1]), threads)
    found = [field for group in groups for field in group]
    fields = dict(zip(header.names, found, strict=True))
    table = SpelledTable(fields, separator, marks, encoding, head_of(above, header))
    piece = pack(table)
    piece.steps_after, piece.lines = run.steps_after, lines
    if not _gives_back(piece, run.pool[:-SLACK], threads):
        raise TrajcodeError("this file would not come back as it is, which is a fault in trajcode")
    return piece, table, first_line + line_count


def _line_numbers(text: Array, starts: Array, first_line: int) -> tuple[Array | range, int]:
    """The line on which each row starts, and how many lines end in the text."""
    ends = text == ord("\n")
    ends = ends if ends.any() else text == ord("\r")
    count, above = np.count_nonzero(ends), np.count_nonzero(ends[: starts[0] if len(starts) else 0])
    if count - above - ends[-1:].sum() == len(starts) - 1:
        return range(first_line + above, first_line + above + len(starts)), int(count)
    return first_line + np.flatnonzero(ends).searchsorted(starts), int(count)


def _gives_back(piece: Piece, text: Array, threads: int) -> bool:
    for part in render(unpack(piece), threads):
        if not np.array_equal(np.frombuffer(part, np.uint8), text[: len(part)]):
            return False
        text = text[len(part) :]
    return not len(text)


def _asides(text: Array, run: _Chunk) -> Array:
    """Which lines are not steps."""
    (bounds, cells, filled), header = run.lines, run.dialect.header
    starts = bounds[0]
    aside = filled == 0 if header.names else np.ones(len(cells), bool)
    initials = text[starts]
    doubtful = (initials == ord("#")) | (cells < min(len(header.names), 2))
    if header.line and len(header.names) > 1:  # Logs that were appended to each other repeat it.
        alike = np.flatnonzero(initials == header.line[0])
        ends = np.minimum(starts[alike] + len(header.line), bounds[-1, alike])
        repeats = Texts.of([header.line])[np.zeros(len(alike), np.int32)]
        doubtful[alike[Texts(text, starts[alike], ends).equals(repeats)]] = True
    places = np.flatnonzero(doubtful & ~aside)
    own = bounds[:, places].T
    cores = cores_of(Texts(text, own[:, :-1].ravel(), own[:, 1:].ravel()), run.dialect.separator)[0]
    said, width = cores.tolist(), len(bounds) - 1
    aside[places] = [
        _is_aside(line, cells[place], said[k * width : (k + 1) * width], header)
        for k, (place, line) in enumerate(
            zip(places, Texts(text, own[:, 0], own[:, -1]).tolist(), strict=True)
        )
    ]
    if run.last and len(starts) > 1 and _TOTAL.match(text[starts[-1] : -SLACK].tobytes()):
        aside[-1] = True
    return aside


def _is_aside(line: bytes, cells: int, cores: list[bytes], header: Header) -> bool:
    fields = len(header.names)
    if line.rstrip(b"\r\n") == header.line:
        return True
    if _COMMENT.match(line):
        alone = fields == 1 and _SURE_COMMENT.fullmatch(line.rstrip()) is not None
        return cells != fields or alone or is_remark(cores, header.numeric)
    return cells < min(fields, 2) and not _LONE_VALUE.fullmatch(line.strip())


def _without(aside: Array, bounds: Array, size: int) -> Array:
    """The bounds of the other lines' cells. An aside joins the last cell of the row above it."""
    if not aside.any():
        return bounds
    bounds = bounds.compress(~aside, axis=1)
    following = np.append(bounds[0, 1:], size)[: bounds.shape[1]]
    moved = np.flatnonzero(following != bounds[-1])
    cut = bounds[:, moved]
    bounds[:, moved] = np.where(cut == cut[-1], following[moved], cut)
    return bounds
