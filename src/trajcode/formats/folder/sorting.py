"""Sorting a folder's files into tables of the same columns, and the files that are no table."""

import logging
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, cast

from trajcode.columns import HIDDEN, memory_held, row_count
from trajcode.container.schema import pack_schema, schema_of
from trajcode.errors import InputError, MissingExtraError, some_of
from trajcode.formats.contents import Member, Piece
from trajcode.formats.failures import reading
from trajcode.formats.folder.listing import FILE, FOLDER, Listed, list_folder
from trajcode.formats.pools import memory_of
from trajcode.formats.registry import TEXT_FORMATS, is_minari, is_zarr, load_format, suffix_format
from trajcode.formats.text_files import TextFormat, TextShape, inner_suffix, text_parts
from trajcode.roles import STEP_ROLES, find_roles

# The contents of the first files are kept, which spares a small folder a second reading.
_KEPT_BYTES = 1 << 27
_PART_OVERHEAD = 2000
# Below this size a table beside the steps costs less as bytes than its description would.
_SMALL_TABLE_BYTES = 1 << 14
_END_BYTES = 1 << 12
_MOST_NAMED = 5
_LOG = logging.getLogger("trajcode")

_Columns = frozenset[tuple[str, tuple[int, ...]]]


@dataclass
class FolderLog:
    """What one call of a format reads: a file, or several text files of one dialect."""

    format: str
    files: list[Listed]
    dialect: Hashable = None
    heads: list[bytes] = field(default_factory=list)  # One a file, if there is a dialect.
    contents: list[Piece | Member] | None = None


class SortedFolder(NamedTuple):
    steps: list[FolderLog]  # The table that is the archive's steps. It may be empty.
    tables: list[list[FolderLog]]  # Those of other columns.
    rest: list[Listed]  # Folders, links, and the files that are carried as bytes.


def survey_folder(root: Path, threads: int) -> SortedFolder:
    """Read every file of a known format once, so that none can fail when it is half written."""
    listed, surveyor = list_folder(root), _Surveyor(root, threads)
    entries = list(surveyor.sort(listed))
    tables = surveyor.tables
    # LeRobot's layout says where the steps are: `meta` has tables too.
    lerobot = {"meta/info.json", "data"} <= {entry.name for entry in listed}
    eligible = [
        key
        for key, logs in tables.items()
        if not lerobot or logs[0].files[0].name.startswith("data/")
    ]
    best = max(eligible, key=lambda key: (_role_count(key), _size(tables[key])), default=None)
    steps = [] if best is None else tables.pop(best)
    if left := [name for key in eligible if key != best for name in names_of(tables[key])]:
        _LOG.warning(
            f"The steps are those of {some_of(names_of(steps), _MOST_NAMED)}. These have other "
            f"columns, so they are kept but are not among the steps: {some_of(left, _MOST_NAMED)}."
        )
    others = [logs for logs in tables.values() if _size(logs) >= _SMALL_TABLE_BYTES]
    taken = {name for logs in (steps, *others) for name in names_of(logs)}
    return SortedFolder(steps, others, [entry for entry in entries if entry.name not in taken])


def names_of(logs: list[FolderLog]) -> list[str]:
    return [file.name for log in logs for file in log.files]


def _size(logs: list[FolderLog]) -> int:
    return sum(file.size for log in logs for file in log.files)


def _role_count(columns: _Columns) -> int:
    """Two roles make a log as likely as any to be the steps. Then its size decides."""
    names = sorted(name for name, _ in columns)
    return min(len(set(STEP_ROLES) & set(find_roles(names))), 2)


class _Surveyor:
    def __init__(self, root: Path, threads: int) -> None:
        self._root, self._threads, self._room = root, threads, _KEPT_BYTES
        self._shapes: dict[str, TextShape] = {}
        self.tables: dict[_Columns, list[FolderLog]] = {}

    def sort(self, listed: list[Listed]) -> Iterator[Listed]:
        """Fill the tables. Yields the entries, but for those within a Zarr store that was read."""
        store = dataset = None
        for entry in listed:
            if store and entry.name.startswith(store):
                continue
            if dataset and entry.name.startswith(dataset):
                yield entry
                continue
            path = self._root / entry.name
            file_format = suffix_format(path) if entry.kind == FILE and entry.size else None
            if file_format and path.suffix.lower() != ".zarr":  # It would come back as a folder.
                self._try(file_format, entry)
            elif entry.kind == FOLDER and path.suffix.lower() != ".zip" and is_zarr(path):
                # As it cannot be carried as one file, it is never a small table.
                whole = entry._replace(size=max(_store_size(path), _SMALL_TABLE_BYTES))
                store = entry.name + "/" if self._try("zarr", whole) else None
            elif entry.kind == FOLDER and _has_episode_tables(path):
                dataset = entry.name + "/"
                _LOG.warning(
                    f"{path} is a Minari dataset of Arrow or Parquet tables. It is kept byte for "
                    "byte, and gives steps only if it is encoded alone."
                )
            yield entry

    def _try(self, file_format: str, entry: Listed) -> bool:
        path = self._root / entry.name
        try:
            with reading(path, file_format):
                if file_format in TEXT_FORMATS:
                    return self._add_text(file_format, entry)
                return self._add_whole(file_format, entry)
        except (InputError, MissingExtraError) as error:
            named = "" if str(path) in str(error) else f"{path}: "
            _LOG.warning(f"{named}{error}. It is kept byte for byte, and gives no steps.")
            return False

    def _add_text(self, file_format: str, entry: Listed) -> bool:
        path, top, end = self._root / entry.name, b"", b""
        for part in text_parts(path):
            top, end = top or part, (end + part[-_END_BYTES:])[-_END_BYTES:]
        module = cast(TextFormat, load_format(file_format))
        shape = module.shape_of(top, end, self._shapes.get(file_format))
        if inner_suffix(path) == ".txt" and not _role_count(_flat(shape.names)):
            return False  # Notes have this suffix more often than logs do.
        if shape.dialect is None:
            return self._add_whole(file_format, entry)
        if top == shape.head:
            return False  # With no rows, it would tell nothing of the columns' types.
        self._shapes[file_format] = shape
        logs = self.tables.setdefault(_flat(shape.names), [])
        if not logs or logs[-1].dialect != shape.dialect:
            logs.append(FolderLog(file_format, [], shape.dialect))
        logs[-1].files.append(entry)
        logs[-1].heads.append(shape.head)
        return True

    def _add_whole(self, file_format: str, entry: Listed) -> bool:
        module, size, rows = load_format(file_format), 0, 0
        contents: list[Piece | Member] = []
        columns: _Columns = frozenset()
        for part in module.read(self._root / entry.name, self._threads):
            if isinstance(part, Piece):
                pack_schema(schema_of(part.columns, {}))  # Refuses what no block could hold.
                rows += row_count(part.columns)
                columns = columns or frozenset(
                    (name, () if file_format in TEXT_FORMATS else getattr(c, "shape", ())[1:])
                    for name, c in part.columns.items()
                    if not name.startswith(HIDDEN)
                )
            size += _memory(part) + _PART_OVERHEAD
            contents = [*contents, part] if size <= self._room else []
        if columns and rows:
            self._room -= size if contents else 0
            log = FolderLog(file_format, [entry], contents=contents or None)
            self.tables.setdefault(columns, []).append(log)
        return bool(columns and rows)


def _has_episode_tables(folder: Path) -> bool:
    """The last row of such a table is no step, which only Minari's own format knows."""
    return is_minari(folder) and not any(
        (data / "main_data.hdf5").is_file() for data in (folder, folder / "data")
    )


def _flat(names: Iterable[str]) -> _Columns:
    return frozenset((name, ()) for name in names)


def _store_size(path: Path) -> int:
    return sum(entry.size for entry in list_folder(path) if entry.kind == FILE)


def _memory(part: Piece | Member) -> int:
    if isinstance(part, Member):
        return memory_of(part.value)
    return len(part.layout) + sum(map(memory_held, part.columns.values()))
