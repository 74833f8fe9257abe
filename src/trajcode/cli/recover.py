"""trajcode recover"""

from pathlib import Path

import click

from trajcode.cli import options
from trajcode.cli.console import print_json, print_line


@click.command("recover")
@click.argument("file", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The new .trj file.")
@options.force
@options.as_json
def command(file: Path, output: Path, force: bool, as_json: bool) -> None:
    """Save the intact blocks of a damaged or unclosed .trj file."""
    from trajcode.archive.recovery import recover

    condition = recover(file, output, force)
    if as_json:
        print_json({"output": str(output), **vars(condition)})
        return
    for problem in condition.problems:
        print_line(f"{file}: {problem}")
    print_line(f"Saved {condition.intact_steps:,} steps to {output}.")
    for start, stop in condition.lost_steps:
        print_line(f"Lost: steps {start}:{stop} ({stop - start:,} steps).")
    if condition.unknown_from is not None:
        print_line(f"Lost, if any were written: the steps from {condition.unknown_from} on.")
    if condition.misplaced_steps:
        print_line(f"Lost: {condition.misplaced_steps:,} steps that claim the place of others.")
    if condition.partial:
        print_line("The file was marked as partial before, and may lack what it once held.")
    if not (condition.lost_steps or condition.misplaced_steps or condition.partial) and (
        condition.unknown_from is None
    ):
        print_line("No step is lost.")
