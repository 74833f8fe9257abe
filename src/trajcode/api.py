"""Users' tables and files in, archives out, and back."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trajcode.archive.encoder import Encoder
from trajcode.archive.reader import Reader
from trajcode.atomic import atomic_output
from trajcode.codecs.seam import Settings
from trajcode.columns import Steps
from trajcode.container.catalog import Archive
from trajcode.container.sink import Sink
from trajcode.errors import InputError
from trajcode.formats.contents import Piece, Progress, with_progress
from trajcode.formats.registry import (
    SUFFIXES,
    format_named,
    format_of,
    load_format,
    read_steps,
    table_columns,
    table_steps,
    write_steps,
)
from trajcode.mdp.estimation import estimate
from trajcode.mdp.labels import role_columns
from trajcode.mdp.source import Model, Source
from trajcode.parallel import thread_count

PathLike = str | os.PathLike[str]

_LOG = logging.getLogger("trajcode")
_MOST_LISTED = 12


def encode(
    steps: Any,
    source: Model | None = None,
    coder: str | None = None,
    embed: bool = True,
    threads: int | None = None,
    roles: Mapping[str, str] | None = None,
    fast: bool = False,
) -> bytes:
    """The bytes of a .trj file for a mapping of columns, or a pandas, Polars or Arrow table.

    `source` is a Source, an MDP (the policy is learned) or None (everything is). With
    `embed=False` the file holds only the model's fingerprint. `roles` maps a role to its column,
    where the name does not tell. `fast=True` writes a larger file that is quick to read at random.
    """
    parts: list[bytes] = []
    sink = Sink(parts.append)
    settings = Settings(source, coder, embed, thread_count(threads), fast)
    Encoder(sink, "arrays", settings, roles).add([Piece(table_columns(steps))])
    sink.close()
    return b"".join(parts)


def decode(data: Archive, source: Model | None = None, threads: int | None = None) -> Steps:
    """The steps that were encoded, with the same names, order, dtypes, shapes and bits."""
    reader = Reader(data, source, threads)
    reader.catalog.require_closed()
    return reader.read()


def fit(steps: Any, roles: Mapping[str, str] | None = None) -> Source:
    """The source under which a log is likeliest, with the log's own labels."""
    return estimate(role_columns(table_steps(steps), roles, one_state=True))


def load_steps(path: PathLike, source: Model | None = None) -> Steps:
    """The steps of a log in any known format, or of a .trj file."""
    path = Path(path)
    if path.suffix.lower() == ".trj":
        return decode(path, source)
    return read_steps(path, thread_count(None), _LOG.warning)


def encode_file(
    path: PathLike,
    output: PathLike | None = None,
    source: Model | None = None,
    coder: str | None = None,
    embed: bool = True,
    threads: int | None = None,
    roles: Mapping[str, str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
    fast: bool = False,
    other_inputs: Sequence[Path] = (),
) -> Path:
    """Encode a log file or a Minari folder, by default to its name plus .trj. Gives the output.

    The output never replaces one of the `other_inputs`, such as a model's file, and is as private.
    """
    path = Path(path)
    file_format = format_of(path)
    named = path if path.name not in ("", "..") else path.resolve()
    output = _placed(output, named.with_name(f"{named.name}.trj"))
    settings = Settings(source, coder, embed, thread_count(threads), fast)
    with atomic_output(output, force, [path, *other_inputs]) as scratch, scratch.open("wb") as file:
        sink = Sink(file.write)
        contents = load_format(file_format).read(path, settings.threads)
        Encoder(sink, file_format, settings, roles).add(contents, progress)
        sink.close()
    return output


def decode_file(
    path: PathLike,
    output: PathLike | None = None,
    source: Model | None = None,
    episodes: slice | None = None,
    threads: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
    verbatim: bool = False,
    other_inputs: Sequence[Path] = (),
) -> Path:
    """Give back the file that was encoded, or convert it to the format of the output's suffix.

    With `episodes`, only their steps are written. In a conversion to CSV or TSV, text that a
    spreadsheet would run as a formula gets an apostrophe, unless `verbatim`. Gives the output.
    """
    reader, threads = Reader(path, source, threads), thread_count(threads)
    reader.catalog.require_closed()
    if reader.catalog.storage.path is None:
        raise InputError("decode_file takes a path; decode takes bytes")
    if episodes is not None and (not isinstance(episodes, slice) or episodes.step not in (None, 1)):
        raise InputError(f"episodes must be a range such as slice(10, 20), not {episodes!r}")
    restorable = episodes is None and not reader.catalog.index.partial and reader.format != "arrays"
    path = Path(path)
    output = _placed(output, _decoded_name(path, reader.format, restorable, episodes))
    # A name with no suffix means the original format, as does any name for a folder.
    telling = output.suffix.lower() in SUFFIXES if reader.format == "minari" else output.suffix
    file_format = format_named(output) if telling or not restorable else reader.format
    start, stop = 0, reader.n_steps
    if episodes is not None:
        start, stop = reader.episode_steps(episodes.start or 0, episodes.stop)
        if start == stop:
            raise InputError(f"no episodes are in that range; {path} has {reader.n_episodes:,}")
    module, unconverted = load_format(file_format), file_format == reader.format
    with atomic_output(output, force, [path, *other_inputs]) as scratch:
        if restorable and unconverted:
            pieces = with_progress(reader.pieces(), stop, progress)
            module.restore(scratch, pieces, reader.members(layout=True), threads)
        elif unconverted and hasattr(module, "excerpt") and not reader.catalog.index.partial:
            module.excerpt(scratch, reader.piece_rows(start, stop), reader.members(layout=True))
        else:
            chunks = with_progress(reader.blocks(start, stop), stop - start, progress)
            write_steps(file_format, scratch, chunks, threads, verbatim)
            if reader.catalog.index.partial:
                _LOG.warning(f"{path} has been damaged, and may lack steps that it once had.")
            if left := _listed(reader.members()):
                _LOG.warning(f"{output} has the steps alone. These stay in the archive: {left}.")
    return output


def _listed(members: Iterable[str]) -> str:
    """Some names and a count of the rest. Attributes come last, as they matter least."""
    names = sorted(
        dict.fromkeys(name.partition("\0")[0] for name in members), key=lambda n: n[:1] == "@"
    )
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _placed(output: PathLike | None, default: Path) -> Path:
    """Where output goes. In a folder that exists, it has its default name."""
    if output is None:
        return default
    if Path(output).is_dir() or os.fspath(output).endswith(os.sep):
        return Path(output, default.name)
    return Path(output)


def _decoded_name(path: Path, file_format: str, restorable: bool, episodes: slice | None) -> Path:
    """The archive's name without .trj, and with a suffix if that leaves it without a known one."""
    bare = path.with_suffix("") if path.suffix.lower() == ".trj" else path.with_suffix(".decoded")
    if bare.suffix.lower() not in SUFFIXES and not (file_format == "minari" and restorable):
        suffix = "npz" if file_format in ("arrays", "minari") else file_format
        bare = bare.with_name(f"{bare.name}.{suffix}")
    if episodes is None:
        return bare
    # A part never takes the name of the whole.
    return bare.with_stem(f"{bare.stem}.episodes-{episodes.start or 0}-{episodes.stop or 'end'}")
