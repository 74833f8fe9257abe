"""Minari's layout: a folder with its metadata, and an HDF5 group for each episode."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from trajcode.archive.environment import Environment
from trajcode.columns import Array, Steps, take_rows
from trajcode.errors import InputError, import_extra
from trajcode.exports.minari_spaces import SpaceBuilder
from trajcode.exports.transitions import Transitions, info_name
from trajcode.optional_columns import PREFIX, mask_name

# The version of Minari's layout that is written. Later releases of Minari load it too.
_LAYOUT_VERSION = "0.5.3"


def write_minari(folder: Path, runs: Iterable[Transitions], environment: Environment) -> None:
    h5py = import_extra("h5py", "hdf5", "Writing a Minari dataset")
    (folder / "data").mkdir(parents=True)
    with h5py.File(folder / "data/main_data.hdf5", "x", track_order=True) as file:
        episodes = _EpisodeWriter(file, environment, h5py.string_dtype())
        for run in runs:
            episodes.add(run)
        episodes.finish()
    metadata = {
        "dataset_id": folder.name,
        "total_episodes": episodes.count,
        "total_steps": episodes.steps,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "observation_space": json.dumps(episodes.observations.space()),
        "action_space": json.dumps(episodes.actions.space()),
        "minari_version": _LAYOUT_VERSION,
        "dataset_size": round((folder / "data/main_data.hdf5").stat().st_size / 1e6, 1),
    }
    if environment.spec:
        metadata["env_spec"] = environment.spec
    (folder / "data/metadata.json").write_text(json.dumps(metadata))


class _EpisodeWriter:
    """Minari holds each observation once, so an episode also ends where their chain breaks."""

    def __init__(self, file: Any, environment: Environment, text_type: Any) -> None:
        self._file, self._seeds, self._text_type = file, dict(environment.seeds), text_type
        self.observations = SpaceBuilder(environment.observation_space)
        self.actions = SpaceBuilder(environment.action_space)
        self.count = self.steps = 0
        self._group: Any = None  # That of an episode which goes on in the next run.
        self._reached: Steps = {}  # Its last observation.

    def add(self, run: Transitions) -> None:
        before, after = map(self.observations.datasets, (run.observations, run.next_observations))
        if before.keys() != after.keys() or any(
            _form(before[p]) != _form(after[p]) for p in before
        ):
            raise InputError("the states and the next states differ in parts, shapes or types")
        if self._reached and _differ(self._reached, take_rows(before, slice(1)))[0]:
            self.finish()
        ends = run.ends.copy()
        ends[:-1] |= _differ(take_rows(after, slice(-1)), take_rows(before, slice(1, None)))
        steps = {
            f"actions{path}": part for path, part in self.actions.datasets(run.actions).items()
        }
        steps |= {"rewards": run.rewards, "terminations": run.terminals}
        steps |= {"truncations": run.timeouts | ends & ~run.terminals}
        steps |= {f"observations{path}": part for path, part in after.items()}
        infos = _with_masks({n: c for n, c in run.others.items() if n.startswith(PREFIX)})
        steps |= {info_name(name): column for name, column in (run.others | infos).items()}
        cuts = np.union1d(np.flatnonzero(ends) + 1, [len(ends)]).tolist()
        for start, stop in zip([0, *cuts], cuts, strict=False):
            rows = take_rows(steps, slice(start, stop))
            if self._group is None:
                self._begin(None if run.episode_ids is None else run.episode_ids[start].tolist())
                # Observations and infos have a row for the reset too, whose info is marked absent.
                first = {f"observations{p}": part[start : start + 1] for p, part in before.items()}
                first |= {info_name(name): np.zeros_like(c[:1]) for name, c in infos.items()}
                rows |= {name: np.concatenate([row, rows[name]]) for name, row in first.items()}
            self._extend(rows, goes_on=not ends[stop - 1])
            self.steps += stop - start
            if ends[stop - 1]:
                self._end()
        self._reached = {} if ends[-1] else take_rows(after, slice(-1, None))

    def finish(self) -> None:
        """End an episode that was expected to go on."""
        if self._group is not None:
            self._group["truncations"][-1] = True
            self._end()

    def _begin(self, episode_id: Any) -> None:
        self._group = self._file.create_group(f"episode_{self.count}")
        self._group.attrs["id"] = self.count
        seed = self._seeds.pop(episode_id, None) if isinstance(episode_id, int) else None
        if seed is not None:
            self._group.attrs["seed"] = seed if seed < 1 << 64 else str(seed)
        self.count += 1

    def _extend(self, rows: Steps, goes_on: bool) -> None:
        for name, column in rows.items():
            is_text = column.dtype.kind in "UTO"
            values, dtype = (column.astype(object), self._text_type) if is_text else (column, None)
            try:
                if (dataset := self._group.get(name)) is None:
                    most = (None, *column.shape[1:]) if goes_on else None
                    self._group.create_dataset(name, data=values, dtype=dtype, maxshape=most)
                else:
                    self._append(name, dataset, values)
            except (TypeError, ValueError) as error:
                raise InputError(f"Minari cannot hold {name!r}: {error}") from None

    def _append(self, name: str, dataset: Any, values: Array) -> None:
        if values.dtype != object and not np.can_cast(values.dtype, dataset.dtype):
            values = np.concatenate([dataset[()], values])  # The column's type has widened.
            del self._group[name]
            self._group.create_dataset(name, data=values, maxshape=(None, *values.shape[1:]))
            return
        dataset.resize(len(dataset) + len(values), axis=0)
        dataset[-len(values) :] = values

    def _end(self) -> None:
        self._group.attrs["total_steps"] = len(self._group["rewards"])
        self._group = None


def _form(column: Array) -> tuple[tuple[int, ...], bool]:
    return column.shape, column.dtype.kind in "UTO"


def _with_masks(infos: Steps) -> Steps:
    masks = set(map(mask_name, infos))
    always = {mask_name(n): np.ones(len(c), bool) for n, c in infos.items() if n not in masks}
    return always | infos


def _differ(these: Steps, those: Steps) -> Array:
    """For each row, whether any part differs. Two NaNs do not."""
    rows = [
        ((a != b) & ((a == a) | (b == b))).any(axis=tuple(range(1, a.ndim)))
        for a, b in zip(these.values(), map(those.get, these), strict=True)
    ]
    return np.logical_or.reduce(rows)
