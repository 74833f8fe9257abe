"""Coding the rows of a block with features that have been fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.vectors.constants import CONTEXTS, PACKED, STATE_BITS, SYMBOLS
from trajcode.codecs.vectors.encode_kernels import (
    NO_EVENT,
    TRACED_SIZE,
    count_events,
    find_events,
    write_events,
)
from trajcode.codecs.vectors.features import Feature
from trajcode.codecs.vectors.lanes import LANES
from trajcode.codecs.vectors.paging import choose_page_rows, page_checksums, pages_a_job
from trajcode.codecs.vectors.payload import VectorPayload, pack_payload
from trajcode.codecs.vectors.program import (
    Program,
    describe_pages,
    make_program,
    new_history,
    restart_flags,
)
from trajcode.codecs.vectors.row_layout import RowLayout, as_floats
from trajcode.codecs.vectors.symbol_tables import SymbolTables, choose_tables, make_tables
from trajcode.columns import Array, Columns, row_count
from trajcode.packing.number_layouts import pack_rows
from trajcode.parallel import map_all
from trajcode.wire import Buffer


class PageEvents(NamedTuple):
    """Some pages, with all but their symbols written."""

    events: Array  # By step, feature and lane.
    plain: list[bytes]  # Of each page.
    plain_bits: Array  # Of each feature.
    checksums: bytes
    trace: Array  # By feature, slot, and then step and lane.


def row_table(layout: RowLayout, columns: Columns, rows: slice | Array) -> Array:
    picked = {name: as_floats(columns[name][rows]) for name in layout.names}
    table = np.empty(row_count(picked), layout.dtype)
    for name, column in picked.items():
        layout.column(table, name)[...] = column
    return table


def events_of(
    program: Program, table: Array, first_rows: Array, restarts: Array, traced: bool = False
) -> PageEvents:
    """Go through the pages of a table of rows. A trace needs them to fit the lanes."""
    steps, features = program.page_rows, len(program.features)
    lengths = np.minimum(len(table) - steps * np.arange(len(first_rows)), steps)
    pages = describe_pages(program, first_rows, lengths)
    # A distance and the bits that its place lacks take less than twice an item's width.
    words = steps * int(program.features["width"].sum()) // 4 + 2
    plain, starts = np.empty((len(lengths), words), "<u8"), np.arange(pages.shape[1]) * 64 * words
    events = np.empty((pages.shape[1] // LANES * steps, features, LANES), np.uint16)
    trace = np.zeros((features * traced, TRACED_SIZE + 1, steps * LANES))
    ends, bits = starts.copy(), np.zeros((features, LANES), np.int64)
    find_events(
        program, pages, table.view(np.uint8), restarts, new_history(program),
        events.reshape(-1), plain, ends, bits.reshape(-1), trace,
    )  # fmt: skip
    checksums = page_checksums(table, steps)
    return PageEvents(events, _cut(plain, ends - starts), bits.sum(axis=1), checksums, trace)


def _cut(words: Array, bits: Array) -> list[bytes]:
    sizes = ((bits[: len(words)] + 7) >> 3).tolist()
    return [page[:size].tobytes() for page, size in zip(words.view(np.uint8), sizes, strict=True)]


def event_counts(found: Sequence[PageEvents]) -> Array:
    """How often each feature has each symbol in each context."""
    counts = np.zeros((found[0].events.shape[1], NO_EVENT + 1), np.int32)
    for job in found:
        count_events(job.events, counts)
    return counts[:, :NO_EVENT].reshape(-1, CONTEXTS, SYMBOLS)


def _finish(job: PageEvents, tables: SymbolTables) -> tuple[bytes, Array]:
    """The bytes of some pages, and the length of each in bits."""
    count = len(job.plain)
    lanes = -(-count // LANES) * LANES
    words = (job.events.size // lanes + 1) * STATE_BITS // 64 + 2
    out, starts = np.empty((lanes, words), "<u8"), np.arange(lanes) * 64 * words
    ends = starts.copy()
    write_events(job.events.reshape(-1), tables, out, ends)
    bits = (ends - starts)[:count]
    pages = zip(job.plain, _cut(out[:count], bits), strict=True)
    return b"".join(part for page in pages for part in page), bits + [8 * len(p) for p in job.plain]


def encode_block(
    features: list[Feature],
    layout: RowLayout,
    columns: Columns,
    restarts: Array,
    fast: bool,
    threads: int,
) -> bytes:
    rows, row_bytes = row_count(columns), layout.dtype.itemsize
    page_rows = choose_page_rows(rows, row_bytes, fast)
    program, flags = make_program(features, layout, page_rows), restart_flags(restarts, rows)
    job_rows = pages_a_job(page_rows, row_bytes) * page_rows

    def find(start: int) -> PageEvents:
        table = row_table(layout, columns, slice(start, start + job_rows))
        return events_of(program, table, np.arange(start, start + len(table), page_rows), flags)

    found = map_all(find, range(0, rows, job_rows), threads)
    counts, plain_bits = event_counts(found), np.sum([job.plain_bits for job in found], axis=0)
    shares = dict.fromkeys(layout.own, 0.0)
    masks, roots = [], []
    packed: list[Buffer] = []
    for number, feature in enumerate(features):
        if feature.coded:
            mask, its_roots, bits = choose_tables(counts[number], len(features))
            masks.append(mask)
            roots.append(its_roots)
            shares[feature.column] += (bits + plain_bits[number]) / 8
        elif feature.grid.kind == PACKED:
            packed.append(pack_rows(as_floats(columns[feature.column])[:, feature.element]))
            shares[feature.column] += len(packed[-1])
    coded = np.array([feature.coded for feature in features])
    tables = make_tables(coded, masks, np.vstack(roots), decoding=False)
    finished = map_all(lambda job: _finish(job, tables), found, threads)
    parts = VectorPayload(
        page_rows,
        np.concatenate([bits for _, bits in finished]),
        b"".join(data for data, _ in finished),
        b"".join(job.checksums for job in found),
        features,
        masks,
        np.vstack(roots),
        restarts,
        packed,
    )
    return pack_payload(parts, layout, shares)
