"""A file of JSON Lines as pieces, each confirmed to give its text back."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.columns import HIDDEN, Array
from trajcode.episodes import FLAG_ROLES, boundary_columns, episode_starts
from trajcode.errors import InputError, TrajcodeError
from trajcode.formats.contents import Member, Piece, roles_in
from trajcode.formats.delimited.layout import LITERAL, Field, Spelling, Style
from trajcode.formats.delimited.texts import SLACK
from trajcode.formats.doubts import WHOLE_FILE
from trajcode.formats.jsonl import layout
from trajcode.formats.jsonl.showing import Shapes
from trajcode.formats.jsonl.token_columns import UNNAMED, Remarks, spelled_lines
from trajcode.formats.jsonl.tokens import Tokens, scan
from trajcode.formats.text_files import UTF16, TextShape, character_start, open_text, read_text
from trajcode.roles import ROLES, Roles, find_roles, only_roles, role_parts
from trajcode.stream_finding import StreamFinder
from trajcode.streams import has_streams

#: The most text in a piece, and so the longest line.
TEXT_BYTES = 32 << 20
_MOST_NAMED, _LONGEST_QUOTED = 5, 40
_STARTS = HIDDEN + "new"
_LINE_OF_JSON = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])[ \t]*+([{\[][^\r\n]*+)")


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    return read_text(path, threads, read_stream, "JSON Lines")


def read_stream(
    file: io.BufferedIOBase, size: int, threads: int, encoding: str = "utf-8"
) -> Iterator[Piece | Member]:
    """As `read`, for about `size` bytes that stand for text in this encoding."""
    shapes, alone, line, flags = Shapes(), True, 1, list[str]()
    bad = first_bad = 0
    for tokens, last in _runs(file):
        alone &= last
        spelled, remarks = spelled_lines(tokens, encoding, threads)
        flags = _with_flags(spelled, flags)
        piece, size = layout.pack(spelled), size - tokens.size
        _confirm(piece, tokens.texts.pool[: tokens.size], threads)
        if not alone:
            shapes.add(spelled.table, tokens.row_count)
        lengths = np.diff(tokens.lines[:, 1], append=tokens.row_count)
        piece.lines = np.repeat(line + tokens.lines[:, 2].astype(np.int64), lengths)
        piece.steps_after = max(size, 0) * tokens.row_count // max(tokens.size, 1)
        first_bad = first_bad if bad else line + tokens.first_bad_line
        bad, line = bad + tokens.bad_lines, line + tokens.line_count
        piece.doubts = _doubts(remarks, tokens, piece.lines)
        if last and bad:
            others = f", and neither are {bad - 1:,} more lines" if bad > 1 else ""
            piece.doubts[WHOLE_FILE] = (
                f"Line {first_bad:,} is not one JSON object or list{others}. Such lines are kept, "
                "but are not steps"
            )
        yield piece
    if not alone:
        yield shapes.member()


def _with_flags(spelled: layout.SpelledLines, flags: list[str]) -> list[str]:
    """Add the flags of earlier pieces, if these lines lack them. Gives those of this piece.

    Where the columns that mark episodes change, a block would be taken to begin an episode.
    """
    fields, absent = spelled.table.fields, Spelling(Style(LITERAL), b"", b"")
    for name in flags if len(spelled.which) else ():
        fields.setdefault(name, Field.plain(np.zeros(len(spelled.which), bool), absent))
    return [name for role, name in find_roles(fields).items() if role in FLAG_ROLES] or flags


def read_as_text(path: Path) -> Piece | None:
    """A short file as one piece of compressed text, where columns would cost more to describe."""
    with open_text(path) as file:
        text = file.read(layout.MOST_PLAIN_BYTES + 1)
    if len(text) > layout.MOST_PLAIN_BYTES or text[:2] in UTF16:
        return None
    piece, *others = read_stream(io.BytesIO(text), len(text), 1)
    if others or not isinstance(piece, Piece):
        return None
    columns, roles = piece.columns, StreamFinder(None).roles(piece.columns, roles_in(piece, {}))
    if has_streams(roles):
        return None
    # A role of many parts would cost as much to describe as this form saves.
    kept = {name: columns[name] for name in _whole_roles(roles)}
    plain = layout.PlainText(text, _has_batches(text))
    if kept and set(boundary_columns(roles)) <= set(kept):
        return layout.pack_plain(plain, kept)
    starts = {_STARTS: episode_starts(columns, roles)}
    return replace(layout.pack_plain(plain, kept | starts), roles={"episode_start": _STARTS})


def _whole_roles(roles: Roles) -> list[str]:
    return [roles[role] for role in ROLES if len(role_parts(roles, role)) == 1]


def shape_of(top: bytes, end: bytes, before: TextShape | None) -> TextShape:
    """Files are alike if their first lines have the same keys, or the same state and action."""
    if top[:2] in UTF16:
        return TextShape((), b"", None)
    first = _first_object(top)
    if first is None and top.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in b"{[":
        raise InputError("it does not begin with a line of JSON")
    # Any key may be absent from a line, but the state and the action seldom are.
    names = only_roles(find_roles(first or ()), ("state", "action")).values() or first or [UNNAMED]
    # The other keys are not known, so these files are never alike to those of another format.
    return TextShape((*sorted(names), HIDDEN), b"", ("jsonl", _has_batches(top)))


def _first_object(top: bytes) -> dict[str, Any] | None:
    try:
        first = json.loads(line[1]) if (line := _LINE_OF_JSON.search(top)) else None
    except (ValueError, RecursionError):
        return None
    return first if isinstance(first, dict) else None


def _has_batches(top: bytes) -> bool:
    """RLlib writes a batch a line: a list for each column, and among them the episodes' ids."""
    first = _first_object(top)
    if first is None:  # The line may be longer than what is at hand.
        return top.lstrip().startswith(b'{"type": "SampleBatch"')
    ids = first.get(find_roles(first).get("episode", "eps_id"))
    return first.get("type") == "SampleBatch" or (isinstance(ids, list) and len(ids) > 0)


def _runs(file: io.BufferedIOBase) -> Iterator[tuple[Tokens, bool]]:
    """The tokens of each piece, and whether it is the last. The next reuses their text's room."""
    buffer = np.empty(TEXT_BYTES + SLACK, np.uint8)
    size = file.readinto(buffer[:TEXT_BYTES].data)
    batches = _has_batches(buffer[:size].tobytes())
    while True:
        last = size < TEXT_BYTES
        tokens = scan(buffer[: size + SLACK], size, batches, last)
        if size and not tokens.size:  # Part of a line that is too long to be a step.
            tokens = tokens._replace(size=character_start(buffer, size - 1), bad_lines=1)
        size -= tokens.size
        yield tokens, last and not size
        if last and not size:
            return
        buffer[:size] = buffer[tokens.size : tokens.size + size]
        size += file.readinto(buffer[size:TEXT_BYTES].data)


def _confirm(piece: Piece, text: Array, threads: int) -> None:
    spelled = layout.unpack(piece)
    assert isinstance(spelled, layout.SpelledLines)
    head, body = layout.render(spelled, threads)
    if not np.array_equal(np.frombuffer(body, np.uint8), text[len(head) :]):
        raise TrajcodeError("this file would not come back as it is, which is a fault in trajcode")


def _doubts(remarks: Remarks, tokens: Tokens, lines: Array) -> dict[str, str]:
    uneven = "is too sparse or uneven to be among the steps, but is kept"
    doubts = _first_few(dict.fromkeys(remarks.left_out, uneven))
    strays = {}
    for name, token in remarks.strays.items():
        [text] = tokens.texts[np.array([token])].tolist()
        said, line = (
            text[1:-1].decode(errors="replace")[:_LONGEST_QUOTED],
            lines[tokens.rows[token]],
        )
        strays[name] = f"is read as text: {said!r} on line {line} is a string, not a number"
    return doubts | _first_few(strays)


def _first_few(doubts: dict[str, str]) -> dict[str, str]:
    """Doubts of one kind, of which the last says how many more there are."""
    few = dict(itertools.islice(doubts.items(), _MOST_NAMED))
    if more := len(doubts) - len(few):
        few[list(few)[-1]] += f". So it is with {more:,} more of the columns"
    return few
