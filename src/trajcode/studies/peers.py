"""The compressors that trajcode is measured against."""

import bz2
import gzip
import importlib.util
import io
import itertools
import lzma
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zstandard

from trajcode.columns import Array
from trajcode.errors import import_extra
from trajcode.formats.npy import raw
from trajcode.studies import video
from trajcode.studies.arrangements import CONTINUOUS, DISCRETE, FRAMES

#: The layouts of plain bytes; "file" is the user's file as it is.
BYTE_LAYOUTS = ("narrow columns", "packed rows", "file")
_ALL_KINDS = (DISCRETE, CONTINUOUS, FRAMES)


class Peer(NamedTuple):
    """`unpack` is also shown the arrays, for their types and lengths, which are not counted."""

    name: str
    layouts: tuple[str, ...]
    pack: Callable[[list[Array]], list[bytes]]
    unpack: Callable[[list[bytes], list[Array]], list[Any]]
    installed: bool = True
    kinds: tuple[str, ...] = (DISCRETE, CONTINUOUS)  # The data that it is a fair rival on.


def _of_bytes(
    name: str,
    compress: Callable[[memoryview], bytes],
    decompress: Callable[[bytes], bytes],
    layouts: tuple[str, ...] = BYTE_LAYOUTS,
    kinds: tuple[str, ...] = (DISCRETE, CONTINUOUS),
) -> Peer:
    return Peer(
        name,
        layouts,
        lambda arrays: [compress(raw(array)) for array in arrays],
        lambda parts, _: [decompress(part) for part in parts],
        kinds=kinds,
    )


def _zstd(level: int, name: str, layouts: tuple[str, ...] = BYTE_LAYOUTS) -> Peer:
    compressor, decompressor = zstandard.ZstdCompressor(level), zstandard.ZstdDecompressor()
    return _of_bytes(name, compressor.compress, decompressor.decompress, layouts)


def _long_zstd() -> Peer:
    """A window of 128 MiB, in which it finds frames that came long before."""
    settings = zstandard.ZstdCompressionParameters.from_level(15, window_log=27, enable_ldm=True)
    compress = zstandard.ZstdCompressor(compression_params=settings).compress
    return _of_bytes("zstd -15 --long", compress, zstandard.decompress, kinds=(FRAMES,))


def _video(name: str, codec: str) -> Peer:
    return Peer(
        name,
        ("as they are",),
        lambda arrays: [video.pack(array, codec) for array in arrays],
        lambda parts, arrays: list(map(video.unpack, parts, arrays)),
        importlib.util.find_spec("av") is not None,
        (FRAMES,),
    )


def _ppmd(order: int) -> Peer:
    def library() -> Any:
        return import_extra("pyppmd", "bench", "PPMd")

    options = {"max_order": order, "mem_size": 192 << 20}
    return Peer(
        f"PPMd order {order}",
        BYTE_LAYOUTS,
        lambda arrays: [library().compress(bytes(raw(array)), **options) for array in arrays],
        lambda parts, _: [library().decompress(part, **options) for part in parts],
        importlib.util.find_spec("pyppmd") is not None,
        (DISCRETE,),
    )


def _is_number(array: Array) -> bool:
    return array.dtype.kind in "iuf" and array.itemsize <= 8


def _pcodec_pack(arrays: list[Array]) -> list[bytes]:
    from pcodec import ChunkConfig, standalone

    flat = [a.reshape(-1) if _is_number(a) else np.asarray(raw(a)) for a in arrays]
    return [standalone.simple_compress(a, ChunkConfig(enable_8_bit=True)) for a in flat]


def _pcodec_unpack(parts: list[bytes], _: list[Array]) -> list[Any]:
    from pcodec import standalone

    return [standalone.simple_decompress(part) for part in parts]


def _parquet_pack(arrays: list[Array]) -> list[bytes]:
    import pyarrow as pa
    from pyarrow import parquet

    def column(array: Array) -> Any:
        if array.ndim == 1 and (_is_number(array) or array.dtype == bool):
            return pa.array(array)
        cell, data = pa.binary(array.nbytes // len(array)), pa.py_buffer(raw(array))
        return pa.Array.from_buffers(cell, len(array), [None, data])

    def file(columns: Iterable[Array]) -> bytes:
        out = io.BytesIO()
        table = pa.table({str(number): column(array) for number, array in enumerate(columns)})
        parquet.write_table(table, out, compression="zstd", store_schema=False)
        return out.getvalue()

    # A dictionary of text is not as long as the steps, so it takes a file of its own.
    return [file(columns) for _, columns in itertools.groupby(arrays, len)]


def _parquet_unpack(parts: list[bytes], _: list[Array]) -> list[Any]:
    import pyarrow as pa
    from pyarrow import parquet

    return [
        c.combine_chunks().buffers()[1] if pa.types.is_fixed_size_binary(c.type) else c.to_numpy()
        for part in parts
        for c in parquet.ParquetFile(pa.BufferReader(part)).read(use_threads=False).columns
    ]


def _zpaq(folder: str, *words: str) -> None:
    subprocess.run(["zpaq", *words, "-threads", "1"], cwd=folder, check=True, capture_output=True)


def _zpaq_pack(arrays: list[Array]) -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "d").write_bytes(b"".join(map(raw, arrays)))
        _zpaq(folder, "add", "a.zpaq", "d", "-method", "5")
        return [Path(folder, "a.zpaq").read_bytes()]


def _zpaq_unpack(parts: list[bytes], arrays: list[Array]) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.zpaq").write_bytes(parts[0])
        _zpaq(folder, "extract", "a.zpaq")
        data = np.fromfile(Path(folder, "d"), np.uint8)
    return list(np.split(data, np.cumsum([array.nbytes for array in arrays[:-1]], dtype=int)))


#: The yardstick of speed: zstd -3 on the very columns that trajcode is given.
YARDSTICK = _zstd(3, "zstd -3, same columns", ("as they are",))._replace(kinds=_ALL_KINDS)
PPMD = _ppmd(6)
PEERS = (
    YARDSTICK,
    _zstd(3, "zstd -3")._replace(kinds=_ALL_KINDS),
    _long_zstd(),
    _zstd(19, "zstd -19"),
    _of_bytes("gzip -6", lambda data: gzip.compress(data, 6), gzip.decompress),
    _of_bytes("bzip2 -9", bz2.compress, bz2.decompress),
    _of_bytes("xz -6", lzma.compress, lzma.decompress, kinds=_ALL_KINDS),
    _of_bytes(
        "xz -9e", lambda data: lzma.compress(data, preset=9 | lzma.PRESET_EXTREME), lzma.decompress
    ),
    Peer("Parquet, zstd", ("features",), _parquet_pack, _parquet_unpack),
    Peer("pcodec", ("features", "narrow columns"), _pcodec_pack, _pcodec_unpack),
    _ppmd(4),
    PPMD,
    _ppmd(12),
    Peer("zpaq -5", BYTE_LAYOUTS, _zpaq_pack, _zpaq_unpack, shutil.which("zpaq") is not None),
    _video("FFV1", "ffv1"),
    _video("x264, lossless", "libx264"),
)
