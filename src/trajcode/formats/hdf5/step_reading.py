"""Reading the steps of an HDF5 file's episodes into pieces."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from trajcode.columns import Array, Categorical, Column, Columns, Steps, row_count
from trajcode.episodes import as_flags
from trajcode.formats.contents import Member, Piece
from trajcode.formats.doubts import left_out
from trajcode.formats.hdf5.column_choice import StepColumn
from trajcode.formats.hdf5.datasets import OpenDataset, run_length
from trajcode.formats.hdf5.datatypes import datatype
from trajcode.formats.hdf5.episode_datasets import ANY, SUFFIXED
from trajcode.formats.hdf5.layout import FileLayout
from trajcode.formats.hdf5.recognition import Recognised
from trajcode.formats.pools import Gatherer, memory_of
from trajcode.formats.step_arrays import EPISODE_START, gathered, spans, split_fields, start_marks
from trajcode.roles import MISSING, STEP_ROLES, Roles, find_roles, usual_role

# Numbered groups of these names hold several episodes.
_COLLECTIONS = re.compile(
    r"(seed|run|env|chunk|shard|worker|part|batch|buffer|task|session)[\W_]*\d+", re.IGNORECASE
)


class _GroupRows(NamedTuple):
    episode: int
    rows: range
    arrays: Steps
    last_rows: Steps


class StepReader:
    def __init__(
        self, file: Any, layout: FileLayout, columns: dict[str, StepColumn], found: Recognised
    ) -> None:
        self._file, self._layout, self._columns, self._found = file, layout, columns, found
        self._roles = find_roles(columns)
        self._mark = self._episode_mark()
        # d3rlpy tells once for a whole episode how it ended.
        self._endings = [
            name
            for name, node in layout.episodes[0].datasets.items()
            if node.shape == ()
            and datatype(node.kind.type).is_number
            and self._mark == EPISODE_START
            if usual_role(name) in {"terminated", "truncated"} - set(self._roles)
        ]

    def _episode_mark(self) -> str | None:
        """The column to add: numbered groups are episodes, but `train` may hold several."""
        style, path = self._layout.grouping.style, self._layout.episodes[0].path
        if flat := self._found.flat:
            return None if flat.starts is None else EPISODE_START
        holds_several = style == ANY or _COLLECTIONS.fullmatch(path.rpartition("/")[2])
        mark = "episode" if holds_several else EPISODE_START
        return None if mark in self._roles else mark

    def read(self, pools: Gatherer) -> Iterator[Piece | Member]:
        def measure(run: _GroupRows) -> tuple[int, int]:
            return len(run.rows), sum(map(memory_of, run.arrays.values()))

        left, doubts = sum(episode.steps for episode in self._layout.episodes), self._doubts()
        for batch in gathered(self._runs(), measure):
            for run in batch:
                for name, rows in run.last_rows.items():
                    yield from pools.add(f"last/{name}", rows)
            columns = self._joined(batch)
            left -= row_count(columns)
            batch.clear()
            found = doubts | self._doubts_of_flags(columns)
            yield Piece(columns, roles=self._hints(), steps_after=left, doubts=found)

    def _runs(self) -> Iterator[_GroupRows]:
        for number, episode in enumerate(self._layout.episodes):
            nodes, steps = self._layout.column_nodes(number), episode.steps
            datasets = {name: OpenDataset(self._file, node) for name, node in nodes.items()}
            size = run_length(episode.datasets[name] for name in nodes)
            for low, high in spans(0, steps, size) if steps else [(0, 0)]:
                run = _GroupRows(number, range(low, high), {}, {})
                for name, column in self._columns.items():
                    if name not in nodes:
                        run.arrays[name] = _filling(column, high - low)
                        continue
                    rows = datasets[name].read((nodes[name].rows if high == steps else high) - low)
                    rows = _in_column(rows, column)
                    run.arrays[name] = rows[: high - low]
                    if len(rows) > high - low:
                        run.last_rows[name] = rows[-1:].copy()
                yield run

    def _joined(self, batch: list[_GroupRows]) -> Columns:
        arrays = {name: [run.arrays[name] for run in batch] for name in self._columns}
        joined = {
            name: np.concatenate(runs, dtype=runs[0].dtype) if len(runs) > 1 else runs[0]
            for name, runs in arrays.items()
        }
        columns: Columns = {**split_fields(joined.items())}
        lengths = [len(run.rows) for run in batch]
        for name, column in self._columns.items():
            if column.dtype.kind == "T":
                columns[name] = _as_text(joined[name])
            if column.lacking:
                lacks = [run.episode in column.lacking for run in batch]
                columns.setdefault(MISSING + name, np.repeat(lacks, lengths))
        for name in self._endings:
            columns.setdefault(name, np.concatenate([self._ending(name, run) for run in batch]))
        if self._mark:
            columns.setdefault(self._mark, self._marks(batch, lengths))
        return columns

    def _marks(self, batch: list[_GroupRows], lengths: list[int]) -> Array:
        if self._found.flat:
            return self._found.flat.start_marks(batch[0].rows.start, batch[-1].rows.stop)
        if self._mark == EPISODE_START:
            return start_marks(lengths, [run.rows.start == 0 for run in batch])
        return np.repeat([run.episode for run in batch], lengths)

    def _ending(self, name: str, run: _GroupRows) -> Array:
        episode, flags = self._layout.episodes[run.episode], np.zeros(len(run.rows), bool)
        node = episode.datasets.get(name)
        if node and node.shape == () and run.rows.stop == episode.steps:
            flags[-1:] = as_flags(OpenDataset(self._file, node).read(1).reshape(1, -1))
        return flags

    def _hints(self) -> Roles:
        """robomimic's `next_obs` follows `obs`, and not the simulator's `states`."""
        folders = {name.partition("/")[0] for name in self._columns if "/" in name}
        return {"state": "obs"} if {"obs", "next_obs"} <= folders else {}

    def _doubts(self) -> dict[str, str]:
        episodes = self._layout.episodes
        doubts = dict(self._found.flat.doubts) if self._found.flat else {}
        for name, node in () if self._found.flat else episodes[0].datasets.items():
            is_long = node.shape and node.rows > 1
            if is_long and name not in self._columns and usual_role(name) in STEP_ROLES:
                doubts[name] = "does not fit the steps, so it is kept as a member beside them"
        for name, column in self._columns.items():
            if column.lacking:
                first = episodes[min(column.lacking)].path
                first = f"episode {first}" if self._layout.grouping.style == SUFFIXED else first
                doubts[name] = (
                    f"is absent or has another shape or type in {len(column.lacking):,} of "
                    f"{len(episodes):,} episodes, first in {first!r}. There it is filled in, and "
                    f"marked by the column {MISSING + name!r}"
                )
        rare = dict.fromkeys(
            name
            for episode in (() if self._found.flat else episodes)
            for name, node in episode.datasets.items()
            if node.shape and node.rows > 1 and node.rows - episode.steps in (0, 1)
        )
        return left_out([n for n in rare if n not in self._columns and n not in doubts]) | doubts

    def _doubts_of_flags(self, columns: Columns) -> dict[str, str]:
        """Groups that are taken for episodes may have been meant to hold several."""
        name = self._roles.get("terminated", "")
        if self._found.is_known or self._mark != EPISODE_START or name not in columns:
            return {}
        ends, starts = as_flags(columns[name]), as_flags(columns[EPISODE_START])
        if self._found.flat or not (ends[:-1] & ~ends[1:] & ~starts[1:]).any():
            return {}
        return {name: "is set within groups, but each group is taken for one episode"}


def _filling(column: StepColumn, rows: int) -> Array:
    """What stands in the steps of an episode that lacks a column."""
    if column.dtype.kind in "TO":
        return np.full((rows, *column.shape), b"", object)
    if column.dtype.kind == "f":
        return np.full((rows, *column.shape), np.nan, column.dtype)
    return np.zeros((rows, *column.shape), column.dtype)


def _in_column(rows: Array, column: StepColumn) -> Array:
    """A dataset's rows in the column's dtype. Text stays bytes until a piece is whole."""
    if column.dtype.kind not in "TO":
        return rows.astype(column.dtype, copy=False)
    return rows if rows.dtype == object else np.fromiter(map(bytes, rows), object, len(rows))


def _as_text(cells: Array) -> Column:
    places: dict[bytes, int] = {}
    codes = np.fromiter((places.setdefault(cell, len(places)) for cell in cells.flat), np.int32)
    values = np.array([cell.decode() for cell in places], "T")
    return Categorical(codes, values) if cells.ndim == 1 else values[codes].reshape(cells.shape)
