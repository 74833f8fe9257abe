"""For each kind of data, the default call beside its best peer in size and zstd -3 in speed."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from logs import Log, logs_of
from matplotlib import rc_context
from matplotlib.figure import Figure

import trajcode as tc
from trajcode.cli.bench import speed_text
from trajcode.cli.html_report import PLOT_STYLE
from trajcode.studies.bench import Result, measure_peer, measure_trajcode
from trajcode.studies.peers import PEERS, YARDSTICK

# On long logs of floats, the strongest levels of the general compressors take minutes, and lose.
_TOO_SLOW = {"continuous": ("zstd -19", "xz -9e", "gzip -6", "bzip2 -9", "zpaq -5")}
_SPEED_HEADERS = ("Encode", "Decode", "zstd -3 encode", "zstd -3 decode")


class Row(NamedTuple):
    log: str
    model: str
    information: float | None  # In bytes.
    ours: Result
    best: Result
    zstd: Result

    @property
    def label(self) -> str:
        return self.log + (f", model {self.model}" if self.model in ("given", "detached") else "")


def measure(kind: str) -> list[Row]:
    return [row for log in logs_of(kind) for row in _rows(log, kind)]


def _rows(log: Log, kind: str) -> Iterator[Row]:
    peers = [p for p in PEERS if kind in p.kinds and p.installed and p is not YARDSTICK]
    results = (measure_peer(p, log.steps) for p in peers if p.name not in _TOO_SLOW.get(kind, ()))
    best = min(results, key=lambda result: result.bytes)
    information = log.source and tc.information(log.source, log.steps) / 8
    calls = {"none": {}}
    if log.source:
        calls |= {"given": {"model": log.source}, "detached": {"model": log.source, "embed": False}}
    for model, options in calls.items():
        ours, zstd = measure_trajcode(log.steps, **options), measure_peer(YARDSTICK, log.steps)
        yield Row(log.name, model, information, ours, best, zstd)


def table(kind: str, rows: list[Row]) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    extra = ("Model", "Information") if kind == "discrete" else ()
    headers = ("Log", "Steps", *extra, "trajcode", "Best peer", "Which", "Times smaller")
    lines = []
    for row in rows:
        known = (row.model, f"{row.information:,.0f}" if row.information else "") if extra else ()
        rates = (
            r for result in (row.ours, row.zstd) for r in (result.encode_rate, result.decode_rate)
        )
        lines.append(
            (
                row.log,
                f"{row.ours.steps:,}",
                *known,
                *sizes(row),
                *(speed_text(1e6 * rate) for rate in rates),
            )
        )
    return (*headers, *_SPEED_HEADERS), lines


def sizes(row: Row) -> tuple[str, ...]:
    ratio = row.best.bytes / row.ours.bytes
    return f"{row.ours.bytes:,}", f"{row.best.bytes:,}", row.best.name, f"{ratio:.2f}"


def plot(rows: list[Row], path: Path) -> None:
    rows = [row for row in reversed(rows) if row.model != "detached"]
    labels = [row.label for row in rows]
    with rc_context(PLOT_STYLE | {"font.size": 12}):
        figure = Figure(figsize=(11, 1.9 + 0.34 * len(rows)))
        size, speed = figure.subplots(1, 2, sharey=True)
        bars = size.barh(labels, [row.ours.bytes / row.best.bytes for row in rows], height=0.65)
        size.bar_label(bars, fmt="%.2f", padding=3, fontsize=10, backgroundcolor="white")
        size.set(xlabel="size, as a share of the best peer's\n(less is better)")
        size.margins(x=0.15)
        for way, marker, colour in (("encode", "o", "C1"), ("decode", "s", "C2")):
            shares = [getattr(r.ours, f"{way}_rate") / getattr(r.zstd, f"{way}_rate") for r in rows]
            speed.plot(shares, labels, marker, color=colour, markersize=8, label=way)
        speed.set(xscale="log", xlabel="speed, as a multiple of zstd -3's\n(more is better)")
        speed.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
        speed.xaxis.set_minor_formatter("")
        for axes in (size, speed):
            axes.axvline(1, color="black", linewidth=1, linestyle="--", zorder=0)
            axes.set_axisbelow(True)
        figure.legend(loc="outside upper right", ncols=2)
        figure.savefig(path, dpi=90)
