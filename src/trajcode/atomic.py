"""Output that appears under its final name whole, or not at all."""

import contextlib
import errno
import itertools
import os
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trajcode.errors import InputError

_DISK_FAULTS = (
    errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EACCES, errno.EPERM, errno.EROFS,
    errno.EMFILE, errno.ENFILE, errno.ESTALE,
)  # fmt: skip
_OWNER, _GROUP, _OTHERS = 0o700, 0o070, 0o007
_SYNCS_AT_ONCE = 16


def refuse_output(path: Path, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Raise if the output may not be written. Inputs are kept, even with `force`."""
    for source in inputs:
        if path.exists() and path.samefile(source):
            raise InputError(f"{path} is an input, and inputs are kept")
        if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{path} is inside the input folder")
    if path.is_dir():
        raise InputError(f"{path} is a folder, and a folder is never replaced")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists; -f (force=True) replaces it")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} to write {path.name} in")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write in the folder {path.parent}: name another output (-o)")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a device or a pipe; -o - writes to standard output")


@contextlib.contextmanager
def atomic_output(
    path: Path, force: bool = False, inputs: Sequence[Path] = (), own_modes: bool = False
) -> Iterator[Path]:
    """Yield a scratch path of the same name, for a file or folder, then move it into place.

    Others get no more access to the output than they have to every one of its `inputs`. With
    `own_modes`, the entries of a folder keep the permissions of those who cannot enter it.
    """
    refuse_output(path, force, inputs)
    with tempfile.TemporaryDirectory(prefix=".trajcode-partial-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        try:
            yield scratch
        except Exception as error:
            if (number := _disk_fault(error, Path(folder))) is None:
                raise
            raise OSError(number, os.strerror(number), str(path)) from error
        _settle(scratch, _shared_access(inputs, scratch.stat().st_gid), own_modes)
        refuse_output(path, force)
        _move(scratch, path)
    sync_folder(path.parent)


def _settle(root: Path, allowed: int, own_modes: bool) -> None:
    """Put a file or a folder on the disk, with no permissions but those allowed."""
    entrants = root.stat().st_mode & allowed
    shut_out = sum(bits for bits in (_GROUP, _OTHERS) if own_modes and not entrants & bits & 0o111)

    def settle(found: tuple[Path, os.stat_result]) -> None:
        entry, status = found
        if stat.S_ISREG(status.st_mode):
            with entry.open("rb+" if status.st_mode & stat.S_IWUSR else "rb") as stream:
                os.fsync(stream.fileno())
        else:
            sync_folder(entry)
        kept = allowed if entry == root else allowed | shut_out
        if stat.S_IMODE(status.st_mode) & ~kept & 0o777:
            with contextlib.suppress(OSError):  # Some mounts set every mode themselves.
                entry.chmod(status.st_mode & kept)

    if not root.is_dir():
        settle((root, root.stat()))
        return
    # A disk serves many waiting requests with one flush.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        tree = _tree(root)
        while some := list(itertools.islice(tree, 64 * _SYNCS_AT_ONCE)):
            list(pool.map(settle, some))


def _move(scratch: Path, path: Path) -> None:
    mode = scratch.stat().st_mode
    locked = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR  # Such a folder cannot be moved.
    if locked:
        scratch.chmod(mode | stat.S_IWUSR)
    scratch.replace(path)
    if locked:
        path.chmod(mode)


def sync_folder(folder: Path) -> None:
    """Make the folder's new names survive a power cut, on the systems that can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _tree(root: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """A file, or a folder and the files and folders in it. Links inside it are passed over."""
    yield root, root.stat()
    for entry in root.rglob("*"):
        if not stat.S_ISLNK((status := entry.lstat()).st_mode):
            yield entry, status


def _shared_access(inputs: Sequence[Path], group: int) -> int:
    """The permission bits that no input withholds, for an output that belongs to this group."""
    allowed = 0o777
    for source in inputs:
        for _, status in _tree(source):
            mode = status.st_mode
            if stat.S_ISDIR(mode):
                mode = mode & 0o222 | (mode & 0o111) << 2  # Whoever may enter may read its files.
            if status.st_gid != group:
                mode &= ~_GROUP | mode << 3
            allowed &= mode & 0o666 | (mode & 0o444) >> 2 | _OWNER
    return allowed


def _disk_fault(error: BaseException | None, scratch: Path) -> int | None:
    """The number of the system error under a failed write. Libraries wrap it in their own."""
    while error is not None:
        number, name = getattr(error, "errno", None), getattr(error, "filename", None)
        if number is None and (quoted := re.search(r"\berrno = (\d+)", str(error))):
            number = int(quoted[1])
        if isinstance(error, InputError) and error.__cause__ is not None:
            return None  # It was reading that failed.
        if number in _DISK_FAULTS and (name is None or scratch.name in str(name)):
            return number
        error = error.__cause__ or error.__context__
    return None
