"""Which column plays which part in a step."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trajcode.errors import InputError, some_of

#: Maps a role to the name of its column. Where several columns play a role together, the role maps
#: to the first of these *parts*, and the keys `state#2`, `state#3` and so on map to the others.
Roles = dict[str, str]
#: The roles that a user names: a column for each, a list of parts, or "" for none.
NamedRoles = Mapping[str, str | Sequence[str]]

# Names are compared in lower case, without spaces or punctuation. Earlier ones win.
_USUAL_NAMES = {
    "state": "state states obs observation observations s st stateid idstatefrom fromstate"
    " currentstate observationstate o obsstate observationsstate ob obses obst statet"
    " statefeature statefeatures",
    "action": "action actions act acts a actionid idaction choice choices arm acs actiont",
    "reward": "reward rewards rew rews r nextreward payoff outcome gain rewardt",
    "next_state": "nextstate nextstates nextobs nextobservation nextobservations newobs newstate"
    " obsnext statenext observationnext sp sprime snext nexts ns s2 st1 obs2 state2 idstateto"
    " tostate nextobsstate nextobservationstate nextob nextobses obstp1 statetp1",
    "terminated": "terminated terminations termination terminal terminals terminateds isterminal"
    " done dones isdone nextdone d nextterminated",
    "truncated": "truncated truncations truncation truncateds timeout timeouts nexttruncated",
    "episode": "episode episodes episodeid epsid epid ep episodeindex episodenumber trajectory"
    " trajectoryid trajid traj subjid subject subjectid participant episodeids episodeidx",
    "episode_start": "episodestart episodestarts isfirst",
    "episode_end": "episodeend episodeends episodeterminals islast",
    "step_type": "steptype steptypes",
}
_ROLE_OF = {name: role for role, names in _USUAL_NAMES.items() for name in names.split()}
_RANK = {name: rank for rank, name in enumerate(_ROLE_OF)}
#: These roles say that the table mixes the steps of several streams, and how: see `streams.py`. A
#: column gets one by its values and not by its name, and may have another role too.
STREAM_ROLES = ("stream", "stream_row")
ROLES = (*_USUAL_NAMES, *STREAM_ROLES)
TRAJECTORY_ROLES = ("state", "action", "reward")
LOG_ROLES = (*TRAJECTORY_ROLES, "next_state", "terminated")
STEP_ROLES = (*LOG_ROLES, "truncated")
#: The roles that several columns may play together.
ROLES_WITH_PARTS = ("state", "action", "next_state", "episode", "stream")

#: Before a column's name, it names the flags of the steps that have no value in that column.
MISSING = "missing/"

_NESTED_ROLES = ("state", "action", "next_state")  # Those whose parts are found by their names.
_PART = "#"
# Words before a name that say whose it is, and leave its meaning alone.
_OWNER = re.compile(r"^(expert|demo|agent|teacher|human|env|raw|cur|curr|current|chosen)[\W_]+")
_INFO = re.compile(r"(^|[/.])(env_|agent_)?infos?[/.]", re.IGNORECASE)
_NUMBERED = re.compile(r"(.{3,}?)[_\[ ](\d+)\]?")


def find_roles(names: Iterable[str], named: NamedRoles | None = None) -> Roles:
    """Find the roles from the usual column names. Those in `named` are taken as given."""
    return dict(_find(tuple(names), tuple(checked_roles(named).items())))


def role_parts(roles: Mapping[str, str], role: str) -> list[str]:
    """All the columns that play a role, in the table's order. It is empty if none does."""
    parts: list[str] = []
    while (key := part_key(role, len(parts))) in roles:
        parts.append(roles[key])
    return parts


def part_key(role: str, place: int) -> str:
    """The key in `Roles` of a role's part, which count from 0."""
    return f"{role}{_PART}{place + 1}" if place else role


def role_of_key(key: str) -> str:
    """The role that a key of `Roles` belongs to: `state` for `state#2`."""
    return key.partition(_PART)[0]


def with_parts(parts: Mapping[str, Sequence[str]]) -> Roles:
    """The `Roles` in which each role has these columns."""
    return {part_key(r, k): name for r, names in parts.items() for k, name in enumerate(names)}


def only_roles(roles: Roles, wanted: Iterable[str]) -> Roles:
    """Some of the roles, each with all its parts."""
    return with_parts({role: role_parts(roles, role) for role in wanted})


def paired_parts(roles: Roles) -> list[tuple[str, str]]:
    """Each part of the state with its part of the next state.

    They pair by what follows the start that each role's parts share, or else in their order.
    """
    states, next_states = (_by_inner_name(role_parts(roles, r)) for r in ("state", "next_state"))
    if len(states) == len(next_states) and states.keys() != next_states.keys():
        return list(zip(states.values(), next_states.values(), strict=True))
    return [(states[name], next_states[name]) for name in states if name in next_states]


def _by_inner_name(parts: list[str]) -> dict[str, str]:
    shared = os.path.commonprefix(parts) if parts else ""  # noqa: RUF071 (they are not paths)
    cut = max(map(shared.rfind, "/._[ ")) + 1
    return {name[cut:]: name for name in parts}


def usual_role(name: str) -> str | None:
    """The role that a name suggests by itself, in whichever folder it lies."""
    return next(iter(_find((name,), ())), None)


def checked_roles(named: NamedRoles | None) -> Roles:
    if named is None:
        return {}
    if isinstance(named, Mapping) and all(isinstance(role, str) for role in named):
        parts = {r: n if isinstance(n, list | tuple) and n else [n] for r, n in named.items()}
        if all(isinstance(name, str) for names in parts.values() for name in names):
            return with_parts(parts)  # type: ignore[arg-type]
    raise InputError(f'roles must be a mapping such as {{"state": "cell"}}, not {named!r}')


@functools.lru_cache(maxsize=1024)
def _find(names: tuple[str, ...], named: tuple[tuple[str, str], ...]) -> Roles:
    given = _given_parts(names, named)
    taken = {name for parts in given.values() for name in parts}
    free = [name for name in names if name not in taken and not _INFO.search(name)]
    folders: dict[str, dict[str, str]] = defaultdict(dict, {"": {name: name for name in free}})
    for name in free:
        for slash in re.finditer("/", name):
            folders[name[: slash.end()]][name[slash.end() :]] = name
    # The steps may lie in a folder such as `data/`. One such as `state/` holds parts, not steps.
    choices = [
        _usual_parts(inside)
        for folder, inside in folders.items()
        if not any(_ROLE_OF.get(_plain(word)) in _NESTED_ROLES for word in folder.split("/"))
    ]
    best = max(choices, key=len)
    used = {name for parts in best.values() for name in parts}
    found = {r: parts for r, parts in choices[0].items() if used.isdisjoint(parts)} | best | given
    return with_parts({role: found[role] for role in ROLES if role in found})


def _given_parts(names: tuple[str, ...], named: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The columns that a user means: by a name, a folder's name, or names with commas between."""
    given: dict[str, set[str]] = defaultdict(set)
    known, taken = set(names), set[str]()
    for key, wanted in named:
        if (role := role_of_key(key)) not in ROLES:
            raise InputError(f"{key!r} is not a role; the roles are {', '.join(ROLES)}")
        if not wanted and wanted not in known:
            given[role] = set()  # No column is to play it.
            continue
        parts = [wanted]
        if wanted not in known:
            inside = [name for name in names if name.startswith((f"{wanted}/", f"{wanted}."))]
            parts = inside or wanted.split(",")
        if not known.issuperset(parts):
            raise InputError(
                f"no column {wanted!r} for the role {role}; there are {some_of(map(repr, names))}"
            )
        if role not in STREAM_ROLES:
            if twice := taken.intersection(parts):
                raise InputError(f"column {min(twice)!r} is given two roles")
            taken.update(parts)
        given[role].update(parts)
        if len(given[role]) > 1 and role not in ROLES_WITH_PARTS:
            raise InputError(f"the role {role} takes one column, not {len(given[role])}")
    return {role: [name for name in names if name in parts] for role, parts in given.items()}


def _usual_parts(columns: Mapping[str, str]) -> dict[str, list[str]]:
    """The columns of each role, given each column after its name within one folder."""
    # Candidates are ranked by how plainly they are named, and then by the list of usual names.
    ranked: dict[str, dict[tuple[int, int, str], list[str]]] = defaultdict(dict)
    for name, column in columns.items():
        whole, stem = _plain(name), _stem(name, columns)
        folder = _plain(stem) if stem else ""
        is_part = _ROLE_OF.get(folder) in _NESTED_ROLES
        if whole in _ROLE_OF and (not is_part or name.startswith(f"{stem}.")):
            rank = -1 if name == _ROLE_OF[whole] else _RANK[whole]
            ranked[_ROLE_OF[whole]].setdefault((0, rank, ""), [column])
        elif is_part:
            ranked[_ROLE_OF[folder]].setdefault((1, _RANK[folder], stem), []).append(column)
        elif (usual := _plain(_OWNER.sub("", name.lower()))) in _ROLE_OF and len(usual) > 2:
            ranked[_ROLE_OF[usual]].setdefault((2, _RANK[usual], ""), [column])
    return {role: candidates[min(candidates)] for role, candidates in ranked.items()}


def _stem(name: str, names: Mapping[str, str]) -> str:
    """What a column would be a part of: `obs` for `obs/x`, `obs.x`, and `obs_1` beside `obs_0`."""
    if nested := re.match(r"(next[/.])?[^/.]+(?=[/.].)", name):
        return nested[0]
    numbered = _NUMBERED.fullmatch(name)
    if numbered and f"{name[: numbered.start(2)]}0{name[numbered.end(2) :]}" in names:
        return numbered[1]
    return ""


def bare_name(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _plain(name: str) -> str:
    return bare_name(re.sub(r"['′’]\s*$", "next", name))
