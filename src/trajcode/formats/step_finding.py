"""Which of a file's named arrays have one row a step, and where its episodes begin."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.formats.step_arrays import EPISODE_START
from trajcode.roles import STEP_ROLES, bare_name, usual_role

Shape = tuple[int, ...]

# The names of arrays that have an entry for each episode, and what an entry tells of it.
_EPISODE_TABLES = {
    "ends": "episodeends episodeendindices episodeendidxs trajends trajectoryends",
    "starts": "splitpoints episodestarts episodestartindices episodestartidxs episodeoffsets"
    " episodeboundaries trajstarts trajectorystarts indices",
    "lengths": "episodelengths episodelens eplengths eplens trajlengths trajlens trajectorylengths",
}
_TELLS = {name: what for what, names in _EPISODE_TABLES.items() for name in names.split()}
_MOST_EPISODES = 1 << 26  # A longer array is not loaded to see whether it lists episodes.


class FoundSteps(NamedTuple):
    steps: int
    #: The first step of each episode, if an array such as `episode_ends` lists the episodes.
    starts: Array | None
    #: What a user should be told was assumed, by array, for `Piece.doubts`.
    doubts: dict[str, str]

    def extra_rows(self, shape: Shape) -> int | None:
        """An array's rows beyond one a step: none, or one an episode. None if it is no column."""
        episodes = 1 if self.starts is None else len(self.starts)
        return shape[0] - self.steps if shape and shape[0] - self.steps in (0, episodes) else None

    def start_marks(self, low: int, high: int) -> Array:
        """The `EPISODE_START` column of these steps."""
        marks = np.zeros(high - low, bool)
        if self.starts is not None:
            marks[self.starts[slice(*np.searchsorted(self.starts, [low, high]))] - low] = True
        return marks


def find_steps(shapes: Mapping[str, Shape], load: Callable[[str], Array]) -> FoundSteps:
    """Find the steps among arrays with these shapes, whose nested names are joined by `/`.

    `load` gives an array's values. It is asked only for those that may list the episodes.
    """
    rows = {name: shape[0] for name, shape in shapes.items() if shape and 0 not in shape[1:]}
    tables = [name for name in rows if _tells(name) and set(shapes[name][1:]) <= {1}]
    others = {name: count for name, count in rows.items() if name not in tables} or rows
    if not others:
        return FoundSteps(0, None, {})
    found = FoundSteps(others[likeliest_steps(others)[1]], None, {})
    for name in tables if EPISODE_START not in shapes else ():
        if rows[name] <= _MOST_EPISODES and (listed := _by_table(name, load(name), others)):
            found = listed
            break
        if rows[name] != found.steps and _leaf(name) != "indices":
            found.doubts[name] = f"does not fit the {found.steps:,} steps, so it marks no episodes"
    return found._replace(doubts=found.doubts | _length_doubts(others, found))


def _length_doubts(rows: Mapping[str, int], found: FoundSteps) -> dict[str, str]:
    """What to tell of arrays that are not among the steps, although they might have been."""
    left_out = {name: count for name, count in rows.items() if found.extra_rows((count,)) is None}
    named = {name for name in rows if usual_role(name) in STEP_ROLES}
    episodes = 1 if found.starts is None else len(found.starts)
    return {
        name: f"has {count:,} rows, but there are taken to be {found.steps:,} steps, so it is kept "
        "as a member beside them"
        for name, count in left_out.items()
        # With no name to go by, any longer array might have been the steps.
        if (name in named and count not in (0, episodes)) or (not named and count > found.steps)
    }


def _by_table(name: str, table: Array, rows: Mapping[str, int]) -> FoundSteps | None:
    """The steps and episodes that an array lists, if it fits the rows of the other arrays."""
    if table.dtype.kind not in "iuf" or not table.size:
        return None
    with np.errstate(invalid="ignore"):
        entries = table.reshape(-1).astype(np.int64)
    cuts = np.cumsum(entries) if _tells(name) == "lengths" else entries
    if (entries != table.reshape(-1)).any() or (np.diff(cuts, prepend=0) < 0).any():
        return None
    has_last = _tells(name) != "starts" or cuts[-1] in rows.values()
    episodes = np.count_nonzero(np.unique(cuts)) + (not has_last)
    steps = rows[likeliest_steps(rows, int(episodes))[1]]
    is_flags = len(cuts) == steps and cuts[-1] <= 1
    if is_flags or cuts[-1] > steps or not steps:
        return None
    doubts = {}
    if _tells(name) == "ends" and cuts[-1] == steps - 1:
        cuts = cuts + 1
        doubts[name] = "stops one short of the steps, so it is taken to list their last steps"
    elif _tells(name) == "ends" and cuts[-1] < steps:
        doubts[name] = f"stops at step {cuts[-1]:,}, so the rest are taken as one more episode"
    elif _tells(name) == "lengths" and cuts[-1] < steps:
        return None
    starts = np.unique(np.append(0, cuts[cuts < steps]))
    # The name is too common to trust, but for imitation's layout, which has the last observations.
    if _leaf(name) == "indices" and steps + len(starts) != rows.get("obs"):
        return None
    return FoundSteps(steps, starts, doubts)


def _leaf(name: str) -> str:
    return bare_name(name.rpartition("/")[2])


def _tells(name: str) -> str | None:
    return _TELLS.get(_leaf(name))


def likeliest_steps(rows: Mapping[str, int], episodes: int = 1) -> tuple[tuple[int, ...], str]:
    """The array that is likeliest to have one row a step, after its score.

    The score is the number of roles whose arrays have its rows or, as observations may, one more
    for each episode; the number that have just its rows; and the rows of all arrays that fit it.
    """
    roles = {name: role for name in rows if (role := usual_role(name)) in STEP_ROLES}
    arrays = Counter(rows.values())
    named = Counter(count for _, count in {(role, rows[name]) for name, role in roles.items()})

    def score(name: str) -> tuple[int, ...]:
        count, longer = rows[name], rows[name] + episodes
        cells = count * (arrays[count] + arrays[longer])
        return (named[count] + named[longer]) * (count > 0), named[count] * (count > 0), cells

    best = max(rows, key=lambda name: (score(name), name in roles))
    return score(best), best
