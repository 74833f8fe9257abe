"""trajcode info"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trajcode.cli import options
from trajcode.cli.console import print_facts, print_json, print_line, print_table

if TYPE_CHECKING:
    from trajcode.archive.summary import Summary

_PARTS = ("payload", "model", "framing")


@click.command("info")
@click.argument("file", type=options.PATH)
@options.as_json
def command(file: Path, as_json: bool) -> None:
    """Show what a .trj file holds, and where its bytes go."""
    from trajcode.archive.summary import info

    summary = info(file)
    if as_json:
        print_json(summary)
        return
    print_facts(_facts(summary))
    print_line()
    titles = ("column", "type", "role", "bytes", "bits a step", "bits a value")
    print_table(titles, _rows(summary), "lllrrr")


def _facts(summary: "Summary") -> list[tuple[str, object]]:
    facts: list[tuple[str, object]] = [
        ("format", f"{summary.format}, in .trj version {summary.version}")
    ]
    if not summary.closed:
        facts.append(("state", "not closed: being written, or cut short (see `trajcode recover`)"))
    elif summary.partial:
        facts.append(("state", "partial: after damage or a crash, it may lack some steps"))
    origins = set(summary.models.values())
    given = [f"{origin} ({key})" for key, origin in summary.models.items() if origin != "fitted"]
    learned = ["learned from the steps"] if "fitted" in origins or not origins else []
    rate = "" if summary.bits_per_step is None else f", {summary.bits_per_step:.4f} bits a step"
    episodes = "not counted, since the rows mix several streams"
    if summary.episodes is not None:
        episodes = f"{summary.episodes:,}, beginning {summary.episode_rule}"
    facts += [
        ("steps", f"{summary.steps:,}"),
        ("episodes", episodes),
        ("blocks", f"{summary.blocks:,}, coded by {', '.join(summary.codecs) or 'nothing'}"),
        ("model", ", ".join(given + learned)),
        ("size", f"{summary.file_bytes:,} bytes{rate}"),
        ("", ", ".join(f"{part} {getattr(summary, f'{part}_bytes'):,}" for part in _PARTS)),
    ]
    if given or summary.impossible_steps or summary.chain_breaks:
        facts.append(("impossible steps", f"{summary.impossible_steps:,}"))
        facts.append(("breaks in the chain", f"{summary.chain_breaks:,}"))
    return facts


def _rows(summary: "Summary") -> list[tuple[str, ...]]:
    def cost(size: int) -> tuple[str, ...]:
        return f"{size:,}", f"{8 * size / summary.steps:.4f}" if summary.steps else "", ""

    rows: list[tuple[str, ...]] = []
    for column in summary.columns:
        name = f"(layout: {column.name})" if column.hidden else column.name
        dtype = column.dtype + (str(list(column.shape)) if column.shape else "")
        each = "" if column.bits_per_value is None else f"{column.bits_per_value:.4f}"
        figures = [*cost(column.bytes)[:2], each]
        if column.joint:
            figures = [f"joint + {figure}" if column.bytes else "joint" for figure in figures]
        rows.append((name, dtype, column.role or "", *figures))
    if summary.joint_bytes:
        rows.append(("(the joint columns)", "", "", *cost(summary.joint_bytes)))
    if summary.layout_bytes:
        rows.append(("(layout)", "", "", *cost(summary.layout_bytes)))
    return rows + [
        (f"(member {name})", "", "", *cost(size)) for name, size in summary.members.items()
    ]
