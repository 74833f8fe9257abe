"""What a recording keeps beside its steps: the environment's id, its spaces and its reset seeds."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from trajcode.formats.contents import Members
from trajcode.formats.failures import rebuilding

#: The names of the two kinds of member, both JSON. Later ones are "seeds.2", "seeds.3" and so on.
DESCRIPTION, SEEDS = "environment", "seeds"


@dataclass
class Environment:
    """The environment of a recording. Spaces are described as in Minari's metadata."""

    id: str | None = None
    #: Gymnasium's `EnvSpec` as JSON, if the environment had one that can be written so.
    spec: str | None = None
    observation_space: dict[str, Any] | None = None
    action_space: dict[str, Any] | None = None
    #: The seed that `reset` was given, by the id in the column `episode`.
    seeds: dict[int, int] = field(default_factory=dict)

    def description(self) -> bytes:
        return _packed({name: value for name, value in vars(self).items() if name != SEEDS})


def stored_environment(members: Members) -> Environment:
    """A file that was continued in another environment has no single id or spaces."""
    with rebuilding("an environment"):
        texts = descriptions(members)
        found = Environment(**json.loads(texts[0])) if len(texts) == 1 else Environment()
        for text in _texts(members, SEEDS, b"{") if texts else ():
            found.seeds |= {int(k): int(seed) for k, seed in json.loads(text).items()}
    return found


def descriptions(members: Members) -> list[bytes]:
    """Those of a recording's environments. Any other file has none."""
    return _texts(members, DESCRIPTION, b'{"id":')


def packed_seeds(seeds: Mapping[int, int]) -> bytes:
    return _packed(seeds)


def member_counts(members: Members) -> dict[str, int]:
    return {kind: len(_of_kind(members, kind)) for kind in (DESCRIPTION, SEEDS)}


def member_name(kind: str, number: int) -> str:
    return kind if number == 1 else f"{kind}.{number}"


def _of_kind(names: Iterable[str], kind: str) -> list[str]:
    return [name for name in names if re.fullmatch(rf"{kind}(\.\d+)?", name)]


def _texts(members: Members, kind: str, start: bytes) -> list[bytes]:
    """A user's own members may have these names too, as an array `seeds` often does."""
    values = (members[name] for name in _of_kind(members, kind))
    return [value for value in values if isinstance(value, bytes) and value.startswith(start)]


def _packed(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
