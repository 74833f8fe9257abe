"""NumPy's .npz archives."""

import io
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from trajcode.columns import BLOCK_BYTES, Array, Steps, row_count, rows_within_block
from trajcode.errors import InputError, expect
from trajcode.formats import npy
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import reading, rebuilding
from trajcode.formats.pools import Dispenser, Gatherer
from trajcode.formats.spool import Spool, cell_type, spooled
from trajcode.formats.step_arrays import (
    EPISODE_START,
    join_fields,
    last_row_gaps,
    layout_member,
    plain,
    spans,
    split_fields,
    stored_layout,
)
from trajcode.formats.step_arrays import steps as steps
from trajcode.formats.step_finding import FoundSteps, find_steps


class _ZipEntry(NamedTuple):
    """A file in the zip, as the layout lists it."""

    filename: str
    method: int
    date: tuple[int, int, int, int, int, int]
    permissions: int
    size: int
    header: str  # The bytes before a plain array's values, as Latin-1. Other files have none.
    extra_rows: int | None = None  # For a column, its rows beyond one a step.

    @property
    def name(self) -> str:
        return self.filename.removesuffix(".npy")

    def parse(self) -> npy.ArrayHeader:
        return npy.read_header(io.BytesIO(self.header.encode("latin-1")), self.size)


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with reading(path, "an .npz file"), zipfile.ZipFile(path) as archive:
        entries = _entries(archive)
        found = _find_steps(archive, entries)
        entries = [
            e._replace(extra_rows=found.extra_rows(e.parse().shape)) if e.header else e
            for e in entries
        ]
        yield layout_member([archive.comment.decode("latin-1"), found.starts is not None, entries])
        pools = Gatherer()
        columns = [entry for entry in entries if entry.extra_rows is not None]
        yield from _read_columns(archive, columns, found, pools)
        for entry in entries:
            if entry.extra_rows is None:
                for value in _read_other(archive, entry):
                    yield from pools.add(entry.name, value)
        yield from pools.flush()


def _entries(archive: zipfile.ZipFile) -> list[_ZipEntry]:
    entries = {}
    for info in archive.infolist():
        if info.filename in entries:
            raise InputError(f"it holds {info.filename!r} twice")
        with archive.open(info) as stream:
            header = _array_header(stream, info.file_size) if info.filename[-4:] == ".npy" else b""
        kept = info.compress_type, info.date_time, info.external_attr, info.file_size
        entries[info.filename] = _ZipEntry(info.filename, *kept, header.decode("latin-1"))
    return list(entries.values())


def _array_header(stream: IO[bytes], size: int) -> bytes:
    """The header's bytes; or none, for pickles and whatever else is to be carried as it is."""
    try:
        dtype = npy.read_header(stream, size).dtype
    except ValueError:
        return b""
    length = stream.tell()
    stream.seek(0)
    return stream.read(length) if dtype.itemsize else b""


def _find_steps(archive: zipfile.ZipFile, entries: list[_ZipEntry]) -> FoundSteps:
    def load(name: str) -> Array:
        with archive.open(f"{name}.npy") as stream:
            return npy_format.read_array(stream)

    return find_steps({e.name: e.parse().shape for e in entries if e.header}, load)


def _read_columns(
    archive: zipfile.ZipFile, entries: list[_ZipEntry], found: FoundSteps, pools: Gatherer
) -> Iterator[Piece | Member]:
    count, starts = found.steps, found.starts
    size = rows_within_block(sum(entry.parse().row_bytes for entry in entries))
    with ExitStack() as stack:
        readers = [_row_reader(stack.enter_context(archive.open(e.filename)), e) for e in entries]
        for low, high in list(spans(0, count, size)) or [(0, 0)]:
            first = found.start_marks(low, high)
            gaps = last_row_gaps(first, low)
            last = gaps + np.arange(len(gaps))
            arrays = []
            for entry, next_rows in zip(entries, readers, strict=True):
                rows = next_rows(high - low + (len(last) if entry.extra_rows else 0))
                if entry.extra_rows and len(last):
                    yield from pools.add(_last(entry), rows[last])
                    rows = np.delete(rows, last, axis=0)
                arrays.append((entry.name, rows))
            columns = split_fields(arrays if starts is None else [*arrays, (EPISODE_START, first)])
            yield Piece({**columns}, steps_after=count - high, doubts=found.doubts)
        for entry, next_rows in zip(entries, readers, strict=True):
            if entry.extra_rows:
                yield from pools.add(_last(entry), next_rows(1))


def _last(entry: _ZipEntry) -> str:
    return f"last/{entry.name}"


def _read_other(archive: zipfile.ZipFile, entry: _ZipEntry) -> Iterator[Array | bytes]:
    with archive.open(entry.filename) as stream:
        if not entry.header:
            yield from iter(lambda: stream.read(BLOCK_BYTES), b"")
        elif (header := entry.parse()).data_bytes:
            next_rows = _row_reader(stream, entry)
            if not header.shape:
                yield next_rows(1).reshape(())
                return
            for low, high in spans(0, header.shape[0], rows_within_block(header.row_bytes)):
                yield next_rows(high - low)


def _row_reader(stream: IO[bytes], entry: _ZipEntry) -> Callable[[int], Array]:
    header = entry.parse()
    stream.read(len(entry.header))
    if not header.transposed:
        return lambda count: npy.read_values(stream, header.dtype, (count, *header.shape[1:]))
    left = _fortran_scratch(header, None)
    flat = left.T.reshape(-1)
    for low, high in spans(0, len(flat), rows_within_block(header.dtype.itemsize)):
        flat[low:high] = npy.read_values(stream, header.dtype, (high - low,))

    def next_rows(count: int) -> Array:
        nonlocal left
        rows, left = left[:count], left[count:]
        return np.array(rows, order="C")

    return next_rows


def _fortran_scratch(header: npy.ArrayHeader, folder: Path | None) -> Array:
    """Room to turn an array between rows and Fortran order: on disk, if it is large."""
    if header.data_bytes <= BLOCK_BYTES:
        return np.zeros(header.shape, header.dtype, "F")
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, header.dtype, "w+", shape=header.shape, order="F")


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("an .npz file"), spooled(path) as spool, zipfile.ZipFile(path, "w") as archive:
        comment, marked, listed = stored_layout(members)
        archive.comment = comment.encode("latin-1")
        entries = [_ZipEntry(*entry) for entry in listed]
        expect(len({entry.filename for entry in entries}) == len(entries), "a name is repeated")
        pools = Dispenser(members)
        _spool_columns(
            spool, [e for e in entries if e.extra_rows is not None], marked, pieces, pools
        )
        for entry in entries:
            info = zipfile.ZipInfo(entry.filename, entry.date)
            info.compress_type, info.external_attr = entry.method, entry.permissions
            with archive.open(info, "w", force_zip64=True) as stream:
                written = sum(map(stream.write, _contents(entry, spool, pools, path.parent)))
            expect(written == entry.size, f"{entry.filename!r} has the wrong size")


def _spool_columns(
    spool: Spool, entries: list[_ZipEntry], marked: bool, pieces: Iterable[Piece], pools: Dispenser
) -> None:
    headers = [entry.parse() for entry in entries]

    def last_rows(entry: _ZipEntry, header: npy.ArrayHeader, count: int) -> list[Array]:
        return list(pools.rows(_last(entry), header.dtype, (count, *header.shape[1:])))

    done = 0
    for piece in pieces:
        columns = plain(piece.columns)
        gaps = last_row_gaps(columns[EPISODE_START] if marked else np.zeros(0), done)
        done += row_count(columns)
        for entry, header in zip(entries, headers, strict=True):
            rows = join_fields(columns, entry.name, header.dtype, header.shape[1:])
            if entry.extra_rows and (last := last_rows(entry, header, len(gaps))):
                rows = np.insert(rows, gaps, np.concatenate(last), axis=0)
            spool.add(entry.filename, rows)
    for entry, header in zip(entries, headers, strict=True):
        for rows in last_rows(entry, header, 1 if entry.extra_rows else 0):
            spool.add(entry.filename, rows)


def _contents(entry: _ZipEntry, spool: Spool, pools: Dispenser, folder: Path) -> Iterator[Any]:
    if not entry.header:
        yield from pools.data(entry.name, entry.size)
        return
    header = entry.parse()
    yield entry.header.encode("latin-1")
    runs = spool.runs(entry.filename)
    if entry.extra_rows is None:
        runs = pools.rows(entry.name, header.dtype, header.shape)
    if header.transposed:
        whole, done = _fortran_scratch(header, folder), 0
        for rows in runs:
            whole[done : done + len(rows)] = rows
            done += len(rows)
        expect(done == len(whole), f"{entry.filename!r} has too few rows")
        flat, size = whole.T.reshape(-1), rows_within_block(header.dtype.itemsize)
        runs = (flat[low:high] for low, high in spans(0, len(flat), size))
    yield from map(npy.raw, runs)


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    with spooled(path, chunks) as spool, zipfile.ZipFile(path, "w") as archive:
        for name, spec in spool.specs.items():
            if "\0" in name:
                raise InputError(f"{name!r} cannot name an array in an .npz file")
            dtype = _text_dtype(name, spool) if spec.dtype == object else spec.dtype
            header = {
                "descr": npy_format.dtype_to_descr(dtype),
                "fortran_order": False,
                "shape": (spool.rows, *spec.shape),
            }
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy_format.write_array_header_1_0(stream, header)
                for run in spool.column(name):
                    for low, high in spans(
                        0, len(run), rows_within_block(dtype.itemsize * math.prod(spec.shape))
                    ):
                        stream.write(npy.raw(run[low:high].astype(dtype, copy=False)))


def _text_dtype(name: str, spool: Spool) -> np.dtype[Any]:
    """Strings of one width, since an array of any other kind would be a pickle."""
    width, kind = 1, str
    for run in spool.column(name):
        kind = cell_type(name, run, "an .npz file") if run.size else kind  # type: ignore[assignment]
        width = max(width, max(map(len, run.flat), default=0))
        if any(cell[-1:] in ("\0", b"\0") for cell in run.flat):
            raise InputError(f"an .npz file cannot hold column {name!r}: a value ends in a NUL")
    return np.dtype((kind, width))
