"""A .npy file as a log of one column. Its header and values come back as they were."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from trajcode.columns import HIDDEN, Array, Steps, row_count, rows_within_block
from trajcode.errors import InputError, expect
from trajcode.formats import npy
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import reading, rebuilding
from trajcode.formats.spool import spooled
from trajcode.formats.step_arrays import (
    join_fields,
    layout_member,
    plain,
    spans,
    split_fields,
    stored_layout,
)
from trajcode.formats.step_arrays import steps as steps
from trajcode.roles import STEP_ROLES, usual_role

_UNNAMED = "values"
# The values of an array that has no rows to be steps.
_BYTES = HIDDEN + "bytes"
_NUMBERING = re.compile(r"[\W_\d]*$")


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with reading(path, "a .npy file"), path.open("rb") as file:
        header = npy.read_header(file, size := path.stat().st_size)
        start, name = file.tell(), _column_name(path)
        file.seek(0)
        yield layout_member([file.read(start).decode("latin-1"), size, name])
        if not header.shape or not header.row_bytes:
            yield Member(_BYTES, file.read())
            yield Piece({})
            return
        count, turned = header.shape[0], _turned(path, header, start, "r")
        for low, high in list(spans(0, count, rows_within_block(header.row_bytes))) or [(0, 0)]:
            if turned is None:
                rows = npy.read_values(file, header.dtype, (high - low, *header.shape[1:]))
            else:
                rows = np.array(turned[low:high], order="C")
            columns = split_fields((field, rows[field]) for field in header.dtype.names or ())
            yield Piece({**columns} or {name: rows}, steps_after=count - high)


def _column_name(path: Path) -> str:
    """`actions_3.npy` holds actions. Other names say nothing, and differ from file to file."""
    stem = _NUMBERING.sub("", path.stem)
    return stem if len(stem) > 2 and usual_role(stem) in STEP_ROLES else _UNNAMED


def _turned(path: Path, header: npy.ArrayHeader, start: int, mode: str) -> Array | None:
    """The file's values, if they do not lie row after row."""
    if not header.transposed:
        return None
    return np.memmap(path, header.dtype, mode, start, header.shape, "F")  # type: ignore[call-overload]


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("a .npy file"), path.open("wb") as file:
        head, size, name = stored_layout(members)
        header = npy.read_header(io.BytesIO(head.encode("latin-1")), size)
        file.write(head.encode("latin-1"))
        if not header.shape or not header.row_bytes:
            file.write(bytes(members[_BYTES]))
            expect(file.tell() == size, "its array has the wrong size")
            return
        file.flush()
        turned, done = _turned(path, header, len(head), "r+"), 0
        for piece in pieces:
            columns = plain(piece.columns)
            if header.dtype.names:
                columns = {f"{name}/{field}": column for field, column in columns.items()}
            rows = join_fields(columns, name, header.dtype, header.shape[1:])
            if turned is None:
                file.write(npy.raw(rows))
            else:
                turned[done : done + len(rows)] = rows
            done += row_count(columns)
        expect(done == header.shape[0], "its array has the wrong number of rows")


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    """One column is written as it is, and several as the fields of records."""
    with spooled(path, chunks) as spool, path.open("wb") as file:
        specs = list(spool.specs.values())
        if text := [spec.name for spec in specs if spec.dtype == object]:
            raise InputError(f"a .npy file cannot hold the text of {text[0]!r}: write .npz instead")
        records = np.dtype([(spec.name, spec.dtype, spec.shape) for spec in specs])
        dtype, shape = (specs[0].dtype, specs[0].shape) if len(specs) == 1 else (records, ())
        descr = np.lib.format.dtype_to_descr(dtype)
        header = {"descr": descr, "fortran_order": False, "shape": (spool.rows, *shape)}
        np.lib.format.write_array_header_2_0(file, header)
        for chunk in spool.chunks():
            rows = np.empty(row_count(chunk), records)
            for name, column in chunk.items():
                rows[name] = column
            file.write(npy.raw(rows))
