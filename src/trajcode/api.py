"""Users' tables and files in, archives out, and back."""

import io
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from trajcode.archive.encoder import Encoder
from trajcode.archive.extraction import Conversion, convert, restore
from trajcode.archive.folders import encode_folder
from trajcode.archive.reader import Reader
from trajcode.archive.selection import ColumnNames, Selection
from trajcode.atomic import atomic_output
from trajcode.codecs.seam import Settings
from trajcode.columns import Steps
from trajcode.container.catalog import Archive
from trajcode.container.sink import Sink
from trajcode.errors import InputError
from trajcode.formats.contents import Member, Piece, Progress
from trajcode.formats.output_names import (
    PathLike,
    decoded_name,
    encoded_name,
    output_format,
    placed,
)
from trajcode.formats.registry import (
    format_of,
    load_format,
    read_steps,
    table_columns,
    table_steps,
)
from trajcode.mdp.estimation import estimate
from trajcode.mdp.labels import role_columns
from trajcode.mdp.source import Model, Source
from trajcode.parallel import thread_count
from trajcode.roles import NamedRoles

_LOG = logging.getLogger("trajcode")


def encode(
    steps: Any,
    source: Model | None = None,
    coder: str | None = None,
    embed: bool = True,
    threads: int | None = None,
    roles: NamedRoles | None = None,
    fast: bool = False,
) -> bytes:
    """The bytes of a .trj file for a mapping of columns, or a pandas, Polars or Arrow table.

    `source` is a Source, an MDP (the policy is learned) or None (everything is). With
    `embed=False` the file holds only the model's fingerprint. `roles` maps a role to its column,
    where the name does not tell. `fast=True` writes a larger file that is quick to read at random.
    """
    parts: list[bytes] = []
    settings = Settings(source, coder, embed, thread_count(threads), fast)
    _write(parts.append, "arrays", [Piece(table_columns(steps))], settings, roles)
    return b"".join(parts)


def decode(
    data: Archive,
    source: Model | None = None,
    threads: int | None = None,
    columns: ColumnNames = None,
) -> Steps:
    """The steps that were encoded, with the same names, order, dtypes, shapes and bits.

    `data` is an archive's bytes, its path, or a file that is open for reading bytes. `source` is
    the model of a detached file. `columns` names the columns to give, if not all.
    """
    reader = Reader(data, source, threads)
    reader.catalog.require_closed()
    return reader.read(columns=columns)


def fit(steps: Any, roles: NamedRoles | None = None) -> Source:
    """The source under which a log is likeliest, with the log's own labels."""
    return estimate(role_columns(table_steps(steps), roles, one_state=True))


def load_steps(path: PathLike, source: Model | None = None, columns: ColumnNames = None) -> Steps:
    """The steps of a log in any known format, of a folder, or of a .trj file."""
    path = Path(path)
    if path.suffix.lower() == ".trj":
        return decode(path, source, columns=columns)
    steps = read_steps(path, thread_count(None), _LOG.warning)
    return Selection(columns).pick(steps, steps)


def encode_file(
    path: PathLike,
    output: PathLike | None = None,
    source: Model | None = None,
    coder: str | None = None,
    embed: bool = True,
    threads: int | None = None,
    roles: NamedRoles | None = None,
    force: bool = False,
    progress: Progress | None = None,
    fast: bool = False,
    other_inputs: Sequence[Path] = (),
    format: str | None = None,
) -> Path:
    """Encode a log file or a folder, by default to its name plus .trj. Gives the output's path.

    `format`, such as "csv", stands in for the file's suffix. `force` replaces an output that
    exists, and `progress` is called with the fraction that is done. The output never replaces one
    of the `other_inputs`, such as a model's file, and is as private. The rest is as in `encode`.
    """
    path = Path(path)
    file_format, output = format_of(path, format), placed(output, encoded_name(path))
    settings = Settings(source, coder, embed, thread_count(threads), fast)
    with atomic_output(output, force, [path, *other_inputs]) as scratch, scratch.open("wb") as file:
        module = load_format(file_format)
        if file_format == "folder":
            encode_folder(path, sink := Sink(file.write), settings, roles, progress)
            sink.close()
        else:
            contents = module.read(path, settings.threads)
            _write(file.write, file_format, contents, settings, roles, progress)
        # Describing the columns of a short file can cost more than its text. Options need them.
        if hasattr(module, "read_as_text") and not (source or coder or roles or fast):
            _keep_smaller(file, file_format, module.read_as_text(path), settings)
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
    reader = Reader(path, source, threads)
    reader.catalog.require_closed()
    if reader.catalog.storage.path is None:
        raise InputError("decode_file takes a path; decode takes bytes")
    if episodes is not None and (not isinstance(episodes, slice) or episodes.step not in (None, 1)):
        raise InputError(f"episodes must be a range such as slice(10, 20), not {episodes!r}")
    restorable = episodes is None and not reader.catalog.index.partial and reader.format != "arrays"
    path = Path(path)
    output = placed(output, decoded_name(path, reader.format, restorable, episodes))
    file_format = output_format(output, path, reader.format, restorable)
    wanted = Conversion(file_format, range(reader.n_steps), slice(None), verbatim)
    if episodes is not None:
        rows = reader.episode_rows(episodes.start or 0, episodes.stop)
        if not len(rows):
            raise InputError(f"no episodes are in that range; {path} has {reader.n_episodes:,}")
        wanted = wanted._replace(rows=rows, episodes=episodes)
    inputs, own_modes = [path, *other_inputs], file_format == "folder"
    with atomic_output(output, force, inputs, own_modes) as scratch:
        if restorable and file_format == reader.format:
            restore(scratch, reader, progress)
            return output
        left = convert(scratch, reader, wanted, progress)
    if reader.catalog.index.partial:
        _LOG.warning(f"{path} has been damaged, and may lack steps that it once had.")
    if left:
        _LOG.warning(f"{output} has the steps alone. These stay in the archive: {left}.")
    return output


def _write(
    write: Callable[[bytes], object],
    file_format: str,
    contents: Iterable[Piece | Member],
    settings: Settings,
    roles: NamedRoles | None = None,
    progress: Progress | None = None,
) -> None:
    sink = Sink(write)
    Encoder(sink, file_format, settings, roles).add(contents, progress)
    sink.close()


def _keep_smaller(
    file: BinaryIO, file_format: str, piece: Piece | None, settings: Settings
) -> None:
    """Replace the archive that was just written by one of this piece, if that is smaller."""
    if piece is not None:
        _write((other := io.BytesIO()).write, file_format, [piece], settings)
        if other.tell() < file.tell():
            file.seek(0)
            file.truncate(file.write(other.getvalue()))
