"""What a user's file becomes on its way into an archive."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from trajcode.columns import HIDDEN, Array, Columns, Steps, row_count
from trajcode.roles import Roles, find_roles


@dataclass
class Piece:
    """A run of consecutive steps.

    A piece with a layout comes back whole, so it must fit one block. One without may be of any
    length, and may come back cut at other places.
    """

    columns: Columns
    layout: bytes = b""  # Whatever else the format needs to put these steps back.
    roles: Roles = field(default_factory=dict)  # Those that the names would not reveal.
    steps_after: int = 0  # An estimate, for progress and for judging whether a model will pay.
    # For messages only: the line of a text file on which each step begins, and by column what a
    # user should be told of it.
    lines: Array | range | None = None
    doubts: dict[str, str] = field(default_factory=dict)


def roles_in(piece: Piece, named: Mapping[str, str]) -> Roles:
    """All the piece's roles. Those that a user named come before those that its format gave."""
    taken = set(named.values())
    hinted = {r: n for r, n in piece.roles.items() if r not in named and n not in taken}
    usable = [name for name in piece.columns if name[:1] != HIDDEN or name in hinted.values()]
    return find_roles(usable, {**hinted, **named})


@dataclass
class Member:
    """Anything that is not one row a step: another array, an attribute, an opaque file."""

    name: str
    value: Array | bytes


Members = Mapping[str, Array | bytes]


class Format(Protocol):
    """The functions of a format's module. Two more are optional.

    `view(members, pieces)` stands in for `steps` where a piece's reading depends on the others.
    `excerpt(path, parts, members)` writes some rows of some pieces with the file's own types.
    """

    def read(self, path: Path, threads: int) -> Iterator[Piece | Member]:
        """The file's contents, with at least one piece."""

    def steps(self, piece: Piece) -> Steps:
        """The piece as a user sees it: plain arrays, the same rows, and no hidden columns."""

    def restore(self, path: Path, pieces: Iterable[Piece], members: Members, threads: int) -> None:
        """Write the file that `read` gave these contents for."""

    def write(self, path: Path, chunks: Iterable[Steps], threads: int) -> None:
        """Write steps that came from anywhere as a new file of this format."""


#: Takes the fraction of the work that is done.
Progress = Callable[[float], None]
Run = TypeVar("Run", Piece, Steps)


def with_progress(runs: Iterable[Run], total: int, progress: Progress | None) -> Iterator[Run]:
    """Pass runs of steps on, telling how many of the total have gone."""
    done = 0
    for run in runs:
        done += row_count(run.columns if isinstance(run, Piece) else run)
        yield run
        if progress:
            progress(done / max(total, 1))
