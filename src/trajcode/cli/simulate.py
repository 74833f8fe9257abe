"""trajcode simulate"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trajcode.cli import options
from trajcode.cli.batch import STANDARD_OUTPUT, to_standard_output
from trajcode.cli.console import print_json, progress, say

if TYPE_CHECKING:
    from trajcode.mdp.source import Source


@click.command("simulate")
@click.argument("model")
@options.policy
@options.discount
@click.option("--steps", type=click.IntRange(0, 10**12), required=True)
@options.seed
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    required=True,
    help="Its suffix picks the format, .trj included; - writes CSV to standard output.",
)
@options.verbatim
@options.force
@options.as_json
def command(
    model: str,
    policy: str | None,
    discount: float,
    steps: int,
    seed: int,
    output: Path,
    verbatim: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Write a log of steps drawn from a model."""
    from trajcode.cli.model_argument import input_files, open_source

    source = open_source(model, policy, discount)
    if output == STANDARD_OUTPUT:
        with to_standard_output() as folder:
            _write(source, steps, seed, folder / "steps.csv", force, verbatim, [])
        return
    _write(source, steps, seed, output, force, verbatim, input_files(model, policy))
    if as_json:
        print_json({"output": str(output), "steps": steps, "seed": seed})
    else:
        say(f"Wrote {steps:,} steps to {output}.")


def _write(
    source: "Source",
    steps: int,
    seed: int,
    output: Path,
    force: bool,
    verbatim: bool,
    inputs: list[Path],
) -> None:
    from trajcode.atomic import atomic_output
    from trajcode.formats.contents import with_progress
    from trajcode.formats.registry import format_named, write_steps
    from trajcode.parallel import thread_count

    file_format = None if output.suffix.lower() == ".trj" else format_named(output)
    with atomic_output(output, force, inputs) as scratch, progress(output.name) as advance:
        chunks = with_progress(source.sample_chunks(steps, seed), steps, advance)
        if file_format:
            write_steps(file_format, scratch, chunks, thread_count(None), verbatim)
            return
        from trajcode.archive.writer import Writer

        with Writer(scratch, source) as archive:
            for chunk in chunks:
                archive.append(chunk)
