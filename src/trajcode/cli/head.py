"""trajcode head"""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trajcode.cli import options
from trajcode.cli.console import print_facts, print_json, print_line, print_table, printable
from trajcode.errors import InputError

if TYPE_CHECKING:
    from trajcode.columns import Steps

_MOST_ITEMS, _MOST_CHARACTERS = 4, 60
_PIPE_WIDTH = 200


@click.command("head")
@click.argument("file", type=options.PATH)
@click.option(
    "-n", "count", type=click.IntRange(0), default=10, show_default=True, help="How many to show."
)
@click.option(
    "-c", "--column", "columns", multiple=True, metavar="NAME", help="Show this column. Repeatable."
)
@click.option("--episodes", is_flag=True, help="List a .trj file's episodes, and not its steps.")
@options.detached_model
@options.as_json
def command(
    file: Path,
    count: int,
    columns: tuple[str, ...],
    episodes: bool,
    model: str | None,
    as_json: bool,
) -> None:
    """Show the first steps of a .trj file or of any known log."""
    from trajcode.archive.reader import Reader
    from trajcode.archive.selection import Selection
    from trajcode.cli.model_argument import open_model
    from trajcode.columns import take_rows
    from trajcode.formats.registry import read_steps

    if file.suffix.lower() == ".trj":
        reader = Reader(file, open_model(model) if model else None)
        table = (
            reader.episode_table(0, count) if episodes else reader.read(0, count, columns or None)
        )
    elif episodes:
        raise InputError(f"--episodes lists those of a .trj file: run `trajcode encode {file}`")
    else:
        table = take_rows(read_steps(file, at_least=count), slice(count))
    table = Selection(columns or None).pick(table, table)
    if as_json:
        print_json(table)
    else:
        _show(table, "episode" if episodes else "step")


def _show(table: "Steps", unit: str) -> None:
    """A line for each row if that fits the terminal, and otherwise a paragraph."""
    headers = ["#", *table]
    columns = [list(map(_cell, column)) for column in table.values()]
    rows = [[str(number), *row] for number, row in enumerate(zip(*columns, strict=True))]
    widths = [max(map(len, map(printable, cells))) for cells in zip(headers, *rows, strict=True)]
    if sum(widths) + 2 * len(widths) <= shutil.get_terminal_size((_PIPE_WIDTH, 0)).columns:
        sides = ["r" if c.ndim == 1 and c.dtype.kind in "iuf" else "l" for c in table.values()]
        print_table(headers, rows, "r" + "".join(sides))
        return
    for number, *cells in rows or [["", *[""] * len(table)]]:
        print_line(f"{unit} {number}" if number else "columns")
        print_facts((f"  {name}", cell) for name, cell in zip(table, cells, strict=True))


def _cell(value: Any) -> str:
    """One row of one column. Of a long vector it shows the start, and of an image the shape."""
    if not getattr(value, "ndim", 0):
        text = str(value)
        return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 1]}…"
    if value.ndim > 1:
        return f"{'×'.join(map(str, value.shape))} {value.dtype}"
    shown = value if len(value) <= _MOST_ITEMS else value[: _MOST_ITEMS - 1]
    items = [f"{item:.4g}" if value.dtype.kind == "f" else _cell(item) for item in shown]
    more = [f"… {len(value):,} in all"] * (len(shown) < len(value))
    return f"[{', '.join(items + more)}]"
