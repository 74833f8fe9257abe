"""Measures everything, and rewrites the tables of docs/performance.md. Run it on an idle machine.

    python benchmarks/run.py [SECTION...]

ICU_SEPSIS may name an .npz file of that model's arrays, and REAL_LOGS a folder of logs.
"""

import datetime
import multiprocessing
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module, metadata
from pathlib import Path

import learning
import limits
import speed
from matplotlib import rc_context
from matplotlib.figure import Figure
from sources import SOURCES

import trajcode as tc
from trajcode.cli import bench
from trajcode.cli.html_report import PLOT_STYLE
from trajcode.studies.bench import contests
from trajcode.studies.peers import PEERS

PAGE = Path(__file__).parent.parent / "docs/performance.md"
Rows = Iterable[Sequence[str]]


def table(headers: Sequence[str], rows: Rows) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = (f"{name} {metadata.version(name)}" for name in ("numpy", "numba", "zstandard"))
    return (
        f"Measured on {datetime.date.today()}, on {os.cpu_count()} cores of an "
        f"{processor[1] if processor else platform.machine()}, with Python "
        f"{platform.python_version()}, {', '.join(versions)}."
    )


def peers() -> str:
    source = SOURCES["Taxi"]()
    steps = source.sample(1_000_000, seed=7)
    results = [job() for job in contests(steps, source, None, [p for p in PEERS if p.installed])]
    results = sorted([*results, limits.constriction_directly(source, steps)], key=lambda r: r.bytes)
    with rc_context(PLOT_STYLE):
        figure = Figure(figsize=(10, 6))
        axes = figure.add_subplot(
            xlabel="decode speed, million steps a second", ylabel="bits a step"
        )
        bench.draw(axes, results, "decode", tc.information(source, steps) / 1e6)
        figure.savefig(PAGE.with_name("speed.png"), dpi=100)
    return table(bench.HEADERS, map(bench.table_row, [*results, limits.plain_copy(steps)]))


def files() -> str:
    headers = ("File", "Size", "trajcode", "xz -9e", "Best peer", "Which")
    return table(headers, learning.file_rows(Path(os.environ["REAL_LOGS"])))


SECTIONS: dict[str, Callable[[], str]] = {
    "machine": machine,
    "sizes": lambda: table(speed.SIZE_HEADERS, speed.size_rows()),
    "speeds": lambda: table(speed.SPEED_HEADERS, speed.speed_rows()),
    "peers": peers,
    "files": files,
}


def measure(name: str) -> str:
    """A section that is not listed above is the `figures` of the module of its name."""
    if name in SECTIONS:
        return SECTIONS[name]()
    return table(("What", "Result"), import_module(name).figures())


def wanted() -> Iterator[str]:
    for name in sys.argv[1:] or re.findall(r"<!-- (\w+) -->", PAGE.read_text()):
        if name != "files" or "REAL_LOGS" in os.environ:
            yield name


def main() -> None:
    # Each section has a fresh process, so that none inherits another's heap or caches.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in wanted():
            text = pool.submit(measure, name).result()
            print(text, end="\n\n", flush=True)
            before, marker, rest = PAGE.read_text().partition(f"<!-- {name} -->\n")
            PAGE.write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- /') :]}")


if __name__ == "__main__":
    main()
