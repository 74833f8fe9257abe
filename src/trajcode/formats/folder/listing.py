"""The names in a folder: finding them, and making them again without leaving it."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from trajcode.errors import CorruptError, InputError, TrajcodeError, expect

FILE, FOLDER, LINK = 0, 1, 2

_PERMISSIONS = 0o777
_DIGITS = re.compile(r"([0-9]+)")


class Listed(NamedTuple):
    name: str  # Within the folder, with / between its parts.
    kind: int
    mode: int
    size: int


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key by which file 10 comes after file 2."""
    return [int(part) if k % 2 else part for k, part in enumerate(_DIGITS.split(name))], name


def list_folder(root: Path) -> list[Listed]:
    """All that is in the folder in natural order, each folder before its contents."""
    listed: list[Listed] = []
    waiting = _children(root, "")
    while waiting:
        listed.append(entry := waiting.pop())
        if entry.kind == FOLDER:
            waiting += _children(root / entry.name, entry.name + "/")
    return listed


def _children(folder: Path, prefix: str) -> list[Listed]:
    """The last comes first. Links are not followed."""
    kinds = {stat.S_IFREG: FILE, stat.S_IFDIR: FOLDER, stat.S_IFLNK: LINK}
    children = []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: natural_order(entry.name), reverse=True):
            status = entry.stat(follow_symlinks=False)
            if (kind := kinds.get(stat.S_IFMT(status.st_mode))) is None:
                raise InputError(
                    f"{entry.path} cannot be given back: it is a device, pipe or socket"
                )
            mode = status.st_mode & _PERMISSIONS
            children.append(Listed(prefix + entry.name, kind, mode, status.st_size))
    return children


def check_name(name: str, error: type[TrajcodeError] = CorruptError) -> None:
    """Refuse a name that could lead anywhere but down."""
    sound = all(part not in ("", ".", "..") and Path(part).name == part for part in name.split("/"))
    if not sound or "\0" in name:
        raise error(f"{name!r} is not a name within a folder")


class NewFolder:
    """A folder that is being made from names that nobody vouches for.

    Each name must be new and lie in a folder that was made here, so no link is ever followed.
    """

    def __init__(self, root: Path) -> None:
        root.mkdir()
        self.root, self._folders, self._modes = root, {""}, list[tuple[str, int]]()

    def place(self, name: str, mode: int | None = None) -> Path:
        """Where to write an entry, which will get this mode."""
        check_name(name)
        path = self.root / name
        new = name.rpartition("/")[0] in self._folders and not os.path.lexists(path)
        expect(new, f"{name!r} is not a new name within the folder")
        if mode is not None:
            self._modes.append((name, mode))
        return path

    def add_folder(self, name: str, mode: int | None = None) -> None:
        self.place(name, mode).mkdir()
        self._folders.add(name)

    def add_folders(self, name: str) -> None:
        """Make a folder and those above it, unless they were made already."""
        if name not in self._folders:
            self.add_folders(name.rpartition("/")[0])
            self.add_folder(name)

    def set_modes(self, root_mode: int) -> None:
        """Comes last, as a folder may be read-only. The owner can always read."""
        for name, mode in [*reversed(self._modes), ("", root_mode)]:
            path = self.root / name
            path.chmod(mode & _PERMISSIONS | (0o500 if path.is_dir() else 0o400))
