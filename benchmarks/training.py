"""Training from an archive, beside HDF5 files of the same steps, on one thread.

CORPUS names a folder with `cheetah_million.npz`, a million steps of HalfCheetah in float32, and
`pong_stacks.npz` and `pacman_stacks.npz`, which hold stacks of four Atari frames. Each log is used
as it is: nothing is repeated to make it longer. Every rate includes opening the file, which the
system has in its cache.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import h5py
import numpy as np
import zstandard
from sources import best_time

import trajcode as tc
from trajcode.columns import Steps, row_count

LOGS = {"HalfCheetah": "cheetah_million", "Pong": "pong_stacks", "Ms. Pac-Man": "pacman_stacks"}
HEADERS = (
    "Log", "Steps", "File", "Size, MB", "Random rows a second", "Steps a second in `batches`",
    "Steps a second in order", "Reading the rewards, ms",
)  # fmt: skip
BATCH = 256
# Random batches are drawn for so long, or until there are so many.
SECONDS, MOST_BATCHES = 1.5, 100


def rate(runs: Callable[[], Iterable[Steps]]) -> str:
    """The better of two runs, since memory that the process has never touched can be very slow."""
    timed = (best_time(lambda: sum(map(row_count, runs())), 1) for _ in range(2))
    return f"{float(f'{max(steps / seconds for seconds, steps in timed):.2g}'):,.0f}"


def milliseconds(job: Callable[[], object]) -> str:
    began = time.perf_counter()
    job()
    return f"{(time.perf_counter() - began) * 1000:.1f}"


def random_rows(steps: int) -> Iterator[np.ndarray]:
    """Batches of rising numbers without repeats, since h5py takes no others."""
    generator, end = np.random.default_rng(0), time.perf_counter() + SECONDS
    for _ in range(MOST_BATCHES):
        yield np.sort(generator.choice(steps, BATCH, replace=False))
        if time.perf_counter() > end:
            return


def hdf5_cells(path: Path, log: Steps, compression: str | None) -> list[str]:
    with h5py.File(path, "w") as file:
        for name, column in log.items():
            file.create_dataset(name, data=column, compression=compression)

    def read(batches: Iterable[np.ndarray | slice], names: Iterable[str] = log) -> Iterator[Steps]:
        with h5py.File(path) as file:
            datasets = {name: file[name] for name in names}
            for rows in batches:
                yield {name: dataset[rows] for name, dataset in datasets.items()}

    return [
        rate(lambda: read(random_rows(row_count(log)))),
        "",
        rate(lambda: read([slice(None)])),
        milliseconds(lambda: list(read([slice(None)], ["rewards"]))),
    ]


def archive_cells(path: Path, log: Steps, fast: bool) -> list[str]:
    path.write_bytes(tc.encode(log, fast=fast))

    def opened() -> tc.Reader:
        return tc.Reader(path, threads=1)

    # This also loads the kernels, which a process does once.
    rows = next(random_rows(row_count(log)))
    np.testing.assert_equal(opened().take(rows), {name: c[rows] for name, c in log.items()})
    return [
        rate(lambda: map(opened().take, random_rows(row_count(log)))),
        rate(lambda: opened().batches(BATCH)),
        rate(lambda: opened().blocks()),
        milliseconds(lambda: opened().read(columns=["rewards"])),
    ]


def zstd_frames_size(stacks: np.ndarray) -> int:
    """The newest frame of each step, compressed alone, as replay buffers store it."""
    compress = zstandard.ZstdCompressor(3).compress
    return sum(len(compress(stack[-1].tobytes())) for stack in stacks)


def rows() -> Iterator[tuple[str, ...]]:
    """The table under `HEADERS`."""
    for title, name in LOGS.items():
        log = dict(np.load(Path(os.environ["CORPUS"], f"{name}.npz")))
        head = title, f"{row_count(log):,}"
        with tempfile.TemporaryDirectory() as folder:
            for kind, measure, option in (
                ("HDF5", hdf5_cells, None),
                ("HDF5, gzip", hdf5_cells, "gzip"),
                ("trajcode", archive_cells, False),
                ("trajcode, fast", archive_cells, True),
            ):
                cells = measure(path := Path(folder, kind), log, option)
                yield *head, kind, f"{path.stat().st_size / 1e6:.3f}", *cells
        if log["observations"].ndim == 4:
            size = zstd_frames_size(log["observations"])
            yield *head, "zstd on each frame", f"{size / 1e6:.3f}", "", "", "", ""


if __name__ == "__main__":
    for row in (HEADERS, *rows()):
        print(" | ".join(row), flush=True)
