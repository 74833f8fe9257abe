"""Archives written out in the layouts of other tools."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from trajcode.archive.environment import stored_environment
from trajcode.archive.reader import Reader
from trajcode.atomic import atomic_output
from trajcode.errors import InputError
from trajcode.exports.d4rl import d4rl_steps
from trajcode.exports.minari_dataset import write_minari
from trajcode.exports.transitions import TransitionSource
from trajcode.formats.contents import Progress
from trajcode.formats.registry import format_named, write_steps
from trajcode.mdp.source import Model
from trajcode.parallel import thread_count

_DEFAULT_ENDINGS = {"d4rl": ".d4rl.hdf5", "minari": "-v0"}


def export(
    path: str | os.PathLike[str],
    layout: str,
    output: str | os.PathLike[str] | None = None,
    source: Model | None = None,
    episodes: slice | None = None,
    threads: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
    verbatim: bool = False,
    other_inputs: Sequence[Path] = (),
) -> Path:
    """Write the steps of a .trj file in the layout "d4rl" or "minari". Gives the output.

    The archive needs columns of states, actions and rewards. A Minari dataset also needs each
    episode's last observation. The other arguments are those of `decode_file`.
    """
    if layout not in _DEFAULT_ENDINGS:
        raise InputError(f"{layout!r} is not a layout; they are {' and '.join(_DEFAULT_ENDINGS)}")
    if episodes is not None and (not isinstance(episodes, slice) or episodes.step not in (None, 1)):
        raise InputError(f"episodes must be a range such as slice(10, 20), not {episodes!r}")
    reader, path = Reader(path, source, threads), Path(path)
    reader.catalog.require_closed()
    default = path.with_name(path.name.partition(".")[0] + _DEFAULT_ENDINGS[layout])
    output = default if output is None else Path(output)
    output = output / default.name if output.is_dir() and not (output / "data").is_dir() else output
    transitions = TransitionSource(reader, episodes or slice(None))
    if not transitions.has_next_observations:
        lack = f"{path} has no next states, and no last observation for each episode"
        if layout == "minari":
            raise InputError(f"{lack}, which Minari needs; --as d4rl does not")
        logging.getLogger("trajcode").warning(f"{lack}, so next_observations is left out.")
    with atomic_output(output, force, [path, *other_inputs]) as scratch:
        runs = transitions.runs(progress)
        if layout == "minari":
            write_minari(scratch, runs, stored_environment(reader.members()))
        else:
            file_format = format_named(output) if output.suffix else "hdf5"
            write_steps(file_format, scratch, d4rl_steps(runs), thread_count(threads), verbatim)
    return output
