"""The pieces of many files joined into one, and taken apart again. See docs/format-folders.md."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import (
    BLOCK_BYTES,
    HIDDEN,
    MAX_BLOCK_STEPS,
    Array,
    Categorical,
    Column,
    Columns,
    ColumnSpec,
    fits_exactly,
    row_count,
)
from trajcode.container.block import check_rows
from trajcode.container.ids import FORMAT_IDS, named
from trajcode.container.schema import pack_schema, schema_of, unpack_schema
from trajcode.errors import expect
from trajcode.formats.contents import Member, Piece
from trajcode.wire import Cursor, sized, varint, varints

# Each costs Python some kilobytes, however few its rows.
_MOST_SEGMENTS = 1 << 14


class Segment(NamedTuple):
    """One piece of one log. Files are numbered within their table."""

    format: str
    log: int  # The number of the log's first file.
    first_file: int
    file_rows: list[int]  # How many rows each file from `first_file` on has in it.
    piece: Piece

    def files(self) -> Array:
        """The number of each row's file."""
        numbers = np.arange(len(self.file_rows), dtype=np.int32) + self.first_file
        return np.repeat(numbers, self.file_rows)


def joined(contents: Iterable[Segment | Member]) -> Iterator[tuple[Piece, Array] | Member]:
    """As few pieces as will hold the segments, each with the number of every row's file."""
    for batch in _batches(contents):
        if isinstance(batch, Member):
            yield batch
            continue
        if piece := _join(batch):
            yield piece, np.concatenate([segment.files() for segment in batch])
            continue
        for _, alike in itertools.groupby(batch, lambda s: schema_of(s.piece.columns, {})):
            yield from joined(alike)


def _batches(contents: Iterable[Segment | Member]) -> Iterator[list[Segment] | Member]:
    """Runs of segments with the same columns that fit a block, once padded to the widest."""
    batch: list[Segment] = []
    widths: dict[str, int] = {}
    rows, layouts, kind = 0, 0, None
    for segment in contents:
        if isinstance(segment, Member):
            yield segment
            continue
        piece = segment.piece
        specs = [ColumnSpec.of(name, column) for name, column in piece.columns.items()]
        own = {spec.name: spec.row_bytes for spec in specs}
        shown = {_family(spec) for spec in specs if not spec.name.startswith(HIDDEN)}
        widths |= {name: max(width, widths.get(name, 0)) for name, width in own.items()}
        rows, layouts = rows + row_count(piece.columns), layouts + len(piece.layout)
        full = rows > MAX_BLOCK_STEPS or rows * sum(widths.values()) + layouts > BLOCK_BYTES
        if batch and (full or kind != (shown, piece.roles) or len(batch) == _MOST_SEGMENTS):
            yield batch
            batch, widths, rows, layouts = [], own, row_count(piece.columns), len(piece.layout)
        batch.append(segment)
        kind = shown, piece.roles
    if batch:
        yield batch


def _family(spec: ColumnSpec) -> Hashable:
    """Equal for columns that may be joined."""
    kind = "number" if spec.dtype.kind in "biuf" else spec.dtype.kind
    return spec.name, spec.shape, spec.categorical, kind if kind in ("number", "U", "S") else spec


def _join(batch: list[Segment]) -> Piece | None:
    """None if no dtype holds all the values of some column."""
    pieces, columns = [segment.piece for segment in batch], dict[str, Column]()
    for name in dict.fromkeys(name for piece in pieces for name in piece.columns):
        parts = [piece.columns.get(name) for piece in pieces]
        column = _stacked(parts, [row_count(piece.columns) for piece in pieces])
        if column is None:
            return None
        columns[name] = column
    doubts = {name: doubt for piece in pieces[::-1] for name, doubt in piece.doubts.items()}
    return Piece(columns, _layout(batch), pieces[0].roles, pieces[-1].steps_after, doubts=doubts)


def _stacked(parts: list[Any], lengths: list[int]) -> Column | None:
    """The parts end to end. Zeros stand in for a hidden column that some pieces lack."""
    if len(parts) == 1:
        return parts[0]
    present = [part for part in parts if part is not None]
    specs = {ColumnSpec.of("", part) for part in present}
    spec = next(iter(specs))
    if len(set(map(_family, specs))) > 1 or (spec.categorical and len(present) < len(parts)):
        return None
    if spec.categorical:
        return _stacked_labels(parts, spec.dtype) if len(specs) == 1 else None
    dtype = spec.dtype if len(specs) == 1 else np.result_type(*[one.dtype for one in specs])
    if not all(part.dtype == dtype or fits_exactly(part, dtype) for part in present):
        return None
    filled = [
        np.zeros((length, *spec.shape), dtype) if part is None else part
        for part, length in zip(parts, lengths, strict=True)
    ]
    return np.concatenate(filled, dtype=dtype)


def _stacked_labels(parts: list[Categorical], dtype: np.dtype[Any]) -> Categorical:
    numbers: dict[Any, int] = {}
    codes = []
    for part in parts:
        own = [numbers.setdefault(label, len(numbers)) for label in part.values.tolist()]
        codes.append(np.array(own, np.int32)[part.codes])
    return Categorical(np.concatenate(codes), np.array(list(numbers), dtype))


def _layout(batch: list[Segment]) -> bytes:
    forms: dict[bytes, int] = {}
    records, last = [], 0
    for segment in batch:
        columns = pack_schema(schema_of(segment.piece.columns, {}))
        form = forms.setdefault(varint(FORMAT_IDS[segment.format]) + sized(columns), len(forms))
        place = segment.log - last, segment.first_file - segment.log, len(segment.file_rows)
        records.append(varints(form, *place, len(segment.piece.layout)))
        last = segment.log
    rows = varints(*[count for segment in batch for count in segment.file_rows])
    layouts = [segment.piece.layout for segment in batch]
    return b"".join([varints(len(forms), len(batch)), *forms, *records, rows, *layouts])


def segments_of(piece: Piece) -> list[Segment]:
    """What `joined` made this piece of."""
    cursor, total = Cursor(piece.layout), row_count(piece.columns)
    form_count, count = cursor.varint(len(piece.layout)), cursor.varint(len(piece.layout))
    forms = [
        (named(cursor.varint(), FORMAT_IDS, "file format"), unpack_schema(bytes(cursor.sized())))
        for _ in range(form_count)
    ]
    expect(all(name not in ("arrays", "minari", "folder") for name, _ in forms), "a log is no file")
    records = [[cursor.varint(1 << 30) for _ in range(5)] for _ in range(count)]
    file_rows = [[cursor.varint(total) for _ in range(record[3])] for record in records]
    expect(sum(map(sum, file_rows)) == total, "its files do not have its steps")
    segments, start, log = [], 0, 0
    for (form, gap, skipped, _, size), rows in zip(records, file_rows, strict=True):
        (file_format, schema), log, stop = forms[form], log + gap, start + sum(rows)
        check_rows(schema, total)
        columns: Columns = {
            column.spec.name: _part(piece.columns[column.spec.name], column.spec, start, stop)
            for column in schema
        }
        own = Piece(columns, bytes(cursor.take(size)))
        segments.append(Segment(file_format, log, log + skipped, rows, own))
        start = stop
    cursor.finish()
    return segments


def _part(column: Column, spec: ColumnSpec, start: int, stop: int) -> Column:
    part = column[start:stop]
    stored = ColumnSpec.of(spec.name, part)
    expect(_family(stored) == _family(spec), f"column {spec.name!r} has the wrong type")
    if not isinstance(part, Categorical):
        with np.errstate(all="ignore"):
            return part.astype(spec.dtype, copy=False)
    if len(part) == len(column):
        return part
    # With the labels of all files, each would take as long as the whole.
    used, codes = np.unique(part.codes, return_inverse=True)
    return Categorical(codes.astype(np.int32), part.values[used])
