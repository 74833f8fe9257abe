"""Recording a Gymnasium environment as it runs."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trajcode.archive.environment import Environment, stored_environment
from trajcode.archive.reader import Reader
from trajcode.archive.writer import Writer
from trajcode.container.catalog import Archive
from trajcode.errors import InputError, import_extra, number_between
from trajcode.mdp.source import Model
from trajcode.recording.continuation import Continuation
from trajcode.roles import checked_roles


def record(
    env: Any,
    path: str | os.PathLike[str],
    source: Model | None = None,
    flush_seconds: float = 60,
    infos: bool | Iterable[str] = False,
    **options: Any,
) -> Any:
    """Wrap an environment, or a vector environment, so that its steps go to a .trj file.

    The columns are the six roles and `episode`, and `env` for a vector environment. The parts of a
    nested space become columns such as `state/image`. `infos=True`, or a list of keys, keeps the
    steps' infos as columns such as `info/lives`. Steps reach the disk on `flush()`, on `close()`,
    and every `flush_seconds`. `source` and the `options` go to `Writer`.
    """
    gymnasium = import_extra("gymnasium", "gym", "Recording")
    from trajcode.recording.infos import InfoColumns, checked_keys
    from trajcode.recording.single import Recorder
    from trajcode.recording.spaces import Splitter, describe
    from trajcode.recording.step_columns import StepColumns
    from trajcode.recording.tape import Tape
    from trajcode.recording.vector import VectorRecorder

    vector = isinstance(env, gymnasium.vector.VectorEnv)
    if not vector and not isinstance(env, gymnasium.Env):
        raise InputError(f"record takes a Gymnasium environment, not {type(env).__name__}")
    spaces = [getattr(env, "single_" * vector + n) for n in ("observation_space", "action_space")]
    states, actions = map(Splitter, ("state", "action"), spaces)
    seconds = number_between("flush_seconds", flush_seconds, 0, float("inf"))
    keys = None if infos is True else checked_keys(infos)
    inner = env
    while isinstance(inner, gymnasium.Wrapper):
        if isinstance(inner, gymnasium.wrappers.Autoreset):
            raise InputError("Autoreset hides its resets: put it around the recorder, not inside")
        inner = inner.env
    environment = Environment(*_identity(env, vector), describe(spaces[0]), describe(spaces[1]))
    path = Path(path)
    continued = path.is_file() and path.stat().st_size > 0
    file = Continuation.of(path, source) if continued else Continuation()
    columns = StepColumns(states, actions, InfoColumns(keys, file.columns), vector)
    # While each episode is one run of rows, the column `env` need not be followed to find it.
    options["roles"] = {
        "stream": "env" if vector and file.mixed else "",
        **checked_roles(options.get("roles")),
    }
    tape = Tape(Writer(path, source, **options), columns, environment, file, seconds)
    return VectorRecorder(env, tape) if vector else Recorder(env, tape)


def recorded_environment(archive: Archive) -> Environment:
    """The id, the spaces and the reset seeds that `record` stored in a .trj file."""
    return stored_environment(Reader(archive).members())


def _identity(env: Any, vector: bool) -> tuple[str | None, str | None]:
    """The environment's id, and its specification as JSON. Either may be unknown."""
    members = getattr(env.unwrapped, "envs", None) if vector else None
    spec = members[0].spec if members else env.spec
    with contextlib.suppress(TypeError, ValueError):  # Its arguments may be any objects.
        if spec is not None and (not vector or (env is env.unwrapped and members)):
            return spec.id, spec.to_json()
    return getattr(spec, "id", None), None
