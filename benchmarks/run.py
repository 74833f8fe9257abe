"""Measures and rewrites the tables and plots of docs/performance.md. Run it on an idle machine.

    python benchmarks/run.py [discrete] [continuous] [frames] [training]

`logs.py` says where the logs come from. The other scripts here print figures of single features.
"""

import datetime
import multiprocessing
import os
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path

import kinds
import training

PAGE = Path(__file__).parent.parent / "docs/performance.md"
SECTIONS = ("discrete", "continuous", "frames", "training")


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def machine() -> str:
    facts = Path("/proc/cpuinfo").read_text()
    processor = re.search(r"model name\s*: (.*)", facts)
    versions = (f"{name} {metadata.version(name)}" for name in ("numpy", "numba", "zstandard"))
    return (
        f"Measured on {datetime.date.today()}, on {os.cpu_count()} cores of an "
        f"{processor[1] if processor else platform.machine()} "
        f"{'with' if 'avx512f' in facts else 'without'} AVX-512, with Python "
        f"{platform.python_version()}, {', '.join(versions)}."
    )


def measure(section: str) -> str:
    if section == "training":
        return table(training.HEADERS, training.rows())
    rows = kinds.measure(section)
    kinds.plot(rows, PAGE.with_name(f"{section}.png"))
    return table(*kinds.table(section, rows))


def rewrite(section: str, text: str) -> None:
    print(text, end="\n\n", flush=True)
    before, marker, rest = PAGE.read_text().partition(f"<!-- {section} -->\n")
    PAGE.write_text(f"{before}{marker}{text}\n{rest[rest.index('<!-- /') :]}")


def main() -> None:
    rewrite("machine", machine())
    # Each section has a fresh process, so that none inherits another's heap or caches.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for section in sys.argv[1:] or SECTIONS:
            rewrite(section, pool.submit(measure, section).result())


if __name__ == "__main__":
    main()
