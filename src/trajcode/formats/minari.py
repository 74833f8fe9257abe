"""Minari dataset folders."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from trajcode.columns import BLOCK_BYTES, HIDDEN, Steps
from trajcode.errors import InputError
from trajcode.formats import minari_arrow
from trajcode.formats.arrow.pieces import steps as steps
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import reading, rebuilding
from trajcode.formats.folder.listing import NewFolder, check_name
from trajcode.formats.pools import Dispenser, Gatherer
from trajcode.formats.registry import load_format
from trajcode.formats.step_arrays import layout_member, stored_layout

_FOLDER = "folder"
_FILES = HIDDEN + "files"
_HDF5_FILE = "main_data.hdf5"


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    with reading(path, "a Minari dataset"):
        data = next((p for p in (path / "data", path) if (p / "metadata.json").is_file()), None)
        if data is None:
            raise InputError("it has no data/metadata.json")
        found = list(_walk(path))
        is_hdf5 = (data / _HDF5_FILE).is_file() and (data / _HDF5_FILE).stat().st_size > 0
        tables = [data / _HDF5_FILE] if is_hdf5 else minari_arrow.episode_files(data, found)
        yield from (
            load_format("hdf5").read(tables[0], threads) if is_hdf5 else minari_arrow.read(tables)
        )
        pools, others, taken = Gatherer(), [], set(tables)
        for entry in found:
            if entry not in taken:
                size = None if entry.is_dir() else 0
                if size is not None:
                    with entry.open("rb") as stream:
                        while part := stream.read(BLOCK_BYTES):
                            size += len(part)
                            yield from pools.add(_FILES, part)
                others.append((entry.relative_to(path).as_posix(), size))
        yield from pools.flush()
        names = [table.relative_to(path).as_posix() for table in tables]
        yield layout_member([is_hdf5, names, others], _FOLDER)


def _walk(folder: Path) -> Iterator[Path]:
    """The files and the empty folders."""
    entries = sorted(folder.iterdir(), key=lambda entry: (len(entry.name), entry.name))
    if not entries:
        yield folder
    for entry in entries:
        if entry.is_symlink() or not (entry.is_dir() or entry.is_file()):
            raise InputError(f"{entry} cannot be given back: it is a link or a special file")
        yield from _walk(entry) if entry.is_dir() else [entry]


def restore(path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
    with rebuilding("a Minari dataset"):
        is_hdf5, names, others = stored_layout(members, _FOLDER)
        folder = NewFolder(path)
        tables = (_new_path(folder, name) for name in names)
        if is_hdf5:
            (table,) = tables
            load_format("hdf5").restore(table, pieces, members, threads)
        else:
            minari_arrow.restore(tables, pieces, members)
        pools = Dispenser(members)
        for name, size in others:
            if size is None:
                _new_path(folder, name).mkdir()
            else:
                with _new_path(folder, name).open("xb") as stream:
                    stream.writelines(pools.data(_FILES, size))


def _new_path(folder: NewFolder, name: str) -> Path:
    check_name(name)
    folder.add_folders(name.rpartition("/")[0])
    return folder.place(name)


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    raise InputError("to make steps into a Minari dataset, use decode --as minari")
