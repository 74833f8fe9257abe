"""What a piece of JSON Lines holds beside its values. See docs/format-jsonl.md."""

import lzma
from functools import partial
from typing import NamedTuple

import numpy as np

from trajcode.columns import HIDDEN, Array, Columns
from trajcode.errors import CorruptError, expect
from trajcode.formats.contents import Piece
from trajcode.formats.delimited import layout as delimited
from trajcode.formats.delimited.layout import SpelledTable, check_size
from trajcode.formats.delimited.rendering import spell_field
from trajcode.formats.delimited.texts import Texts, chain
from trajcode.formats.jsonl.templates import filled
from trajcode.parallel import ordered_map
from trajcode.wire import Cursor, varint, varints

# The first byte of a layout: columns and templates, or the text of a step or a batch a line.
_COLUMNS, _TEXT_OF_STEPS, _TEXT_OF_BATCHES = 0, 1, 2
_TEMPLATE = HIDDEN + "line"
#: The most text that a piece holds as text.
MOST_PLAIN_BYTES = 1 << 20
_LZMA = {"id": lzma.FILTER_LZMA2, "dict_size": MOST_PLAIN_BYTES}

_LZMA_EFFORT = {"preset": 9 | lzma.PRESET_EXTREME, "pb": 0, "lc": 1}


class SpelledLines(NamedTuple):
    """Everything about a piece of a file. The table's head is the text above the first step."""

    table: SpelledTable
    templates: list[bytes]
    which: Array  # For each row, 1 plus the template of the line that it begins, or 0.


class PlainText(NamedTuple):
    text: bytes
    batches: bool


def pack(lines: SpelledLines) -> Piece:
    piece = delimited.pack(lines.table)
    sizes = varints(_COLUMNS, len(lines.templates), *map(len, lines.templates))
    layout = b"".join([sizes, *lines.templates, piece.layout])
    return Piece({**piece.columns, _TEMPLATE: lines.which}, layout)


def pack_plain(plain: PlainText, kept: Columns) -> Piece:
    """A piece whose layout is its text. The `kept` columns tell its roles and episodes."""
    text = lzma.compress(plain.text, lzma.FORMAT_RAW, filters=[_LZMA | _LZMA_EFFORT])
    kind = varint(_TEXT_OF_BATCHES if plain.batches else _TEXT_OF_STEPS)
    return Piece(kept, kind + text)


def unpack(piece: Piece) -> SpelledLines | PlainText:
    cursor = Cursor(piece.layout)
    if (kind := cursor.varint(_TEXT_OF_BATCHES, "the kind of a layout")) != _COLUMNS:
        return PlainText(_inflated(cursor.rest()), kind == _TEXT_OF_BATCHES)
    sizes = [cursor.varint() for _ in range(cursor.varint(cursor.remaining))]
    check_size(sum(sizes))
    templates = [bytes(cursor.take(size)) for size in sizes]
    which = piece.columns.get(_TEMPLATE)
    if not isinstance(which, np.ndarray) or which.dtype != np.int32 or which.ndim != 1:
        raise CorruptError("the data is damaged: its column of templates is missing")
    known = which.min(initial=0) >= 0 and which.max(initial=0) <= len(templates)
    expect(known, "a line has an unknown template")
    table = delimited.unpack(Piece(piece.columns, bytes(cursor.rest())))
    return SpelledLines(table, templates, which)


def _inflated(data: memoryview) -> bytes:
    inflater = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[_LZMA])
    try:
        text = inflater.decompress(data, MOST_PLAIN_BYTES + 1)
    except lzma.LZMAError:
        text = b""
    expect(inflater.eof and not inflater.unused_data, "its text does not unpack")
    return text


def render(lines: SpelledLines, threads: int) -> list[memoryview]:
    """The head and the rest of the text, before any change to UTF-16."""
    table, size, cells, picks = lines.table, 0, [Texts.of([])], [np.zeros(0, np.int32)]
    spell, count = partial(spell_field, separator=table.separator), 0
    for texts, codes in ordered_map(spell, table.fields.values(), threads):
        size = check_size(size + len(texts.pool))
        cells.append(texts)
        picks.append(codes.ravel() + np.int32(count))
        count += len(texts)
    templates = Texts.of(lines.templates)[lines.which[lines.which > 0] - 1]
    bounds = np.cumsum(list(map(len, picks)))
    text = filled(templates, chain(cells), np.concatenate(picks), bounds)
    return [memoryview(table.head.before), text]
