"""Which column plays which part in a step."""

import functools
import re
from collections.abc import Iterable, Mapping

from trajcode.errors import InputError

#: Maps a role to the name of its column.
Roles = dict[str, str]

# Names are compared in lower case, without spaces or punctuation. Earlier ones win.
_USUAL_NAMES = {
    "state": "state states obs observation observations s st stateid idstatefrom fromstate"
    " currentstate observationstate o",
    "action": "action actions act acts a actionid idaction choice choices arm",
    "reward": "reward rewards rew rews r nextreward payoff outcome gain",
    "next_state": "nextstate nextstates nextobs nextobservation nextobservations newobs newstate"
    " obsnext statenext observationnext sp sprime snext nexts ns s2 st1 obs2 state2 idstateto"
    " tostate",
    "terminated": "terminated terminations termination terminal terminals terminateds isterminal"
    " done dones isdone nextdone d",
    "truncated": "truncated truncations truncation truncateds timeout timeouts",
    "episode": "episode episodes episodeid epsid epid ep episodeindex episodenumber trajectory"
    " trajectoryid trajid traj subjid subject subjectid participant",
    "episode_start": "episodestart episodestarts isfirst",
}
ROLES = tuple(_USUAL_NAMES)
TRAJECTORY_ROLES = ("state", "action", "reward")
LOG_ROLES = (*TRAJECTORY_ROLES, "next_state", "terminated")
STEP_ROLES = (*LOG_ROLES, "truncated")


def find_roles(names: Iterable[str], named: Mapping[str, str] | None = None) -> Roles:
    """Find the roles from the usual column names. Those in `named` are taken as given."""
    return dict(_find(tuple(names), tuple(checked_roles(named).items())))


def checked_roles(named: Mapping[str, str] | None) -> Roles:
    if named is None:
        return {}
    if not isinstance(named, Mapping) or not all(isinstance(name, str) for name in named.values()):
        raise InputError(f'roles must be a mapping such as {{"state": "cell"}}, not {named!r}')
    return dict(named)


@functools.lru_cache(maxsize=64)
def _find(names: tuple[str, ...], named: tuple[tuple[str, str], ...]) -> Roles:
    found: Roles = {}
    for role, name in named:
        if role not in ROLES:
            raise InputError(f"{role!r} is not a role; the roles are {', '.join(ROLES)}")
        if name not in names:
            raise InputError(
                f"no column {name!r} for the role {role}; there are {', '.join(map(repr, names))}"
            )
        if name in found.values():
            raise InputError(f"column {name!r} is given two roles")
        found[role] = name
    free = {_plain(name): name for name in reversed(names) if name not in found.values()}
    for role, usual in _USUAL_NAMES.items():
        matches = [free[name] for name in usual.split() if name in free]
        if matches:
            found.setdefault(role, role if role in names and _plain(role) in free else matches[0])
    return {role: found[role] for role in ROLES if role in found}


def bare_name(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _plain(name: str) -> str:
    return bare_name(re.sub(r"['′’]\s*$", "next", name))
