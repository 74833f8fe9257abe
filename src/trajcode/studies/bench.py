"""Sizes and speeds of trajcode and of its peers on one log, with every round trip checked."""

import functools
import importlib.util
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from trajcode.api import decode, decode_file, encode, encode_file, load_steps
from trajcode.archive.summary import info
from trajcode.columns import Array, Steps, row_count, same_steps, take_rows
from trajcode.errors import InputError, TrajcodeError
from trajcode.formats.npy import raw
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Model, Source
from trajcode.studies import arrangements
from trajcode.studies.peers import Peer

Outcome = TypeVar("Outcome")

_LAYOUTS: dict[str, Callable[[Steps], list[Array]]] = {
    "as they are": arrangements.as_they_are,
    "features": arrangements.features,
    "narrow columns": arrangements.narrow_columns,
    "packed rows": arrangements.packed_rows,
}
# A peer's layout is the one that comes out smallest on about this many bytes of columns.
_TRIAL_BYTES = 1 << 21


class RoundTripError(TrajcodeError):
    """A compressor gave back something other than it was given."""


@dataclass(frozen=True)
class Result:
    name: str
    layout: str
    steps: int
    bytes: int  # All that is needed to decode, any model included.
    encode_seconds: float
    decode_seconds: float
    model_bytes: int | None = None  # The part of it that a known or fitted model takes.

    @property
    def bits_per_step(self) -> float:
        return 8 * self.bytes / self.steps

    @property
    def encode_rate(self) -> float:
        """Millions of steps a second."""
        return self.steps / self.encode_seconds / 1e6

    @property
    def decode_rate(self) -> float:
        return self.steps / self.decode_seconds / 1e6


def best_time(job: Callable[[], Outcome], runs: int | None = None) -> tuple[float, Outcome]:
    """The shortest of several runs, in seconds, and the result.

    By default there are up to nine, and no more once they have taken half a second.
    """
    times: list[float] = []
    while True:
        start = time.perf_counter()
        outcome = job()
        times.append(time.perf_counter() - start)
        if len(times) == (runs or 9) or (runs is None and sum(times) > 0.5):
            return min(times), outcome
        del outcome  # Keeping it would give the next run fresh memory to fault in.


def measure_trajcode(
    steps: Steps, model: Model | None = None, coder: str | None = None, threads: int = 1
) -> Result:
    """With a model the file is timed detached, and the model's bytes are then added."""
    write = functools.partial(encode, steps, model, coder, embed=False, threads=threads)
    decode(write(), model, threads)  # This builds tables and loads kernels, off the clock.
    encode_seconds, data = best_time(write)
    decode_seconds, decoded = best_time(lambda: decode(data, model, threads))
    route = "policy learned" if isinstance(model, MDP) else coder or "ans"
    name = f"trajcode, {route if model else 'no model'}"
    _require(name, same_steps(decoded, steps))
    whole = info(data if model is None else encode(steps, model, coder or "ans"))
    model_bytes = whole.file_bytes - len(data) if model else whole.model_bytes or None
    times = encode_seconds, decode_seconds
    return Result(name, "as they are", row_count(steps), whole.file_bytes, *times, model_bytes)


def measure_file(path: Path, steps: Steps) -> Result:
    """The user's file through `encode_file` and `decode_file`, on one thread."""
    with tempfile.TemporaryDirectory() as folder:
        archive, copy = Path(folder, "archive.trj"), Path(folder, "copy" + path.suffix)
        write = functools.partial(encode_file, path, archive, threads=1, force=True)
        read = functools.partial(decode_file, archive, copy, threads=1, force=True)
        write()
        read()
        times = best_time(write)[0], best_time(read)[0]
        _require("trajcode", same_steps(load_steps(copy), steps))
        return Result(
            "trajcode, whole file", "file", row_count(steps), archive.stat().st_size, *times
        )


def measure_peer(peer: Peer, steps: Steps, file: Path | None = None) -> Result:
    """Laying the log out is not timed, and its names, types and shapes are not counted."""
    count = row_count(steps)

    def laid_out(layout: str, rows: int) -> list[Array]:
        if layout == "file" and file:
            return [np.fromfile(file, np.uint8, math.ceil(file.stat().st_size * rows / count))]
        return [array for array in _LAYOUTS[layout](take_rows(steps, slice(rows))) if array.size]

    layout, *others = (layout for layout in peer.layouts if layout != "file" or file)
    if others:
        size = max(sum(column.nbytes for column in steps.values()), _TRIAL_BYTES)
        trial = math.ceil(count * _TRIAL_BYTES / size)
        layout = min(
            layout, *others, key=lambda way: sum(map(len, peer.pack(laid_out(way, trial))))
        )
    arrays = laid_out(layout, count)
    encode_seconds, parts = best_time(lambda: peer.pack(arrays))
    decode_seconds, unpacked = best_time(lambda: peer.unpack(parts, arrays))
    pairs = zip(unpacked, arrays, strict=True)
    _require(peer.name, all(np.array_equal(np.frombuffer(a, np.uint8), raw(b)) for a, b in pairs))
    return Result(peer.name, layout, count, sum(map(len, parts)), encode_seconds, decode_seconds)


def contests(
    steps: Steps, model: Model | None, file: Path | None, peers: Sequence[Peer]
) -> Iterator[Callable[[], Result]]:
    """The measurements to take. `file`, if given, holds exactly these steps."""
    if not any(column.size for column in steps.values()):
        raise InputError("there are no steps to measure")
    if model is not None:
        if not info(encode(take_rows(steps, slice(1)), model, embed=False)).models:
            raise InputError("the model does not fit the log's columns")
        yield functools.partial(measure_trajcode, steps, model)
    if isinstance(model, Source):
        yield functools.partial(measure_trajcode, steps, model, "huffman")
        if importlib.util.find_spec("constriction"):
            yield functools.partial(measure_trajcode, steps, model, "arithmetic")
        yield functools.partial(measure_trajcode, steps, model.mdp)
    yield functools.partial(measure_trajcode, steps)
    if file:
        yield functools.partial(measure_file, file, steps)
    for peer in peers:
        yield functools.partial(measure_peer, peer, steps, file)


def _require(name: str, came_back: bool) -> None:
    if not came_back:
        raise RoundTripError(f"{name} did not give back what it was given")
