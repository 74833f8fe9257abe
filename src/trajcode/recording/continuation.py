"""What a recorder must know of a file to go on with it."""

from dataclasses import dataclass, field
from pathlib import Path

from trajcode.archive.environment import (
    DESCRIPTION,
    SEEDS,
    member_counts,
    member_name,
    stored_environment,
)
from trajcode.archive.reader import Reader
from trajcode.columns import ColumnSpec
from trajcode.mdp.source import Model
from trajcode.streams import has_streams

_MOST_REMEMBERED = 64


@dataclass
class Continuation:
    next_episode: int = 0
    columns: list[ColumnSpec] = field(default_factory=list)
    member_counts: dict[str, int] = field(default_factory=lambda: {DESCRIPTION: 0, SEEDS: 0})
    description: bytes = b""  # The last that was stored.
    mixed: bool = False  # Whether some episode lies in several runs of rows.

    @classmethod
    def of(cls, path: Path, source: Model | None) -> "Continuation":
        if known := _remembered.pop(_identity(path), None):
            return known
        reader = Reader(path, source)
        members = reader.members()
        found = cls(member_counts=member_counts(members), mixed=has_streams(reader.roles))
        if count := found.member_counts[DESCRIPTION]:
            found.description = bytes(members.get(member_name(DESCRIPTION, count), b""))
        ids = [-1, *stored_environment(members).seeds]
        if reader.n_steps:
            found.columns = [ColumnSpec.of(*item) for item in reader.read(-1).items()]
        if any(spec.name == "episode" for spec in found.columns):
            # An endless episode of a vector environment may leave the highest id far back.
            ids += [
                int(run["episode"].max(initial=-1)) for run in reader.blocks(columns=["episode"])
            ]
        found.next_episode = max(ids) + 1
        return found

    def remember(self, path: Path) -> None:
        """A program that reopens its file for each episode must not read it all each time."""
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[_identity(path)] = self


_remembered: dict[tuple[int, ...], Continuation] = {}


def _identity(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
