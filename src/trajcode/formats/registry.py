"""The formats of users' logs, by name and by suffix."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from trajcode.columns import Columns, Steps, as_columns, concatenate, expand
from trajcode.errors import InputError
from trajcode.formats.contents import Format, Members, Piece
from trajcode.formats.doubts import Doubts
from trajcode.nesting import flattened
from trajcode.roles import find_roles

_MODULES = {"csv": "delimited", "tsv": "delimited"}
SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "csv",
    ".npz": "npz",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}


def load_format(name: str) -> Format:
    return cast(Format, importlib.import_module(f"trajcode.formats.{_MODULES.get(name, name)}"))


def format_of(path: Path) -> str:
    """The format of a file or folder that exists. A folder is a Minari dataset."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    return "minari" if path.is_dir() else format_named(path)


def format_named(path: Path) -> str:
    """The format that a path's suffix stands for."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"{path}: unknown format; the known ones are {', '.join(SUFFIXES)} and Minari folders"
        )
    return SUFFIXES[path.suffix.lower()]


def step_view(
    file_format: str, members: Members, pieces: Callable[[], Iterable[Piece]]
) -> Callable[[Piece], Steps]:
    """How each piece of one file is shown to a user, so that a column has one reading in all."""
    module = load_format(file_format)
    return module.view(members, pieces) if hasattr(module, "view") else module.steps


def read_steps(path: Path, threads: int = 1, warn: Callable[[str], None] | None = None) -> Steps:
    """All the steps of a user's file. `warn` is told of cells that are not what they should be."""
    file_format, pieces, members = format_of(path), [], {}
    for part in load_format(file_format).read(path, threads):
        if isinstance(part, Piece):
            pieces.append(part)
        elif isinstance(part.value, bytes):
            members[part.name] = part.value
    if warn:
        doubts = Doubts(warn)
        for piece in pieces:
            doubts.review(piece, find_roles(piece.columns, piece.roles))
    view = step_view(file_format, members, lambda: pieces if len(pieces) > 1 else [])
    return concatenate([view(pieces.pop(0)) for _ in range(len(pieces))])


def write_steps(
    file_format: str, path: Path, chunks: Iterable[Steps], threads: int, verbatim: bool = False
) -> None:
    """Write steps from anywhere. Unless `verbatim`, no text is a formula to a spreadsheet."""
    if file_format in ("csv", "tsv") and not verbatim:
        from trajcode.formats.delimited.formulas import as_plain_text

        chunks = as_plain_text(chunks)
    load_format(file_format).write(path, chunks, threads)


def table_columns(table: Any) -> Columns:
    """The columns of a mapping, or of a pandas, Polars or Arrow table."""
    table = flattened(table) if isinstance(table, Mapping) else table
    if isinstance(table, Mapping) and not any(map(_is_series, table.values())):
        return as_columns(table)
    from trajcode.formats.data_frames import frame_columns, series_columns

    if not isinstance(table, Mapping):
        return frame_columns(table)
    columns: dict[str, Any] = {}
    for name, column in table.items():
        columns |= series_columns(name, column) if _is_series(column) else {name: column}
    return as_columns(columns)


def table_steps(table: Any) -> Steps:
    """As `table_columns`, with every column a plain array."""
    return {name: expand(column) for name, column in table_columns(table).items()}


def _is_series(column: Any) -> bool:
    """Whether the column is of a library that has nulls, time zones and the like."""
    return type(column).__module__.partition(".")[0] in ("pandas", "polars", "pyarrow")
