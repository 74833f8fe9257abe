"""The information in a log: −log₂ of its probability."""

from typing import Any

from trajcode.mdp.logs import Log
from trajcode.mdp.source import Source, require_source
from trajcode.roles import NamedRoles
from trajcode.theory.pricing import price


def information(source: Source, steps: Any, roles: NamedRoles | None = None) -> float:
    """−log₂ p of exactly the columns given, in bits. It is infinite if a step is impossible.

    `steps` is a mapping of columns, and `roles` maps a role to its column where the name does not
    tell. Only the states are needed. The step after a truncation is priced as a fresh start. If
    the log does not mark its truncations, and is impossible without any, they are taken to fall
    where the model's time limit puts them.
    """
    source = require_source(source, "information")
    log = Log.of([steps], roles, one_state=source.mdp.n_states == 1)
    return price(source, log).information if len(log) else 0.0
