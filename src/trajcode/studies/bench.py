"""Sizes and speeds of trajcode and of its peers on one log, with every round trip checked."""

import functools
import importlib.util
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from trajcode.api import decode, decode_file, encode, encode_file, load_steps
from trajcode.archive.summary import info
from trajcode.codecs.seam import CODERS
from trajcode.columns import Array, Steps, row_count, same_steps, take_rows
from trajcode.errors import InputError, TrajcodeError
from trajcode.formats.npy import raw
from trajcode.mdp.source import Model, Source
from trajcode.studies import arrangements
from trajcode.studies.peers import PEERS, YARDSTICK, Peer

Outcome = TypeVar("Outcome")

_LAYOUTS: dict[str, Callable[[Steps], list[Array]]] = {
    "as they are": arrangements.as_they_are,
    "features": arrangements.features,
    "narrow columns": arrangements.narrow_columns,
    "packed rows": arrangements.packed_rows,
}
# A peer's layout is the one that comes out smallest on about this many bytes of columns.
_TRIAL_BYTES = 1 << 21
#: The name of the call that users make, with no options.
DEFAULT = "trajcode"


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

    By default there are up to nine. They stop after half a second if there have been three, and
    after two seconds in any case.
    """
    times: list[float] = []
    while True:
        start = time.perf_counter()
        outcome = job()
        times.append(time.perf_counter() - start)
        if len(times) == (runs or 9) or (not runs and sum(times) > (0.5 if len(times) > 2 else 2)):
            return min(times), outcome
        del outcome  # Keeping it would give the next run fresh memory to fault in.


def measure_trajcode(
    steps: Steps, model: Model | None = None, name: str = DEFAULT, threads: int = 1, **options: Any
) -> Result:
    """The very call `encode(steps, model, **options)`, and `decode` of what it gives."""
    write = functools.partial(encode, steps, model, threads=threads, **options)
    decode(write(), model, threads)  # This builds tables and loads kernels, off the clock.
    encode_seconds, data = best_time(write)
    decode_seconds, decoded = best_time(lambda: decode(data, model, threads))
    _require(name, same_steps(decoded, steps))
    times, model_bytes = (encode_seconds, decode_seconds), info(data).model_bytes or None
    return Result(name, "as they are", row_count(steps), len(data), *times, model_bytes)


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
    count, kind = row_count(steps), arrangements.kind_of(steps)
    bare = kind != arrangements.DISCRETE and peer is not YARDSTICK
    steps = arrangements.without_copies(steps) if bare else steps
    ways = ("as they are",) if kind == arrangements.FRAMES else peer.layouts

    def laid_out(layout: str, rows: int) -> list[Array]:
        if layout == "file" and file:
            return [np.fromfile(file, np.uint8, math.ceil(file.stat().st_size * rows / count))]
        return [array for array in _LAYOUTS[layout](take_rows(steps, slice(rows))) if array.size]

    layout, *others = (layout for layout in ways if layout != "file" or file)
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
    layout += ", no copies" * (bare and layout != "file")
    return Result(peer.name, layout, count, sum(map(len, parts)), encode_seconds, decode_seconds)


def contests(
    steps: Steps, model: Model | None, file: Path | None, peers: Sequence[Peer]
) -> Iterator[Callable[[], Result]]:
    """The measurements to take. `file`, if given, holds exactly these steps."""
    if not any(column.size for column in steps.values()):
        raise InputError("there are no steps to measure")
    if (
        model is not None
        and not info(encode(take_rows(steps, slice(1)), model, embed=False)).models
    ):
        raise InputError("the model does not fit the log's columns")
    ours = functools.partial(functools.partial, measure_trajcode, steps)
    yield ours(model)
    yield ours(model, "trajcode, fast", fast=True)
    if model is not None:
        yield ours(model, "trajcode, detached", embed=False)
        yield ours(None, "trajcode, no model")
    if isinstance(model, Source):
        yield ours(model.mdp, "trajcode, policy learned", coder="ans")
        for coder in CODERS:
            if coder != "arithmetic" or importlib.util.find_spec("constriction"):
                yield ours(model, f"trajcode, {coder}", coder=coder)
    if file:
        yield functools.partial(measure_file, file, steps)
    for peer in peers:
        yield functools.partial(measure_peer, peer, steps, file)


def peers_for(steps: Steps) -> list[Peer]:
    """The fair rivals on this kind of data."""
    kind = arrangements.kind_of(steps)
    return [peer for peer in PEERS if kind in peer.kinds]


def _require(name: str, came_back: bool) -> None:
    if not came_back:
        raise RoundTripError(f"{name} did not give back what it was given")
