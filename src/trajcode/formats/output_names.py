"""Where an output goes, and what it is called if the user gives it no name."""

import os
from pathlib import Path

from trajcode.formats.registry import FOLDER_FORMATS, format_named, suffix_format

PathLike = str | os.PathLike[str]
#: What `output_format` calls another .trj file.
ARCHIVE = "trj"


def placed(output: PathLike | None, default: Path) -> Path:
    """In a folder that exists, the output has its default name."""
    if output is None:
        return default
    if Path(output).is_dir() or os.fspath(output).endswith(os.sep):
        return Path(output, default.name)
    return Path(output)


def encoded_name(path: Path) -> Path:
    named = path if path.name not in ("", "..") else path.resolve()
    return named.with_name(f"{named.name}.trj")


def decoded_name(path: Path, file_format: str, restorable: bool, episodes: slice | None) -> Path:
    """The archive's name without .trj, and with a suffix if that leaves it without a known one."""
    bare = path.with_suffix("") if path.suffix.lower() == ".trj" else path.with_suffix(".decoded")
    if file_format in FOLDER_FORMATS and restorable:
        return bare
    if not suffix_format(bare):
        suffix = "npz" if file_format in ("arrays", *FOLDER_FORMATS) else file_format
        bare = bare.with_name(f"{bare.name}.{suffix}")
    if episodes is None:
        return bare
    # A part never takes the name of the whole.
    double = bare.suffix.lower() in (".gz", ".zip")
    suffix = "".join(bare.suffixes[-2:]) if double else bare.suffix
    part = f"episodes-{episodes.start or 0}-{episodes.stop or 'end'}"
    return bare.with_name(f"{bare.name.removesuffix(suffix)}.{part}{suffix}")


def output_format(output: Path, archive: Path, own_format: str, restorable: bool) -> str:
    """The format that an output's suffix asks for. With none, it is the archive's own."""
    if output.suffix.lower() == ".trj":
        return ARCHIVE
    telling = bool(output.suffix)
    if own_format in FOLDER_FORMATS:  # A folder may have any name, such as `v1.2` or `run.csv`.
        telling = suffix_format(output) is not None and output.name != archive.stem
    return format_named(output) if telling or not restorable else own_format
