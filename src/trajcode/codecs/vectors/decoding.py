"""Reading rows of a group, by decoding only the pages that hold them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trajcode.codecs.checksum import CHECKSUM_BYTES
from trajcode.codecs.seam import Rows, Stored
from trajcode.codecs.vectors.constants import PACKED
from trajcode.codecs.vectors.decode_kernel import decode_pages
from trajcode.codecs.vectors.lanes import LANES
from trajcode.codecs.vectors.paging import page_checksums, pages_a_job
from trajcode.codecs.vectors.payload import unpack_payload
from trajcode.codecs.vectors.program import (
    describe_pages,
    in_lanes,
    make_program,
    new_history,
    restart_flags,
)
from trajcode.codecs.vectors.row_layout import RowLayout, as_floats, can_code, can_read
from trajcode.codecs.vectors.symbol_tables import make_tables
from trajcode.columns import Array, Columns, Steps
from trajcode.errors import expect
from trajcode.packing.number_layouts import unpack_rows
from trajcode.parallel import map_all


class OpenVectors:
    def __init__(self, stored: Stored) -> None:
        own, reads = ([column.spec for column in part] for part in (stored.schema, stored.reads))
        expect(all(map(can_code, own)) and all(map(can_read, reads)), "a column is no vector")
        self._stored, self._layout = stored, RowLayout(own, reads)
        self._parts = parts = unpack_payload(stored.payload, self._layout, stored.rows)
        self._program = make_program(parts.features, self._layout, parts.page_rows)
        coded = np.array([feature.coded for feature in parts.features])
        self._tables = make_tables(coded, parts.masks, parts.roots, decoding=True)
        self._restarts = restart_flags(parts.restarts, stored.rows)
        self._checksums = np.frombuffer(parts.checksums, f"<u{CHECKSUM_BYTES}")
        sizes = (parts.page_bits + 7) >> 3
        self._first_bits = 8 * (sizes.cumsum() - sizes)
        self._stream = np.frombuffer(memoryview(parts.page_bytes).toreadonly(), np.uint8)
        self._job_pages = pages_a_job(parts.page_rows, self._program.row_bytes)
        # The first row and the table of the pages last decoded for a short run of rows.
        self._recent = (0, np.empty(0, self._layout.dtype))

    @property
    def nbytes(self) -> int:
        packed = len(self._parts.packed) * 8 * self._stored.rows
        return self._tables.entries.nbytes + self._restarts.nbytes + self._recent[1].nbytes + packed

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Columns:
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        specs = [self._layout.own[name] for name in names]
        found = {
            name: out[name] if name in out else np.empty((count, *shape), dtype)
            for name, dtype, shape, _ in specs
        }
        if count and isinstance(rows, slice):
            self._read_run(rows.start, rows.stop, found)
        elif count:
            self._read_scattered(np.asarray(rows), found)
        return dict(found)

    def _hand_over(self, table: Array, places: Rows, found: Steps) -> None:
        for name, column in found.items():
            column[places] = self._layout.column(table, name).reshape(-1, *column.shape[1:])

    def _read_run(self, start: int, stop: int, found: Steps) -> None:
        page_rows, (first, recent) = self._parts.page_rows, self._recent
        if first <= start < first + len(recent):
            table = recent[start - first : stop - first]
            self._hand_over(table, slice(0, len(table)), found)
            start, found = start + len(table), {n: c[len(table) :] for n, c in found.items()}
            if start == stop:
                return
        # Spare lanes cost nothing, and decode the pages that the next read is likely to want.
        low, high = start // page_rows, -(-stop // page_rows)
        high = min(high + (low - high) % LANES, len(self._first_bits))

        def fill(page: int) -> None:
            pages = np.arange(page, min(page + self._job_pages, high))
            first = page * page_rows
            table = self._decode(
                pages, slice(first, min(first + len(pages) * page_rows, self._stored.rows))
            )
            if first + len(table) > stop:
                self._recent = (first, table)
            table, place = table[max(start - first, 0) : stop - first], max(first - start, 0)
            self._hand_over(table, slice(place, place + len(table)), found)

        map_all(fill, range(low, high, self._job_pages), self._stored.threads)

    def _read_scattered(self, rows: Array, found: Steps) -> None:
        page_rows, order = self._parts.page_rows, np.argsort(rows)
        rows = rows[order].astype(np.int64)
        pages, page_of_row = np.unique(rows // page_rows, return_inverse=True)
        for first in range(0, len(pages), self._job_pages):
            some = pages[first : first + self._job_pages]
            held = (some[:, None] * page_rows + np.arange(page_rows)).reshape(-1)
            table = self._decode(some, held[held < self._stored.rows])
            wanted = slice(*np.searchsorted(page_of_row, [first, first + len(some)]))
            places = (page_of_row[wanted] - first) * page_rows + rows[wanted] % page_rows
            self._hand_over(table.take(places), order[wanted], found)

    @cached_property
    def _packed(self) -> list[tuple[str, int, Array]]:
        features = [feature for feature in self._parts.features if feature.grid.kind == PACKED]
        shape = (self._stored.rows,)
        return [
            (f.column, f.element, unpack_rows(data, self._layout.own[f.column].dtype, shape))
            for f, data in zip(features, self._parts.packed, strict=True)
        ]

    def _decode(self, pages: Array, rows: Rows) -> Array:
        """The table of some pages, which rise, and which hold just these rows."""
        layout, program = self._layout, self._program
        first_rows, first_bits = pages * program.page_rows, self._first_bits[pages]
        lengths = np.minimum(self._stored.rows - first_rows, program.page_rows)
        table = np.empty(lengths.sum(), layout.dtype)
        for name, column in self._stored.given(rows).items():
            layout.column(table, name)[...] = as_floats(column)
        for name, element, values in self._packed:
            layout.column(table, name)[:, element] = values[rows]
        decode_pages(
            program,
            describe_pages(program, first_rows, lengths),
            in_lanes(first_bits, first_bits + self._parts.page_bits[pages]),
            self._stream,
            self._tables,
            self._restarts,
            new_history(program),
            table.view(np.uint8),
        )
        right = page_checksums(table, program.page_rows) == self._checksums[pages].tobytes()
        expect(right, "the decoded values do not match their checksum")
        return table
