"""trajcode merge"""

from pathlib import Path

import click

from trajcode.cli import options
from trajcode.cli.console import print_json, print_line, progress
from trajcode.errors import InputError


@click.command("merge")
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The new .trj file.")
@options.detached_model
@options.threads
@options.force
@options.as_json
def command(
    files: tuple[Path, ...],
    output: Path,
    model: str | None,
    threads: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Join .trj files into one, with their episodes kept apart."""
    from trajcode.archive.merging import merge
    from trajcode.archive.reader import Reader
    from trajcode.cli.model_argument import input_files, open_model

    if output.suffix.lower() != ".trj":
        raise InputError(f"merge writes an archive, so {output} must end in .trj")
    source = open_model(model) if model else None
    with progress(output.name) as advance:
        merge(files, output, source, threads, force, advance, input_files(model))
    merged = Reader(output)
    if as_json:
        print_json({"output": str(output), "steps": len(merged), "episodes": merged.n_episodes})
    else:
        print_line(f"Wrote {len(merged):,} steps in {merged.n_episodes:,} episodes to {output}.")
