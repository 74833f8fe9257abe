"""The formats of users' logs, by name and by suffix."""

import importlib
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from trajcode.columns import Columns, Steps, as_columns, concatenate, expand, row_count
from trajcode.errors import InputError
from trajcode.formats.contents import Format, Members, Piece, roles_in
from trajcode.formats.doubts import Doubts
from trajcode.formats.text_files import inner_suffix, is_gzipped
from trajcode.nesting import flattened

_MODULES = {"csv": "delimited", "tsv": "delimited", "npy": "single_array", "zarr": "zarr_store"}
SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".txt": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".npy": "npy",
    ".npz": "npz",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".zarr": "zarr",
}
#: These come back byte for byte, and may be gzipped.
TEXT_FORMATS = ("csv", "tsv", "jsonl")
#: These come back as a folder, whatever its name.
FOLDER_FORMATS = ("minari", "folder", "zarr")
_ZARR_ROOTS = ("zarr.json", ".zgroup", ".zarray")
_MINARI_STORAGE = re.compile(rb'"data_format":\s*"(hdf5|arrow|parquet)"')
_MINARI_METADATA_BYTES = 1 << 26


def load_format(name: str) -> Format:
    return cast(Format, importlib.import_module(f"trajcode.formats.{_MODULES.get(name, name)}"))


def format_of(path: Path, named: str | None = None) -> str:
    """The format of a file or folder that exists. A user may have `named` that of a file."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.is_dir():
        if named is not None:
            raise InputError(f"{path} is a folder, whose files are known by their suffixes")
        return "zarr" if is_zarr(path) else "minari" if is_minari(path) else "folder"
    if named is not None and f".{named}" not in SUFFIXES:
        known = ", ".join(dict.fromkeys(SUFFIXES.values()))
        raise InputError(f"{named!r} is not a format; the formats are {known}")
    return format_named(path) if named is None else SUFFIXES[f".{named}"]


def format_named(path: Path) -> str:
    """The format that a path's suffix stands for."""
    if (file_format := suffix_format(path)) is None:
        raise InputError(
            f"{path}: unknown format; the known ones are {', '.join(SUFFIXES)}, .zarr.zip, text "
            "files with .gz added, and folders"
        )
    return file_format


def suffix_format(path: Path) -> str | None:
    if path.name.lower().endswith(".zarr.zip"):
        return "zarr"
    file_format = SUFFIXES.get(inner_suffix(path))
    return file_format if file_format in TEXT_FORMATS or not is_gzipped(path) else None


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _ZARR_ROOTS)


def is_minari(folder: Path) -> bool:
    """Other tools write a metadata.json too, but not Minari's storage beside it."""
    for data in (folder / "data", folder):
        if (metadata := data / "metadata.json").is_file() and not metadata.is_symlink():
            with metadata.open("rb") as file:
                described = _MINARI_STORAGE.search(file.read(_MINARI_METADATA_BYTES))
            if described or (data / "main_data.hdf5").is_file():
                return True
    return False


def step_view(
    file_format: str, members: Members, pieces: Callable[[], Iterable[Piece]]
) -> Callable[[Piece], Steps]:
    """How each piece of one file is shown to a user, so that a column has one reading in all."""
    module = load_format(file_format)
    return module.view(members, pieces) if hasattr(module, "view") else module.steps


def read_steps(
    path: Path,
    threads: int = 1,
    warn: Callable[[str], None] | None = None,
    at_least: int | None = None,
) -> Steps:
    """The steps of a user's file. `warn` is told of cells that are not what they should be.

    With `at_least`, reading may stop after so many. A text's types are then those of its start.
    """
    file_format, pieces, members, count = format_of(path), [], {}, 0
    for part in load_format(file_format).read(path, threads):
        if isinstance(part, Piece):
            pieces.append(part)
            if at_least is not None and (count := count + row_count(part.columns)) >= at_least:
                break
        elif isinstance(part.value, bytes):
            members[part.name] = part.value
    if warn:
        doubts = Doubts(warn)
        for piece in pieces:
            doubts.review(piece, roles_in(piece, {}))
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
