"""The files of a Zarr store, and those of its arrays that may be decoded and written again."""

import json
import math
import re
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from trajcode.errors import InputError, import_extra
from trajcode.formats.folder.listing import FILE, FOLDER, LINK, Listed, check_name, list_folder

zarr = import_extra("zarr", "zarr", "A Zarr store")

# These lose nothing and run nothing. Others round values, and one unpickles.
_EXACT_CODECS = {
    "adler32", "blosc", "bytes", "bz2", "crc32", "crc32c", "fletcher32", "gzip", "lz4", "lzma",
    "sharding_indexed", "shuffle", "transpose", "vlen-utf8", "zlib", "zstd",
}  # fmt: skip
_METADATA = {".zarray": 2, "zarr.json": 3}  # By the version that has it.
_CHUNK_KEY = re.compile(r"c|(c[./])?[0-9]+([./][0-9]+)*")
# The most that an array may declare beyond the chunks that it has.
_MOST_UNWRITTEN_BYTES = 1 << 32
_MOST_CHUNK_BYTES = 1 << 32


class Store(NamedTuple):
    zarr_store: Any
    entries: list[Listed]
    open: Callable[[str], IO[bytes]]


@contextmanager
def opened(path: Path) -> Iterator[Store]:
    if path.is_dir():
        entries = list_folder(path)
        if link := next((entry for entry in entries if entry.kind == LINK), None):
            raise InputError(f"{path / link.name} cannot be given back: it is a link")
        store = zarr.storage.LocalStore(path, read_only=True)
        yield Store(store, entries, lambda name: (path / name).open("rb"))
        return
    with zipfile.ZipFile(path) as archive:
        # Zarr writes a name again to change its file, so the last one counts.
        listed = {
            i.filename: Listed(i.filename.rstrip("/"), FOLDER if i.is_dir() else FILE, 0, 0)
            for i in archive.infolist()
        }
        for entry in listed.values():
            check_name(entry.name, InputError)
        store = zarr.storage.ZipStore(path, mode="r")
        try:
            yield Store(store, list(listed.values()), archive.open)
        finally:
            with suppress(AttributeError):  # Its `close` fails if nothing was read.
                store.close()


@contextmanager
def new_store(path: Path) -> Iterator[Path]:
    """Yield the path of a folder to make. It becomes a zip, if the store's name says so."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        yield (folder := Path(scratch, "store"))
        with zipfile.ZipFile(path, "w") as archive:
            for entry in list_folder(folder):
                if entry.kind == FILE or not any((folder / entry.name).iterdir()):
                    archive.write(folder / entry.name, entry.name)


def array_versions(store: Store) -> dict[str, int]:
    """The path of each array, and the version of Zarr that describes it."""
    versions = {}
    for entry in store.entries:
        folder, _, leaf = entry.name.rpartition("/")
        if leaf in _METADATA and entry.kind == FILE:
            with store.open(entry.name) as file:
                if "shape" in json.load(file):
                    versions[folder] = _METADATA[leaf]
    return versions


def owner_of(name: str, arrays: dict[str, Any]) -> str | None:
    """The array that this file or folder is a chunk of, or a folder of chunks."""
    parts = name.split("/")
    for depth in reversed(range(len(parts))):
        if (path := "/".join(parts[:depth])) in arrays:
            return path if _CHUNK_KEY.fullmatch("/".join(parts[depth:])) else None
    return None


def open_array(store: Any, path: str, version: int, **config: bool) -> Any:
    """The array, unless writing its values again could change them or run what it holds."""
    with (
        warnings.catch_warnings(action="ignore"),
        zarr.config.set({f"array.{name}": value for name, value in config.items()}),
    ):
        array = zarr.open_array(store, path=path, zarr_format=version, mode="r+" if config else "r")
        described = array.metadata.to_dict()
    codecs = [described.get("codecs"), described.get("compressor"), described.get("filters")]
    exact = _EXACT_CODECS | ({"delta"} if array.dtype.kind in "iu" else set())
    if other := sorted(set(_codec_names(codecs)) - exact):
        raise InputError(f"uses the codec {other[0]}")
    if array.dtype.kind not in "biufcmMSUT":
        raise InputError(f"holds {array.dtype}")
    if math.prod(stored_chunks(array)) * array.dtype.itemsize > _MOST_CHUNK_BYTES:
        raise InputError(f"has chunks of more than {_MOST_CHUNK_BYTES:,} bytes")
    return array


def _codec_names(codecs: Any) -> Iterator[str]:
    if isinstance(codecs, list | tuple):
        for codec in codecs:
            yield from _codec_names(codec)
    elif codecs is not None:
        codec = codecs if isinstance(codecs, dict) else codecs.get_config()
        yield str(codec.get("id") or codec["name"]).removeprefix("numcodecs.")
        inner = codec.get("configuration", {})
        yield from _codec_names([inner.get("codecs"), inner.get("index_codecs")])


def stored_chunks(array: Any) -> tuple[int, ...]:
    """The shape of what one file holds."""
    return tuple(array.shards or array.chunks)


def has_every_chunk(array: Any, files: int) -> bool:
    """Zarr may leave out the chunks that hold only the fill value."""
    chunks = stored_chunks(array)
    missing = (
        math.prod(-(-n // max(c, 1)) for n, c in zip(array.shape, chunks, strict=True)) - files
    )
    if missing * math.prod(chunks) * array.dtype.itemsize > _MOST_UNWRITTEN_BYTES:
        raise InputError("has gigabytes that were never written")
    return missing <= 0
