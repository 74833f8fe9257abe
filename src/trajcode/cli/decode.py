"""trajcode decode"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trajcode.cli import options
from trajcode.cli.batch import Batch, Report, run_batch

if TYPE_CHECKING:
    from trajcode.cli.model_argument import ModelChoice


def _parse_episodes(context: click.Context, _: click.Parameter, text: str | None) -> slice | None:
    if text is None:
        return None
    try:
        if ":" not in text:
            return slice(int(text), int(text) + 1 or None)
        start, stop = (int(end) if end else None for end in text.split(":"))
    except ValueError:
        raise click.BadParameter("write it as A:B, such as 10:20", context) from None
    return slice(start, stop)


@click.command("decode")
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="A file, whose suffix picks the format; a folder; or - for standard output.",
)
@options.detached_model
@click.option(
    "--episodes",
    metavar="A:B",
    callback=_parse_episodes,
    help="Only the episodes from A, counting from 0, up to but not including B.",
)
@click.option(
    "--as",
    "layout",
    type=click.Choice(["d4rl", "minari"], case_sensitive=False),
    help="Write the steps as a D4RL file or a Minari dataset.",
)
@options.verbatim
@options.threads
@options.scheduler
@options.force
@options.as_json
def command(
    files: tuple[Path, ...],
    output: Path | None,
    model: str | None,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Give back what was encoded: run.csv.trj becomes run.csv."""
    from trajcode.cli.model_argument import ModelChoice, input_files

    # An archive under another suffix could have the name that another file decodes to.
    settings["other_inputs"] = input_files(model, *(f for f in files if f.suffix != ".trj"))
    job = functools.partial(_decode, ModelChoice.of(model) if model else None, settings)
    run_batch(Batch(files, output, scheduler, as_json), job, lambda _: "")


def _decode(
    model: "ModelChoice | None",
    settings: dict[str, Any],
    path: Path,
    output: Path | None,
    advance: Callable[[float], None] | None,
) -> Report:
    from trajcode.api import decode_file
    from trajcode.exports import export

    source, settings = model.open() if model else None, dict(settings)
    layout = settings.pop("layout")
    write = functools.partial(export, layout=layout) if layout else decode_file
    return {"output": str(write(path, output=output, source=source, progress=advance, **settings))}
