"""Parquet files."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from trajcode.columns import HIDDEN, MAX_BLOCK_BYTES, Steps, rows_within_block
from trajcode.errors import CorruptError, InputError
from trajcode.formats.arrow import pieces as arrow_pieces
from trajcode.formats.arrow import plan as arrow_plan
from trajcode.formats.arrow.arrays import from_numpy
from trajcode.formats.arrow.pieces import steps as steps
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import reading, rebuilding
from trajcode.formats.spool import spooled
from trajcode.formats.step_arrays import (
    RowQueue,
    gathered,
    layout_member,
    stored_layout,
)

_SCHEMA = HIDDEN + "schema"
_SCHEMA_KEY = b"ARROW:schema"
_BATCH_ROWS = 1 << 14
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "UNKNOWN": "LZ4"}


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with (
        reading(path, "Parquet"),
        pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file,
    ):
        schema, settings = file.schema_arrow, settings_of(file)
        groups = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        nodes = arrow_plan.plan(schema)
        for table in _tables(file, threads):
            arrow_plan.survey(nodes, table)
        if settings["int96"]:
            _check_int96(path, file)
        yield Member(_SCHEMA, schema.serialize().to_pybytes())
        yield layout_member([settings, groups])
        left, options = sum(groups), writer_options(schema, settings)
        for table in _tables(file, threads):
            piece = arrow_pieces.to_piece(nodes, table)
            piece.steps_after = left = left - len(table)
            _confirm(schema, nodes, piece, options)
            yield piece
        if left or (sum(groups) and not schema):
            raise InputError("it does not hold the rows that it declares")


def _tables(file: pq.ParquetFile, threads: int) -> Iterator[pa.Table]:
    """At least one table, each of which fits a piece."""

    def batches() -> Iterator[tuple[pa.RecordBatch, int]]:
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            # Arrow spends a bit on a flag, but NumPy a byte.
            values = sum(group.column(leaf).num_values for leaf in range(group.num_columns))
            rows = max(group.num_rows, 1)
            size = min(
                _BATCH_ROWS,
                rows_within_block(
                    max(min(8 * values // rows, MAX_BLOCK_BYTES), group.total_byte_size // rows)
                ),
            )
            for batch in file.iter_batches(size, [index], use_threads=threads > 1):
                yield batch, max(batch.nbytes, len(batch) * values // rows)

    if not file.metadata.num_rows:
        yield pa.Table.from_batches([], file.schema_arrow)
        return
    for runs in gathered(batches(), lambda run: (len(run[0]), run[1])):
        table = pa.Table.from_batches([batch for batch, _ in runs]).combine_chunks()
        runs.clear()
        table.validate(full=True)
        yield table


def _confirm(
    schema: pa.Schema, nodes: list[arrow_plan.FieldNode], piece: Piece, options: dict[str, Any]
) -> None:
    """Arrow reads some nestings of nulls that it cannot write. Find that out while encoding."""
    nested = [node for node in nodes if node.children]
    doubtful = [n.name for n in nested if any(i.opaque or i.has_nulls for i in n.walk())]
    if doubtful:
        try:
            with open_writer(pa.MockOutputStream(), schema, options) as writer:
                _write_group(writer, arrow_pieces.to_table(schema, piece))
        except (pa.ArrowException, CorruptError) as error:
            raise InputError(
                f"column {' or '.join(map(repr, doubtful))} could not be written back: {error}"
            ) from error


def _check_int96(path: Path, file: pq.ParquetFile) -> None:
    """Arrow wraps Spark's timestamps around, without a word, if they do not fit nanoseconds."""
    with pq.ParquetFile(path, coerce_int96_timestamp_unit="ms") as coarse:
        for leaf in file.schema:
            if leaf.physical_type == "INT96":
                for batch in coarse.iter_batches(columns=[leaf.path]):
                    try:
                        batch.cast(pa.schema([file.schema_arrow.field(batch.schema[0].name)]))
                    except pa.ArrowInvalid:
                        raise InputError(
                            f"column {leaf.path!r} has INT96 times outside the years 1678 to 2261"
                        ) from None


def settings_of(file: pq.ParquetFile) -> dict[str, Any]:
    """How to write the file again. It is refused if no way gives back its schema."""
    schema, metadata = file.schema_arrow, dict(file.metadata.metadata or {})
    for leaf in file.schema:
        if leaf.converted_type == "INTERVAL":  # Arrow reads it as bytes.
            raise InputError(f"column {leaf.path!r} could not be written back as an interval")
    group = file.metadata.row_group(0) if file.num_row_groups else None
    leaves = [group.column(leaf) for leaf in range(group.num_columns)] if group else []
    stored = metadata.pop(_SCHEMA_KEY, None) is not None
    settings = {
        "codecs": [_CODECS.get(leaf.compression, leaf.compression) for leaf in leaves],
        "dictionaries": [int(leaf.has_dictionary_page) for leaf in leaves],
        "int96": any(leaf.physical_type == "INT96" for leaf in file.schema),
    }
    for with_schema, version in itertools.product(
        (stored, True), (file.metadata.format_version, "2.6")
    ):
        known = (schema.metadata or {}) if with_schema else {}
        settings["version"], settings["schema"] = version, with_schema
        settings["metadata"] = {
            key.decode("latin-1"): value.decode("latin-1")
            for key, value in metadata.items()
            if known.get(key) != value
        }
        try:
            written = _empty_file(schema, settings).schema_arrow
        except pa.ArrowException:
            if (with_schema, version) == (True, "2.6"):
                raise
            continue
        changed = [old for old, new in zip(schema, written, strict=True) if not old.equals(new)]
        if not changed:
            return settings
    raise InputError(f"column {changed[0].name!r} could not be written back as {changed[0].type}")


def _empty_file(schema: pa.Schema, settings: dict[str, Any]) -> pq.ParquetFile:
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema, **_options(settings)).close()
    return pq.ParquetFile(sink.getvalue())


def _options(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        "version": settings["version"],
        "store_schema": settings["schema"],
        "use_deprecated_int96_timestamps": settings["int96"],
        "use_compliant_nested_type": False,  # Keeps the names that list items had.
    }


def writer_options(schema: pa.Schema, settings: dict[str, Any]) -> dict[str, Any]:
    options = _options(settings)
    if settings["codecs"]:
        leaves = [leaf.path for leaf in _empty_file(schema, settings).schema]
        options["compression"] = dict(zip(leaves, settings["codecs"], strict=True))
        options["use_dictionary"] = list(itertools.compress(leaves, settings["dictionaries"]))
    pairs = settings["metadata"].items()
    return {**options, "metadata": {k.encode("latin-1"): v.encode("latin-1") for k, v in pairs}}


def open_writer(sink: Any, schema: pa.Schema, options: dict[str, Any]) -> pq.ParquetWriter:
    writer = pq.ParquetWriter(sink, schema, **{k: v for k, v in options.items() if k != "metadata"})
    if options["metadata"]:
        writer.add_key_value_metadata(options["metadata"])
    return writer


def schema_from(stored: Any) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes(stored)))


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("a Parquet file"):
        schema = schema_from(members[_SCHEMA])
        settings, groups = stored_layout(members)
        queue = RowQueue(arrow_pieces.to_table(schema, piece) for piece in pieces)
        with open_writer(path, schema, writer_options(schema, settings)) as writer:
            for size in groups:
                # A row group must be in memory whole to be written, so the largest are cut.
                for runs in gathered(queue.take(size), lambda run: (0, run.nbytes)):
                    _write_group(writer, pa.concat_tables(runs))
        queue.finish()


def excerpt(path: Path, parts: Iterable[tuple[Piece, slice]], members: Members) -> None:
    """Write some rows of each piece, with the types and the settings of the whole file."""
    with rebuilding("a Parquet file"):
        schema = schema_from(members[_SCHEMA])
        with open_writer(path, schema, writer_options(schema, stored_layout(members)[0])) as writer:
            for piece, rows in parts:
                _write_group(writer, arrow_pieces.to_table(schema, piece)[rows])


def _write_group(writer: pq.ParquetWriter, table: pa.Table) -> None:
    # The writer spends a dozen bytes on each value of a chunk, even on a pixel.
    count = max(len(table), 1)
    chunks = table.to_batches(rows_within_block(min(16 * table.nbytes // count, MAX_BLOCK_BYTES)))
    writer.write_table(pa.Table.from_batches(chunks, table.schema), count)


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    with spooled(path, chunks) as spool:
        tables = (
            pa.table({name: from_numpy(name, column) for name, column in chunk.items()})
            for chunk in spool.chunks()
        )
        first = next(tables, pa.table({}))
        with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table.cast(first.schema))
