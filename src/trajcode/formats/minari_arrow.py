"""Minari's Arrow and Parquet storage: a table for each episode, whose last row is no step."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from trajcode import wire
from trajcode.columns import HIDDEN, Columns, expand, rows_within_block
from trajcode.errors import InputError
from trajcode.formats import parquet
from trajcode.formats.arrow import pieces as arrow_pieces
from trajcode.formats.arrow import plan as arrow_plan
from trajcode.formats.arrow.arrays import deserialise, serialise, whole
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.doubts import left_out
from trajcode.formats.failures import reading
from trajcode.formats.minari_fields import assembled, cast_to, common_schema, flattened
from trajcode.formats.pools import Dispenser, Gatherer, PartReader, part_name
from trajcode.formats.step_arrays import (
    EPISODE_START,
    RowQueue,
    gathered,
    layout_member,
    spans,
    start_marks,
    stored_layout,
)

_SCHEMAS = HIDDEN + "schemas"
_EPISODES = HIDDEN + "episodes"
_OTHER_FIELDS = HIDDEN + "other fields"
_LAST_LAYOUT = HIDDEN + "last"


def episode_files(data: Path, found: list[Path]) -> list[Path]:
    """The tables among these files, in the order of their episodes."""
    return [
        path
        for path in found
        if path.suffix in (".arrow", ".parquet")
        and path.parent.parent == data
        and path.parent.name.isdecimal()
        and path.name.startswith("part-")
        and path.is_file()
    ]


def _load(path: Path) -> pa.Table:
    with reading(path, "an episode"), pa.OSFile(str(path)) as stream:
        if path.suffix == ".parquet":
            table = pq.ParquetFile(stream).read(use_threads=False)
        else:
            table = pa.ipc.open_file(stream).read_all()
        table.validate(full=True)
        if not len(table) or len(set(table.column_names)) < table.num_columns:
            raise InputError("an episode needs a row, and columns of different names")
        return table


def read(paths: list[Path]) -> Iterator[Piece | Member]:
    forms: dict[tuple[bytes, str], int] = {}
    settings: list[dict[str, Any] | None] = []
    episodes = np.zeros((len(paths), 3), np.int64)  # Form, steps, and the bytes of other fields.
    for place, path in enumerate(paths):
        table = _load(path)
        form = forms.setdefault((table.schema.serialize().to_pybytes(), path.suffix), len(forms))
        episodes[place, :2] = form, len(table) - 1
        if form == len(settings):
            is_parquet = path.suffix == ".parquet"
            settings.append(parquet.settings_of(pq.ParquetFile(path)) if is_parquet else None)
    schemas = [parquet.schema_from(schema) for schema, _ in forms]
    common, opened = common_schema(schemas, lambda: map(_load, paths))
    nodes = arrow_plan.plan(common)
    for path in paths:
        arrow_plan.survey(nodes, _common_part(flattened(_load(path), opened), common))
    doubts = _doubts(schemas, common, opened)
    yield Member(
        _SCHEMAS,
        b"".join(map(wire.sized, [common.serialize().to_pybytes(), *(s for s, _ in forms)])),
    )

    last_parts: list[list[str]] = []
    pools, left = Gatherer(), int(episodes[:, 1].sum())
    for batch in gathered(_runs(paths, common, opened), lambda run: (len(run.steps), run.size)):
        for run in batch:
            episodes[run.episode, 2] += len(run.others)
            yield from pools.add(_OTHER_FIELDS, run.others)
        last = arrow_pieces.to_piece(nodes, pa.concat_tables(run.last for run in batch))
        yield Member(part_name(_LAST_LAYOUT, 0, len(last_parts)), last.layout)
        for name, column in last.columns.items():
            yield Member(part_name(f"last/{name}", 0, len(last_parts)), expand(column))
        last_parts.append(list(last.columns))
        piece = arrow_pieces.to_piece(nodes, pa.concat_tables(run.steps for run in batch))
        lengths = [len(run.steps) for run in batch]
        piece.columns.setdefault(
            EPISODE_START, start_marks(lengths, [run.is_first for run in batch])
        )
        piece.steps_after = left = left - sum(lengths)
        piece.doubts |= doubts
        batch.clear()
        yield piece
    if not paths:
        yield Piece({})
    yield from pools.flush()
    yield Member(_EPISODES, episodes)
    yield layout_member([settings, last_parts, *opened])


def _doubts(schemas: list[pa.Schema], common: pa.Schema, opened: list[str]) -> dict[str, str]:
    tables = (pa.Table.from_batches([], schema) for schema in schemas)
    names = dict.fromkeys(name for table in tables for name in flattened(table, opened))
    return left_out([name for name in names if name not in common.names])


class _EpisodeRows(NamedTuple):
    episode: int
    is_first: bool
    size: int
    steps: pa.Table
    last: pa.Table  # The first run of an episode brings its last row,
    others: bytes  # and its fields that not all episodes share.


def _runs(paths: list[Path], common: pa.Schema, opened: list[str]) -> Iterator[_EpisodeRows]:
    for episode, path in enumerate(paths):
        table = _load(path)
        columns = flattened(table, opened)
        shared, count = _common_part(columns, common), len(table) - 1
        others = (serialise(whole(c)) for name, c in columns.items() if name not in common.names)
        last, rest = shared[count:], b"".join(map(wire.sized, others))
        row_bytes = table.get_total_buffer_size() // len(table)
        for low, high in spans(0, count, rows_within_block(row_bytes)) if count else [(0, 0)]:
            yield _EpisodeRows(
                episode, low == 0, row_bytes * (high - low + 1), shared[low:high], last, rest
            )
            last, rest = last[:0], b""


def _common_part(columns: dict[str, pa.ChunkedArray], common: pa.Schema) -> pa.Table:
    return pa.table([cast_to(columns[field.name], field.type) for field in common], schema=common)


def restore(paths: Iterable[Path], pieces: Iterable[Piece], members: Members) -> None:
    settings, last_parts, *opened = stored_layout(members)
    common, *schemas = map(parquet.schema_from, _sized_parts(bytes(members[_SCHEMAS])))

    stored = PartReader(members)

    def last_piece(part: int, names: list[str]) -> Piece:
        columns: Columns = {n: np.asarray(stored.part(f"last/{n}", 0, part)) for n in names}
        return Piece(columns, bytes(stored.part(_LAST_LAYOUT, 0, part)))

    queues = [
        RowQueue(arrow_pieces.to_table(common, piece) for piece in source)
        for source in (pieces, itertools.starmap(last_piece, enumerate(last_parts)))
    ]
    options = [
        s and parquet.writer_options(schema, s) for schema, s in zip(schemas, settings, strict=True)
    ]
    pools, episodes = Dispenser(members), np.asarray(members[_EPISODES]).tolist()
    for path, (form, count, other_bytes) in zip(paths, episodes, strict=True):
        shared = pa.concat_tables([*queues[0].take(count), *queues[1].take(1)]).combine_chunks()
        others = map(deserialise, _sized_parts(b"".join(pools.data(_OTHER_FIELDS, other_bytes))))
        schema = schemas[form]
        table = assembled(schema, opened, {name: shared[name] for name in common.names}, others)
        with pa.OSFile(str(path), "wb") as stream:
            if options[form]:
                writer = parquet.open_writer(stream, schema, options[form])
            else:
                writer = pa.ipc.new_file(stream, schema)
            with writer:
                writer.write_table(table)
    for queue in queues:
        queue.finish()


def _sized_parts(data: bytes) -> Iterator[memoryview]:
    cursor = wire.Cursor(data)
    while cursor.remaining:
        yield cursor.sized()
