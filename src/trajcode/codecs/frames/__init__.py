"""The codec of images: each distinct frame is coded once, as a drawing or as a photograph.

`finding` and `distinct` turn columns of images into `Frames`. The encoder does so as steps come,
to join many pieces in little memory. A `family` is the columns that share frames. Its bytes are the
`order` of the frames, and the frames themselves by one of the `methods`.
"""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from trajcode.codecs.frames.distinct import DistinctFrames
from trajcode.codecs.frames.family import OpenFamily, encode_family
from trajcode.codecs.frames.finding import find_families
from trajcode.codecs.seam import Offer, Request, Rows, Stored
from trajcode.columns import Array, Column, Columns, ColumnSpec, Frames, Steps, expand
from trajcode.container.schema import Schema
from trajcode.errors import expect
from trajcode.parallel import map_all
from trajcode.wire import Buffer, Cursor, sized, varints


def offer(request: Request) -> Offer | None:
    """It takes every column of frames, and reads the action to tell which frame comes next."""
    free = request.columns(request.free)
    taken = {name: column for name, column in free.items() if isinstance(column, Frames)}
    for family in find_families(free):
        distinct = DistinctFrames(family)
        taken |= distinct.columns(distinct.add(family.samples))
    if not taken:
        return None
    places = {name: place for place, name in enumerate(n for n in request.piece if n in taken)}
    families: dict[int, list[str]] = {}
    for name in sorted(taken, key=lambda name: "next" in name.lower()):
        families.setdefault(id(taken[name].values), []).append(name)
    action, fast = request.roles.get("action", ""), request.settings.fast
    readable = action in request.readable and not fast
    reads = (
        (action,) if readable and _is_choice(ColumnSpec.of(action, request.piece[action])) else ()
    )

    def encode(rows: slice, threads: int) -> bytes:
        actions = _actions(request.columns(reads, rows), rows.stop - rows.start)

        def pack(names: list[str]) -> bytes:
            columns, share = [taken[name][rows] for name in names], max(threads // len(families), 1)
            head = varints(len(names), *(places[name] for name in names))
            return head + sized(encode_family(columns, actions, fast, share))

        return b"".join(map_all(pack, list(families.values()), threads))

    return Offer("frames", tuple(places), encode, reads=reads)


def _is_choice(spec: ColumnSpec) -> bool:
    return spec.dtype.kind in "biu" and spec.shape in ((), (1,))


def _actions(given: dict[str, Column], rows: int) -> Array:
    for column in given.values():
        return expand(column).astype(np.int64).reshape(-1)
    return np.zeros(rows, np.int64)


def _families(payload: Buffer, schema: Schema) -> Iterator[tuple[list[ColumnSpec], Buffer]]:
    """The columns and the bytes of each family."""
    cursor, left = Cursor(payload), {place: column.spec for place, column in enumerate(schema)}
    while left:
        places = [cursor.varint() for _ in range(cursor.varint(len(left), "a family's size"))]
        fits = places and len(left.keys() & places) == len(places)
        expect(fits, "a column is in two families of frames, or a family has none")
        yield [left.pop(place) for place in places], cursor.sized()
    cursor.finish()


def column_bytes(payload: Buffer, schema: Schema) -> dict[str, int]:
    """A family's bytes are counted to its first column."""
    return {
        spec.name: len(data) if spec is specs[0] else 0
        for specs, data in _families(payload, schema)
        for spec in specs
    }


def open_group(stored: Stored) -> "_OpenFrames":
    return _OpenFrames(stored)


class _OpenFrames:
    """Opens a family when one of its columns is first read."""

    def __init__(self, stored: Stored) -> None:
        sound = len(stored.reads) < 2 and all(_is_choice(column.spec) for column in stored.reads)
        expect(sound, "its frames read columns that are no action")
        self._stored, self._lock = stored, threading.Lock()
        families = _families(stored.payload, stored.schema)
        self._coded = {spec.name: (specs, data) for specs, data in families for spec in specs}
        self._open: dict[str, OpenFamily] = {}  # By their first columns.

    @property
    def nbytes(self) -> int:
        return sum([family.nbytes for family in list(self._open.values())])

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Columns:
        wanted: dict[OpenFamily, list[str]] = {}
        for name in names:
            wanted.setdefault(self._family(name), []).append(name)
        return {
            name: column
            for family, own in wanted.items()
            for name, column in family.read(rows, own, out).items()
        }

    def _family(self, name: str) -> OpenFamily:
        stored, (specs, data) = self._stored, self._coded[name]
        with self._lock:
            if specs[0].name not in self._open:
                self._open[specs[0].name] = OpenFamily(
                    Cursor(data),
                    specs,
                    stored.rows,
                    lambda: _actions(stored.given(), stored.rows),
                    stored.threads,
                )
            return self._open[specs[0].name]
