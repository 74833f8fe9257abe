"""Long recordings, random access, and the cost of the Gymnasium wrapper."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np
from sources import SOURCES, best_time, python, show

import trajcode as tc


def record(path: Path, source: tc.Source, steps: int) -> int:
    """Gives the sum of the states, by which to check what is read."""
    total = 0
    with tc.Writer(path, source) as writer:
        for chunk in source.sample_chunks(steps, seed=0, size=1 << 18):
            writer.append(chunk)
            total += int(chunk["state"].sum())
    return total


def write_and_read(path: Path, steps: int) -> None:
    total = record(path, SOURCES["Taxi"](), steps)
    assert sum(int(block["state"].sum()) for block in tc.Reader(path).blocks()) == total


def billion_steps(path: Path) -> str:
    job = f"import archive; archive.write_and_read({str(path)!r}, 10**9)"
    seconds, memory = python("-c", job, folder=str(Path(__file__).parent))
    size = path.stat().st_size / 1e6
    return (
        f"{memory:.0f} MB of memory; drawn, written and read in {seconds:.0f} s; {size:.0f} MB file"
    )


def one_episode(path: Path) -> str:
    record(path, SOURCES["Taxi"](), 10**8)
    reader, times = tc.Reader(path), []
    reader.read(0, 10**6)  # Kernels load and tables are built on the first read.
    for number in np.random.default_rng(0).integers(reader.n_episodes, size=200):
        start = time.perf_counter()
        episode = reader.episode(number)
        times.append(1e3 * (time.perf_counter() - start))
        assert episode["terminated"][-1] or episode["truncated"][-1]
    return f"median {statistics.median(times):.1f} ms, slowest of 200 {max(times):.1f} ms"


def stepping_seconds(env: gymnasium.Env, actions: list[int]) -> float:
    start = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return time.perf_counter() - start


def wrapper_cost(path: Path, steps: int = 1_000_000) -> str:
    """The two take turns, so that a change in the machine's speed falls on both."""
    envs = gymnasium.make("Taxi-v4"), tc.record(gymnasium.make("Taxi-v4"), path)
    for env in envs:
        env.reset(seed=0)
    turns = np.random.default_rng(0).integers(6, size=(100, steps // 100)).tolist()
    plain, recorded = np.sum([[stepping_seconds(env, turn) for env in envs] for turn in turns], 0)
    recorded += best_time(envs[1].close, 1)[0]
    assert len(tc.Reader(path)) == steps
    return f"{recorded / plain - 1:.1%} of {1e6 * plain / steps:.1f} µs a step"


def figures() -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wrapper_cost(folder / "loads the kernels.trj")
        yield (
            "What `record` adds to a million steps of Taxi, closing included",
            wrapper_cost(folder / "c.trj"),
        )
        yield "One episode of 100 million steps of Taxi", one_episode(folder / "a.trj")
        yield (
            "A billion steps of Taxi through `Writer` and `Reader`",
            billion_steps(folder / "b.trj"),
        )


if __name__ == "__main__":
    show(figures())
