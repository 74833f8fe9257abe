"""trajcode bench"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trajcode.cli import options
from trajcode.cli.console import print_json, print_line, print_table, progress, say
from trajcode.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from trajcode.columns import Steps
    from trajcode.mdp.source import Model
    from trajcode.studies.bench import Result

HEADERS = ("coder", "layout", "bytes", "bits a step", "without model", "encode", "decode")
_METHOD = (
    "The first row is the default call. Speeds are steps a second on one thread. "
    "Every round trip was checked. Peers are not charged for laying the columns out, nor for names "
    "and types."
)


@click.command("bench")
@click.argument("subject", metavar="FILE|MODEL")
@click.option("--model", metavar="MODEL", help="The model of FILE, if it is known.")
@options.policy
@options.discount
@click.option(
    "--steps",
    type=click.IntRange(1),
    default=1_000_000,
    show_default=True,
    help="The steps to draw from MODEL, or the most to take from FILE.",
)
@options.seed
@click.option(
    "--peer", "chosen", multiple=True, metavar="NAME", help="Only these peers, such as zstd."
)
@click.option(
    "--report", type=options.PATH, help="Write an HTML page with plots of size against speed."
)
@options.force
@options.as_json
def command(
    subject: str,
    model: str | None,
    policy: str | None,
    discount: float,
    steps: int,
    seed: int,
    chosen: tuple[str, ...],
    report: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Measure trajcode beside other compressors, on a log or on steps drawn from a model."""
    from trajcode.cli.html_report import HtmlReport
    from trajcode.cli.model_argument import input_files
    from trajcode.columns import row_count
    from trajcode.mdp.source import Source
    from trajcode.studies.bench import contests, peers_for
    from trajcode.studies.peers import PEERS
    from trajcode.theory.information import information

    picks = [[p for p in PEERS if p.name.lower().startswith(name.lower())] for name in chosen]
    if not all(picks):
        raise click.UsageError(f"the peers are {'; '.join(peer.name for peer in PEERS)}")
    inputs = input_files(subject, model, policy)
    page = HtmlReport(f"Compression of {subject}", report, force, inputs) if report else None
    log, known, file = _load(subject, model, policy, discount, steps, seed)
    entropy = (
        information(known, log) / max(row_count(log), 1) if isinstance(known, Source) else None
    )
    peers = [p for p in PEERS if any(p in pick for pick in picks)] if chosen else peers_for(log)
    absent = [peer.name for peer in peers if not peer.installed]
    jobs, results = list(contests(log, known, file, [p for p in peers if p.installed])), []
    with progress("Measuring") as advance:
        for job in jobs:
            results.append(job())
            advance(len(results) / len(jobs))
    results[1:] = sorted(results[1:], key=lambda result: result.bytes)  # The default call leads.
    summary = f"{row_count(log):,} steps"
    summary += "." if entropy is None else f"; −log₂ p is {entropy:.4f} bits a step."
    notes = [_METHOD] + [f"Not installed: {', '.join(absent)}."] * bool(absent)
    if page:
        page.text(summary)
        page.table(HEADERS, map(table_row, results), "llrrrrr")
        page.text(" ".join(notes))
        for direction in ("encode", "decode"):
            speed = f"{direction} speed, million steps a second"
            with page.plot("Lower and further right is better.", speed, "bits a step") as axes:
                draw(axes, results, direction, entropy)
        page.write()
        say(f"Wrote {report}.")
    if as_json:
        rows = [{**vars(result), "bits_per_step": result.bits_per_step} for result in results]
        print_json(
            {"steps": row_count(log), "entropy": entropy, "results": rows, "not_installed": absent}
        )
        return
    print_line(summary)
    print_table(HEADERS, map(table_row, results), "llrrrrr")
    for note in notes:
        print_line(note)


def _load(
    subject: str, model: str | None, policy: str | None, discount: float, most: int, seed: int
) -> tuple["Steps", "Model | None", Path | None]:
    """The steps, their model if it is known, and the file if it holds exactly them."""
    from trajcode.api import load_steps
    from trajcode.cli.model_argument import open_model, open_source
    from trajcode.columns import row_count, take_rows

    path = Path(subject)
    if not model and not _is_log(path):
        source = open_source(subject, policy, discount)
        return source.sample(most, seed), source, None
    if policy and not model:
        raise click.UsageError("with a log, --policy needs --model")
    known = open_model(model, policy, discount) if model else None
    log = load_steps(path, known)
    if row_count(log) > most:
        say(f"Taking the first {most:,} of {row_count(log):,} steps; --steps takes more.")
        return take_rows(log, slice(most)), known, None
    return log, known, path if path.is_file() and path.suffix.lower() != ".trj" else None


def _is_log(path: Path) -> bool:
    """Logs and models share suffixes, so a file is a log if it does not load as a model."""
    from trajcode.formats.registry import SUFFIXES
    from trajcode.model_files.files import load_model

    if not path.exists():
        return path.suffix.lower() in (*SUFFIXES, ".trj")
    try:
        load_model(path)
    except InputError:
        return path.suffix.lower() != ".json"
    return False


def table_row(result: "Result") -> tuple[str, ...]:
    bare = result.model_bytes and f"{8 * (result.bytes - result.model_bytes) / result.steps:.4f}"
    sizes = f"{result.bytes:,}", f"{result.bits_per_step:.4f}", bare or ""
    rates = (speed_text(1e6 * rate) for rate in (result.encode_rate, result.decode_rate))
    return result.name, result.layout, *sizes, *rates


def speed_text(steps_a_second: float) -> str:
    """Three digits, with k for thousands and M for millions."""
    rounded = float(f"{steps_a_second:.3g}")
    size, unit = (1e6, " M") if rounded >= 1e6 else (1e3, " k") if rounded >= 1e3 else (1, "")
    return f"{rounded / size:g}{unit}"


def draw(axes: "Axes", results: "list[Result]", direction: str, entropy: float | None) -> None:
    """Size against speed. Points carry numbers, as their names would overlap."""
    from matplotlib.ticker import FuncFormatter, LogLocator

    for number, result in enumerate(results, 1):
        ours = result.name.startswith("trajcode")
        point = getattr(result, f"{direction}_rate"), result.bits_per_step
        label = f"{number}  {result.name}"
        axes.plot(*point, "o", markersize=15, alpha=0.85, color="C1" if ours else "C0", label=label)
        axes.text(*point, str(number), ha="center", va="center_baseline", color="white", size=10)
    if entropy is not None and entropy < float("inf"):
        axes.axhline(entropy, color="black", linestyle="--", linewidth=1, label="−log₂ p")
    axes.set(xscale="log", yscale="log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter("")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=11, markerscale=0.5)
