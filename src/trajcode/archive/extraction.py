"""Writing what an archive holds: the file that was encoded, or its steps in another format."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trajcode.archive.folders import restore_folder, with_file_names
from trajcode.archive.joining import cut, runs_of
from trajcode.archive.last_rows import LAST, last_rows
from trajcode.archive.reader import Reader
from trajcode.columns import Array
from trajcode.errors import some_of
from trajcode.formats.contents import Progress, with_progress
from trajcode.formats.folder.log_members import POOLED
from trajcode.formats.folder.tables import FILES
from trajcode.formats.output_names import ARCHIVE
from trajcode.formats.pools import pool_name
from trajcode.formats.registry import load_format, write_steps

_MOST_LISTED = 12


class Conversion(NamedTuple):
    format: str
    rows: range | Array  # As `Reader.episode_rows` gives them.
    episodes: slice
    verbatim: bool


def restore(path: Path, reader: Reader, progress: Progress | None) -> None:
    if reader.format == "folder":
        restore_folder(path, reader, reader.threads, progress)
        return
    pieces = with_progress(reader.pieces(), reader.n_steps, progress)
    load_format(reader.format).restore(path, pieces, reader.members(layout=True), reader.threads)


def convert(path: Path, reader: Reader, wanted: Conversion, progress: Progress | None) -> str:
    """Write some steps. Gives a list of the members that stay behind, if any do."""
    file_format, rows, episodes, verbatim = wanted
    left = list(reader.members())
    if file_format == ARCHIVE:
        kept = {LAST + name: last[episodes] for name, last in last_rows(reader).items()}
        if reader.format == "folder" and FILES in left:
            kept[FILES] = np.asarray(reader.members()[FILES])
        cut(reader, path, rows, kept, progress)
        gone = [name for name in left if pool_name(name).removesuffix(POOLED) not in kept]
        return "" if reader.format == "arrays" else _listed(gone)
    module = load_format(file_format)
    alike = file_format == reader.format and not reader.catalog.index.partial
    if alike and hasattr(module, "excerpt") and isinstance(rows, range):
        module.excerpt(path, reader.piece_rows(rows.start, rows.stop), reader.members(layout=True))
        return ""
    chunks = with_progress(runs_of(reader, rows), len(rows), progress)
    if reader.format == "folder" and FILES in left:
        chunks = with_file_names(chunks, reader.members())
        left.remove(FILES)
    write_steps(file_format, path, chunks, reader.threads, verbatim)
    return _listed(left)


def _listed(members: Iterable[str]) -> str:
    """Some names and a count of the rest. Attributes come last, as they matter least."""
    names = sorted(dict.fromkeys(map(pool_name, members)), key=lambda name: name[:1] == "@")
    return some_of(names, _MOST_LISTED)
