"""The codec of whatever is left in a fast file: small pages that a general compressor packs.

docs/format-packed.md specifies it.
"""

from collections.abc import Sequence

from trajcode.codecs.packed.fixed_items import PackedColumn, open_column, pack_column
from trajcode.codecs.seam import Offer, Request, Rows, Stored
from trajcode.columns import Columns, Steps
from trajcode.container.schema import Schema
from trajcode.parallel import map_all
from trajcode.wire import Buffer, Cursor, sized


def offer(request: Request) -> Offer | None:
    if not request.settings.fast:
        return None
    names = tuple(request.free)

    def encode(rows: slice, threads: int) -> bytes:
        sections = map_all(lambda n: pack_column(n, request.piece[n][rows]), names, threads)
        return b"".join(map(sized, sections))

    return Offer("packed", names, encode)


def open_group(stored: Stored) -> "PackedGroup":
    return PackedGroup(stored)


def column_bytes(payload: Buffer, schema: Schema) -> dict[str, int]:
    return {name: len(section) for name, section in _sections(payload, schema).items()}


class PackedGroup:
    """Each column is opened when it is first read."""

    def __init__(self, stored: Stored) -> None:
        self._sections, self._rows = _sections(stored.payload, stored.schema), stored.rows
        self._specs = {column.spec.name: column.spec for column in stored.schema}
        self._open: dict[str, PackedColumn] = {}

    @property
    def nbytes(self) -> int:
        return sum([column.nbytes for column in list(self._open.values())])

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Columns:
        for name in names:
            if name not in self._open:
                self._open[name] = open_column(self._sections[name], self._specs[name], self._rows)
        return {name: self._open[name].read(rows, out.get(name)) for name in names}


def _sections(payload: Buffer, schema: Schema) -> dict[str, Buffer]:
    cursor = Cursor(payload)
    sections: dict[str, Buffer] = {column.spec.name: cursor.sized() for column in schema}
    cursor.finish()
    return sections
