"""Any folder. Its files of the same columns are one table of steps.

This package reads and restores tables. `archive.folders` stores them with the folder's other files.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from trajcode.columns import HIDDEN, Steps, concatenate, expand
from trajcode.formats.contents import Member, Members, Piece
from trajcode.formats.failures import rebuilding
from trajcode.formats.folder.log_members import OwnMembers
from trajcode.formats.folder.segments import segments_of
from trajcode.formats.folder.sorting import survey_folder
from trajcode.formats.folder.tables import read_table
from trajcode.formats.registry import TEXT_FORMATS, step_view

#: The column that gives each step's place in the member `files`.
FILE_COLUMN = "file"


def read(path: Path, threads: int) -> Iterator[Piece | Member]:
    """The table that is the folder's steps."""
    return read_table(path, survey_folder(path, threads).steps, threads, {})


def view(members: Members, pieces: Callable[[], Iterable[Piece]]) -> Callable[[Piece], Steps]:
    """Gives the steps of a piece: those of each log as its own format shows them."""

    @functools.lru_cache(maxsize=16)
    def log_view(file_format: str, log: int | None) -> Callable[[Piece], Steps]:
        return step_view(file_format, {} if log is None else OwnMembers(members, log), list)

    def steps(piece: Piece) -> Steps:
        if not piece.layout:
            return {}
        with rebuilding("a folder's steps"):
            segments = segments_of(piece)
            views = [
                log_view(s.format, s.log if s.format in TEXT_FORMATS else None)(s.piece)
                for s in segments
            ]
            files = np.concatenate([segment.files() for segment in segments])
        shown = concatenate([own for own in views if any(map(len, own.values()))] or views[:1])
        for name, column in piece.columns.items():
            if name not in segments[0].piece.columns and not name.startswith(HIDDEN):
                shown[name] = expand(column)
        name = FILE_COLUMN
        while name in shown:
            name = "_" + name
        return {**shown, name: files}

    return steps
