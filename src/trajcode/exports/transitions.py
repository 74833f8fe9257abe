"""An archive's steps under D4RL's names, with each step's next observation."""

import itertools
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trajcode.archive.last_rows import last_rows
from trajcode.archive.reader import Reader
from trajcode.columns import Array, Steps, holds_exactly, row_count
from trajcode.episodes import as_flags
from trajcode.errors import InputError
from trajcode.formats.contents import Progress, with_progress
from trajcode.optional_columns import PREFIX
from trajcode.roles import ROLES, paired_parts, role_parts
from trajcode.streams import has_streams


class Transitions(NamedTuple):
    """A run of steps. A nested role has a column for each part, under a suffix such as "/image"."""

    observations: Steps
    actions: Steps
    rewards: Array
    next_observations: Steps  # Empty if the archive lacks each episode's last observation.
    terminals: Array
    timeouts: Array  # Set too where an episode ends with neither flag, unless the steps end there.
    ends: Array  # Whether the step is the last of its episode, or of the steps.
    episode_ids: Array | None
    others: Steps  # The columns with no role, under their own names.


class TransitionSource:
    def __init__(self, reader: Reader, episodes: slice) -> None:
        self._reader, self._roles = reader, reader.roles
        self._parts = {role: role_parts(self._roles, role) for role in ROLES if role in self._roles}
        for role in ("state", "action", "reward"):
            if role not in self._parts:
                raise InputError(
                    f"no column holds the {role}, which this layout needs: encode the log again "
                    f"with --role {role}=COLUMN"
                )
        self._episodes = range(*episodes.indices(reader.n_episodes))
        if not self._episodes:
            raise InputError(f"no episodes are in that range; there are {reader.n_episodes:,}")
        self._next_parts = dict(paired_parts(self._roles))
        if len(self._next_parts) < len(self._parts["state"]):
            self._next_parts = {}
        self._last_rows = {} if self._next_parts else self._stored_last_rows()

    @property
    def has_next_observations(self) -> bool:
        return bool(self._next_parts or self._last_rows)

    def runs(self, progress: Progress | None) -> Iterator[Transitions]:
        done, runs = self._episodes.start, self._runs_with_starts(progress)
        run, starts = next(runs)
        for following, following_starts in itertools.chain(runs, [({}, np.ones(1, bool))]):
            ends = np.append(starts[1:], following_starts[0])
            yield self._transitions(run, following, ends, done)
            run, starts, done = following, following_starts, done + int(ends.sum())

    def _runs_with_starts(self, progress: Progress | None) -> Iterator[tuple[Steps, Array]]:
        reader, episodes = self._reader, self._episodes
        if has_streams(self._roles):
            for run in map(reader.episode, episodes):
                yield run, np.arange(row_count(run)) == 0
            return
        start, stop = reader.episode_steps(episodes.start, episodes.stop)
        for run in filter(
            row_count, with_progress(reader.blocks(start, stop), stop - start, progress)
        ):
            starts = np.zeros(row_count(run), bool)
            starts[reader.episode_starts(start, start + len(starts)) - start] = True
            start += len(starts)
            yield run, starts

    def _stored_last_rows(self) -> Steps:
        """The observations that a file such as Minari's had beyond its steps, one an episode."""
        found, names = last_rows(self._reader), self._parts["state"]
        return {name: found[name] for name in names} if found.keys() >= set(names) else {}

    def _transitions(self, run: Steps, following: Steps, ends: Array, episode: int) -> Transitions:
        """`following` is the next run, if any, and `episode` the number of the first here."""
        count, parts = row_count(run), self._parts
        terminals, timeouts = (
            as_flags(run[self._roles[role]]) if role in parts else np.zeros(count, bool)
            for role in ("terminated", "truncated")
        )
        unmarked = ends & ~terminals
        unmarked[-1] &= bool(following)
        after = {name: run[next_name] for name, next_name in self._next_parts.items()}
        for name, last in self._last_rows.items():
            after[name] = np.concatenate([run[name][1:], (following or run)[name][:1]])
            after[name][ends] = last[episode : episode + int(ends.sum())]
        rewards = run[self._roles["reward"]]
        if rewards.dtype.kind not in "biuf":
            raise InputError(f"the rewards in column {self._roles['reward']!r} are not numbers")
        used = {name for role, names in parts.items() if role != "stream" for name in names}
        return Transitions(
            _by_suffix("state", {name: run[name] for name in parts["state"]}),
            _by_suffix("action", {name: run[name] for name in parts["action"]}),
            rewards.reshape(count) if rewards.size == count else rewards,
            _by_suffix("state", after) if after else {},
            terminals,
            timeouts | unmarked,
            ends,
            run.get(self._roles.get("episode", "")),  # A folder's own ids are hidden.
            _kept_apart({name: column for name, column in run.items() if name not in used}),
        )


def info_name(name: str) -> str:
    """Both layouts keep a column with no role among the infos."""
    return "infos/" + name.removeprefix(PREFIX).removeprefix("infos/")


def _kept_apart(others: Steps) -> Steps:
    """Columns such as `env` and `info/env` would have one name among the infos, so `env` yields."""
    taken: set[str] = set()
    names = {}
    for name in sorted(others, key=lambda name: not name.startswith(PREFIX)):
        names[name] = name
        while info_name(names[name]) in taken:
            names[name] += "_"
        taken.add(info_name(names[name]))
    return {names[name]: column for name, column in others.items()}


def _by_suffix(role: str, parts: Steps) -> Steps:
    """The columns of one role, by what follows their folder. Loose numbers make one vector."""
    columns = list(parts.values())
    if all(name.startswith(f"{role}/") for name in parts):
        return {name.removeprefix(role): column for name, column in parts.items()}
    if len(parts) == 1:
        return {"": columns[0]}
    folder = posixpath.commonpath([name.lstrip("/") for name in parts])
    loose = not folder and all(c.ndim == 1 and c.dtype.kind in "biuf" for c in columns)
    if loose and all(holds_exactly(np.result_type(*columns), column) for column in columns):
        return {"": np.stack(columns, axis=1)}
    return {"/" + name.removeprefix(folder).lstrip("/"): c for name, c in parts.items()}
