"""Every command with its default options: its first run, and its time and memory at two sizes.

CORPUS names a folder that `corpus.py` has filled.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sources import command, show

from trajcode.formats.registry import write_steps

DISCRETE_STEPS = (1_000_000, 10_000_000)


def run(line: str, folder: Path, **environment: str) -> tuple[float, float]:
    return command(*line.split(), folder=str(folder), **environment)


def write_inputs(folder: Path) -> None:
    """Each kind of input at a usual size, 0, and at ten times that, 1."""
    corpus = Path(os.environ["CORPUS"])
    run("model Taxi-v4 --policy epsilon-greedy:0.1 -o taxi.npz", folder)
    run("simulate taxi.npz --steps 1000 -o small.csv", folder)
    floats, frames = (
        dict(np.load(corpus / f"{n}.npz")) for n in ("cheetah_million", "pong_stacks")
    )
    for size, share in enumerate((10, 1)):
        for suffix in ("npz", "csv"):
            run(f"simulate taxi.npz --steps {DISCRETE_STEPS[size]} -o taxi{size}.{suffix}", folder)
        some = {name: column[: len(column) // share] for name, column in floats.items()}
        np.savez(folder / f"floats{size}.npz", **some)
        np.savez(
            folder / f"frames{size}.npz", **{n: c[: len(c) // share] for n, c in frames.items()}
        )
        wide = np.tile(some["observations"][: 14_000 // share], 22).astype(float)
        wide *= np.random.default_rng(0).normal(size=wide.shape)
        write_steps(
            "csv", folder / f"wide{size}.csv", [{f"x{k}": c for k, c in enumerate(wide.T)}], 2
        )
        with (folder / f"floats{size}.jsonl").open("w") as file:
            lists = {name: c[: 100_000 // share].tolist() for name, c in some.items()}
            for values in zip(*lists.values(), strict=True):
                print(json.dumps(dict(zip(lists, values, strict=True))), file=file)
        (folder / f"folder{size}").mkdir()
        for k in range(10_000 // share):
            episode = {name: column[50 * k : 50 * k + 50] for name, column in some.items()}
            np.savez(folder / f"folder{size}/{k}.npz", **episode)


def lines() -> Iterator[str]:
    for name in (
        "taxi{}.npz",
        "taxi{}.csv",
        "floats{}.npz",
        "frames{}.npz",
        "wide{}.csv",
        "floats{}.jsonl",
    ):
        yield f"encode {name} -f"
        yield f"decode {name}.trj -f -o out.{name.partition('.')[2]}"
    yield from ("encode folder{} -f", "decode folder{}.trj -o out")
    yield from ("check floats{}.npz.trj", "head floats{}.npz.trj", "info floats{}.npz.trj")
    yield from ("merge floats{0}.npz.trj floats{0}.npz.trj -f -o out.trj",)
    yield from (
        "decode floats{}.npz.trj --as d4rl -f",
        "decode floats{}.npz.trj --as minari -o out",
    )
    yield from ("fit taxi{}.npz", "verify taxi.npz taxi{}.npz")


def figures() -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        for line in ("--help", "encode small.csv -f", "info small.csv.trj"):
            yield line, f"{min(run(line, folder)[0] for _ in range(3)):.2f} s"
        for line in lines():
            costs = []
            for size, fresh in ((0, True), (0, False), (0, False), (1, False)):
                for leftover in ("out", "cache"):
                    shutil.rmtree(folder / leftover, ignore_errors=True)
                cache = {"NUMBA_CACHE_DIR": str(folder / "cache")} if fresh else {}
                costs.append(run(line.format(size), folder, **cache))
            usual, large = (f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in costs[2:])
            yield line.format(""), f"first run {costs[0][0]:.1f} s", usual, f"ten times: {large}"


if __name__ == "__main__":
    show(figures())
