"""Joining archives into one, with their episodes and ids kept apart."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.archive.environment import (
    DESCRIPTION,
    SEEDS,
    descriptions,
    member_name,
    packed_seeds,
    stored_environment,
)
from trajcode.archive.joining import Change, Joiner
from trajcode.archive.last_rows import LAST, last_rows
from trajcode.archive.reader import Reader
from trajcode.atomic import atomic_output
from trajcode.columns import Array, Steps, concatenate
from trajcode.errors import InputError
from trajcode.formats.contents import Members, Progress
from trajcode.mdp.source import Model
from trajcode.streams import steps_in_row

_LOG = logging.getLogger("trajcode")


def merge(
    archives: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    source: Model | None = None,
    threads: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
    other_inputs: Sequence[Path] = (),
) -> Path:
    """Write the steps of several .trj files, one file after another, as a new one. Gives its path.

    No episode goes on from one file into the next, and a file whose episode ids are taken gets
    others. `source` is the model of detached files. `force` replaces an output that exists, though
    never one of the `archives` or `other_inputs`. `progress` is told the fraction that is done.
    """
    if isinstance(archives, str | bytes | os.PathLike) or not archives:
        raise InputError("merge takes a list of one or more .trj files")
    # Each is read once from start to end, so a cache would only add up.
    readers = [Reader(path, source, threads, cache_bytes=0) for path in archives]
    for reader in readers:
        reader.catalog.require_closed()
    inputs = [*filter(None, (reader.catalog.storage.path for reader in readers)), *other_inputs]
    with atomic_output(Path(output), force, inputs) as scratch, scratch.open("wb") as file:
        joiner, ids = Joiner(file, readers, sum(map(len, readers)), progress), _EpisodeIds()
        seeds: dict[int, int] = {}
        for number, reader in enumerate(readers, 1):
            if len(reader):
                joiner.add_steps(reader, 0, len(reader), ids.renaming(reader, number))
                seeds |= ids.renamed_keys(stored_environment(reader.members()).seeds)
            joiner.copy_members(reader, f"file {number}/")
            reader.close()
        joiner.add_members(_joint_members(list(filter(len, readers)), seeds))
        joiner.close()
        file.flush()
        if Reader(scratch).n_episodes != sum(reader.n_episodes for reader in readers):
            raise InputError(
                "the episodes cannot be kept apart: the rows mix several environments or agents, "
                "and no column of ids tells the files' episodes from each other"
            )
    return Path(output)


def _joint_members(readers: list[Reader], seeds: dict[int, int]) -> Members:
    """What the files tell of their episodes and environments, for the merged file as a whole."""
    lasts = list(map(last_rows, readers))
    members: dict[str, Array | bytes] = {}
    for name in lasts[0] if lasts else ():
        if all(name in last and last[name].shape[1:] == lasts[0][name].shape[1:] for last in lasts):
            rows = concatenate([{name: last[name]} for last in lasts])[name]
            if rows.dtype != object or all(last[name].dtype == object for last in lasts):
                members[LAST + name] = rows
    described = [descriptions(reader.members()) for reader in readers]
    if described and all(described):
        distinct = dict.fromkeys(text for texts in described for text in texts)
        members |= {member_name(DESCRIPTION, k): text for k, text in enumerate(distinct, 1)}
        members[SEEDS] = packed_seeds(seeds)
    return members


class _EpisodeIds:
    """The episode ids that the files so far have used."""

    def __init__(self) -> None:
        self._used: set[Any] = set()
        self._latest: dict[Any, Any] = {}  # What the ids of the latest file have become.

    def renamed_keys(self, by_id: dict[int, int]) -> dict[int, int]:
        """Values by the ids of the latest file's episodes, under the ids that those now have."""
        return {self._latest[i]: value for i, value in by_id.items() if i in self._latest}

    def renaming(self, reader: Reader, number: int) -> Change | None:
        """The change, if any, that keeps the ids of this file apart from those before it."""
        # Mixed streams without episode ids would go on into the next file's, unless they differ.
        roles, columns = reader.roles, reader.read(len(reader))
        name, self._latest = roles.get("episode") or roles.get("stream"), {}
        if name not in columns or ("episode" not in roles and steps_in_row(columns, roles)):
            return None
        ids = {i for run in reader.blocks(columns=name) for i in _distinct(run[name])}
        if self._used.isdisjoint(ids):
            self._used |= ids
            self._latest = dict(zip(ids, ids, strict=True))
            return None
        where = f"{reader.catalog.storage.name}: the ids in {name!r}"
        if all(isinstance(i, int | float) for i in ids | self._used):
            renamed = self._raised(ids, where)
        elif all(isinstance(i, str | bytes) for i in ids):
            renamed = self._prefixed(ids, number, where)
        else:
            raise InputError(f"{where} are taken, and are neither all numbers nor all text")
        self._used.update(renamed.values())
        self._latest = renamed

        def change(steps: Steps) -> Steps:
            return steps | {name: _replaced(steps[name], renamed)}

        return change

    def _raised(self, ids: set[Any], where: str) -> dict[Any, Any]:
        numbers, used = (np.array(list(some), object) for some in (ids, self._used))
        try:
            shift = int(used.max()) + 1 - int(numbers.min() // 1)
        except (OverflowError, ValueError):
            raise InputError(f"{where} are taken, and some are infinite") from None
        raised = numbers + shift
        limit = 2**53 if any(isinstance(i, float) for i in ids) else 2**63
        if max(raised.max(), -raised.min()) >= limit or len(set(raised)) < len(ids):
            raise InputError(f"{where} are taken, and are too large to be raised above the others")
        _LOG.info(f"{where} were taken, and are raised by {shift:,}.")
        return dict(zip(numbers, raised, strict=True))

    def _prefixed(self, ids: set[Any], number: int, where: str) -> dict[Any, Any]:
        prefix = ""
        renamed: dict[Any, Any] = dict(zip(ids, ids, strict=True))
        while not self._used.isdisjoint(renamed.values()):
            prefix += f"{number}/"
            renamed = {
                i: prefix.encode() + i if isinstance(i, bytes) else f"{prefix}{i}" for i in ids
            }
        _LOG.info(f"{where} were taken, and now begin with {prefix!r}.")
        return renamed


def _distinct(column: Array) -> set[Any]:
    """The ids in a column. A missing one, which is None or NaN, is no id."""
    values = column if column.dtype.hasobject else np.unique(column)
    return {i for i in values.reshape(-1).tolist() if i is not None and i == i}


def _replaced(column: Array, renamed: dict[Any, Any]) -> Array:
    """The column with its new ids, in its own type if that holds them all."""
    cells = [renamed.get(cell, cell) for cell in column.reshape(-1).tolist()]
    kind = column.dtype.kind
    fits = kind in "iu" and max(renamed.values()) <= np.iinfo(column.dtype).max
    wider = "i8" if kind in "biu" else "f8" if kind == "f" else kind
    return np.array(cells, column.dtype if fits else wider).reshape(column.shape)
