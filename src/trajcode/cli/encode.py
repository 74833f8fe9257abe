"""trajcode encode"""

import functools
import itertools
import stat
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trajcode.cli import options
from trajcode.cli.batch import STANDARD_INPUT, Batch, Report, from_standard_input, run_batch

if TYPE_CHECKING:
    from trajcode.cli.model_argument import ModelChoice


@click.command("encode")
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o", "--output", type=options.PATH, help="A file, a folder, or - for standard output."
)
@click.option(
    "--format",
    type=click.Choice(["csv", "tsv", "jsonl", "npy", "npz", "parquet", "hdf5", "zarr"]),
    help="The format of standard input, or of files whose suffix does not tell.",
)
@click.option("--model", metavar="MODEL", help="A model file, a built-in name or a Gymnasium id.")
@options.policy
@options.discount
@click.option(
    "--coder",
    type=click.Choice(["ans", "arithmetic", "huffman"], case_sensitive=False),
    help="Insist on this coder for discrete steps.",
)
@click.option("--detach", is_flag=True, help="Store only the fingerprint of the model file.")
@click.option("--fast", is_flag=True, help="Write a larger file that is quick to read at random.")
@options.roles
@options.threads
@options.scheduler
@options.force
@options.as_json
def command(
    files: tuple[Path, ...],
    output: Path | None,
    model: str | None,
    policy: str | None,
    discount: float,
    detach: bool,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compress logs: run.csv becomes run.csv.trj.

    FILES are CSV, TSV, JSON Lines, NumPy, Parquet, HDF5 or Zarr files, or - for standard input.
    A folder becomes one archive. With no model, one is learned from each.
    """
    from trajcode.cli.model_argument import ModelChoice, input_files, model_file

    if policy and not model:
        raise click.UsageError("--policy needs --model")
    if detach and (policy or not model or not model_file(model)):
        raise click.UsageError(
            "--detach takes a model file and no --policy, so that the key to the data exists on "
            "disk: save one with `trajcode model MODEL --policy P -o FILE`"
        )
    choice = ModelChoice.of(model, policy, discount) if model else None
    settings |= {"embed": not detach, "other_inputs": input_files(model, policy)}
    job = functools.partial(_encode, choice, settings)
    if STANDARD_INPUT in files and not (settings["format"] and output and len(files) == 1):
        raise click.UsageError("standard input (-) takes --format and -o, and no other file")
    if STANDARD_INPUT in files and scheduler:
        raise click.UsageError("a cluster cannot read standard input")
    run_batch(Batch(files, output, scheduler, as_json), job, _tell)


def _encode(
    model: "ModelChoice | None",
    settings: dict[str, Any],
    path: Path,
    output: Path | None,
    advance: Callable[[float], None] | None,
) -> Report:
    from trajcode.api import encode_file
    from trajcode.archive.summary import info

    piped = path == STANDARD_INPUT
    with from_standard_input(settings["format"]) if piped else nullcontext(path) as path:
        output = encode_file(
            path, output, model.open() if model else None, progress=advance, **settings
        )
        inside = (file.lstat() for file in path.rglob("*"))
        size = sum(
            s.st_size for s in itertools.chain([path.stat()], inside) if stat.S_ISREG(s.st_mode)
        )
    return {"output": str(output), "input_bytes": size, **vars(info(output))}


def _tell(report: Report) -> str:
    text = (
        f": {report['input_bytes']:,} to {report['file_bytes']:,} bytes, {report['steps']:,} steps"
    )
    if report["steps"]:
        text += f", {report['bits_per_step']:.4f} bits a step"
    if report["impossible_steps"]:
        text += (
            f"; the model calls {report['impossible_steps']:,} steps impossible, and they are kept"
        )
    return text
