"""Reading some columns of a block, which decodes only their groups and what those read."""

import threading
from collections.abc import Sequence

from trajcode.codecs.checksum import CHECKSUM_BYTES, verify
from trajcode.codecs.registry import Codec, codec_numbered
from trajcode.codecs.seam import ModelAccess, OpenGroup, Rows, Stored
from trajcode.columns import Columns, Steps, memory_held
from trajcode.container.groups import Group
from trajcode.container.schema import Schema
from trajcode.errors import expect

# A longer chain of groups that read one another would overflow the stack.
_MAX_DEPTH = 32
#: Before a walked column's name, it asks for the numbers that the walk carried the column as.
AS_NUMBERS = "\0\0numbers/"


class OpenColumns:
    """The columns of a block. Each group is opened when it is first needed, and stays open."""

    def __init__(
        self,
        schema: Schema,
        groups: Sequence[Group],
        rows: int,
        model: ModelAccess | None,
        threads: int,
    ) -> None:
        self.rows, self._names = rows, [column.spec.name for column in schema]
        self._groups: list[_LazyGroup] = []
        owners: dict[str, _LazyGroup] = {}
        # The groups refer only to earlier ones, so that what they hold is freed without delay.
        for group in groups:
            own, reads = (tuple([schema[k] for k in ks]) for ks in (group.columns, group.reads))
            sources = _Owners({column.spec.name: owners[column.spec.name] for column in reads})
            codec = codec_numbered(group.codec)
            stored = Stored(
                codec.name, group.payload, own, rows, reads, sources.read, model, threads
            )
            depth = 1 + max([source.depth for source in sources.values()], default=0)
            expect(depth <= _MAX_DEPTH, "its groups read one another too deeply")
            self._groups.append(_LazyGroup(codec, stored, depth))
            owners.update({column.spec.name: self._groups[-1] for column in own})
        self._owners = _Owners(owners)

    @property
    def nbytes(self) -> int:
        return sum(group.opened.nbytes for group in self._groups if group.opened)

    def read(
        self, rows: Rows | None = None, names: Sequence[str] | None = None, out: Steps | None = None
    ) -> Columns:
        """Some rows of some columns, by default all. They may be views of what the groups keep.

        A codec may write a column into the array of that name in `out`, and then gives that array.
        """
        rows = slice(0, self.rows) if rows is None else rows
        return self._owners.read(rows, self._names if names is None else names, out)


class _LazyGroup:
    def __init__(self, codec: Codec, stored: Stored, depth: int) -> None:
        self._codec, self._stored, self.depth = codec, stored, depth
        self.opened: OpenGroup | None = None

    def open(self) -> OpenGroup:
        if self.opened is None:
            opener = getattr(self._codec.load(), "open_group", None)
            self.opened = opener(self._stored) if opener else _WholeGroup(self._codec, self._stored)
        return self.opened


class _Owners(dict[str, _LazyGroup]):
    """The group of each column."""

    def read(self, rows: Rows, names: Sequence[str], out: Steps | None = None) -> Columns:
        wanted: dict[_LazyGroup, list[str]] = {}
        for name in names:
            wanted.setdefault(self[name.removeprefix(AS_NUMBERS)], []).append(name)
        found: Columns = {}
        for group in sorted(wanted, key=lambda group: group.depth):
            found.update(group.open().read(rows, wanted[group], out or {}))
        return {name: found[name] for name in names}


class _WholeGroup:
    """The group of a codec that decodes all its rows at once."""

    def __init__(self, codec: Codec, stored: Stored) -> None:
        self._codec, self._stored = codec, stored
        self._columns: Columns | None = None
        self._lock = threading.Lock()
        self.nbytes = 0

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Columns:
        every_row = isinstance(rows, slice) and (rows.start, rows.stop) == (0, self._stored.rows)
        with self._lock:
            if (columns := self._columns) is None:
                columns = self._columns = self._decode(out if every_row else {})
                # A walk gives most arrays under two names.
                self.nbytes = sum(map(memory_held, {id(c): c for c in columns.values()}.values()))
        return {name: columns[name] if every_row else columns[name][rows] for name in names}

    def _decode(self, out: Steps) -> Columns:
        stored, decode = self._stored, self._codec.load().decode
        if not self._codec.checksummed:
            return decode(stored, out)
        expect(len(stored.payload) >= CHECKSUM_BYTES, "a group has no checksum")
        columns = decode(stored._replace(payload=stored.payload[:-CHECKSUM_BYTES]), out)
        verify([columns[c.spec.name] for c in stored.schema], stored.payload[-CHECKSUM_BYTES:])
        return columns
