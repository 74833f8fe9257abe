"""trajcode check"""

import sys
from pathlib import Path

import click

from trajcode.cli import options
from trajcode.cli.console import describe_error, print_json, print_line, say
from trajcode.errors import TrajcodeError


@click.command("check")
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@options.detached_model
@options.threads
@options.as_json
def command(files: tuple[Path, ...], model: str | None, threads: int | None, as_json: bool) -> None:
    """Test .trj files, and name each damaged block."""
    from trajcode.archive.recovery import Condition, check
    from trajcode.cli.model_argument import open_model

    source = open_model(model) if model else None
    reports = []
    for path in files:
        try:
            condition = check(path, source, threads)
        except (TrajcodeError, OSError) as error:
            condition = Condition([describe_error(error)])
        reports.append({"input": str(path), "ok": condition.ok, **vars(condition)})
        if as_json:
            continue
        for problem in condition.problems:
            print_line(problem if problem.startswith(str(path)) else f"{path}: {problem}")
        if condition.ok:
            how = "decoded" if condition.decoded else "checksummed (--model would decode them too)"
            print_line(f"{path}: intact; {condition.intact_steps:,} steps {how}")
            if condition.partial:
                print_line(f"{path}: marked as partial, so it may lack what it once held")
        elif condition.intact_steps:
            say(f"`trajcode recover {path} -o OUT` saves {condition.intact_steps:,} steps.")
    if as_json:
        print_json(reports[0] if len(reports) == 1 else reports)
    if not all(report["ok"] for report in reports):
        sys.exit(1)
