"""Recording a Gymnasium environment as it runs."""

import os
from typing import Any

from trajcode.archive.reader import Reader
from trajcode.archive.writer import Writer
from trajcode.errors import InputError, import_extra, number_between
from trajcode.mdp.source import Model


def record(
    env: Any,
    path: str | os.PathLike[str],
    source: Model | None = None,
    flush_seconds: float = 60,
    **options: Any,
) -> Any:
    """Wrap an environment, or a vector environment, so that its steps go to a .trj file.

    The columns are the six roles and `episode`, and `env` for a vector environment. Steps reach
    the disk on `flush()`, on `close()`, and about every `flush_seconds`. `options` go to `Writer`.
    """
    gymnasium = import_extra("gymnasium", "gym", "Recording")
    from trajcode.recording.single import Recorder
    from trajcode.recording.tape import Tape, require_array_space
    from trajcode.recording.vector import VectorRecorder

    vector = isinstance(env, gymnasium.vector.VectorEnv)
    if not vector and not isinstance(env, gymnasium.Env):
        raise InputError(f"record takes a Gymnasium environment, not {type(env).__name__}")
    for name in ("observation_space", "action_space"):
        require_array_space(name, getattr(env, f"single_{name}" if vector else name))
    seconds = number_between("flush_seconds", flush_seconds, 0, float("inf"))
    inner = env
    while isinstance(inner, gymnasium.Wrapper):
        if isinstance(inner, gymnasium.wrappers.Autoreset):
            raise InputError("Autoreset hides its resets: put it around the recorder, not inside")
        inner = inner.env
    writer = Writer(path, source, **options)
    tape = Tape(writer, seconds, _unused_episode(path, source) if writer.n_steps else 0)
    return VectorRecorder(env, tape) if vector else Recorder(env, tape)


def _unused_episode(path: str | os.PathLike[str], source: Model | None) -> int:
    """An id above all that the file has. An endless episode may leave the highest far back."""
    ids = (block.get("episode") for block in Reader(path, source).blocks())
    return 1 + max((int(run.max(initial=-1)) for run in ids if run is not None), default=-1)
