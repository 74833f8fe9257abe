"""Where an output goes, and what it is called if the user gives it no name."""

import os
from pathlib import Path

from trajcode.formats.registry import FOLDER_FORMATS, suffix_format

PathLike = str | os.PathLike[str]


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
