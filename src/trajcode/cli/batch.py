"""Running one job for each of many files, here or on a Dask cluster."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import click

from trajcode.cli.console import describe_error, print_json, progress, say
from trajcode.errors import InputError, TrajcodeError, import_extra

Report = dict[str, Any]
#: Takes an input, its output if one is named, and a progress function. It must be picklable.
FileJob = Callable[[Path, Path | None, Callable[[float], None] | None], Report]

STANDARD_OUTPUT = Path("-")
STANDARD_INPUT = Path("-")
_GZIP_MAGIC = b"\x1f\x8b"


class Batch(NamedTuple):
    files: Sequence[Path]
    output: Path | None
    scheduler: str | None
    as_json: bool


def run_batch(batch: Batch, job: FileJob, tell: Callable[[Report], str]) -> None:
    """One failure does not stop the other files, and shows in the exit status."""
    files, reports = batch.files, []
    with _output(batch) as output:
        scheduler = batch.scheduler
        results = (
            _on_cluster(scheduler, job, files, output) if scheduler else _here(job, files, output)
        )
        for path, report in zip(files, results, strict=True):
            reports.append({"input": str(path), **report})
            if "error" in report:
                named = "" if path.name in report["error"] else f"{path}: "
                say(f"trajcode: {named}{report['error']}")
            elif not batch.as_json and batch.output != STANDARD_OUTPUT:
                say(f"{path} -> {report['output']}{tell(report)}")
    if batch.as_json:
        print_json(reports[0] if len(reports) == 1 else reports)
    if any("error" in report for report in reports):
        sys.exit(1)


@contextmanager
def to_standard_output() -> Iterator[Path]:
    """Yield a folder, and copy the file that is written there to standard output."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        for path in Path(folder).iterdir():
            if path.is_dir():
                raise InputError("a folder cannot go to standard output")
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)


@contextmanager
def from_standard_input(suffix: str) -> Iterator[Path]:
    """Yield a copy of standard input as a file, since most formats are not read front to back."""
    with tempfile.TemporaryDirectory() as folder:
        gzipped = (top := sys.stdin.buffer.read(2)) == _GZIP_MAGIC
        path = Path(folder, f"stdin.{suffix}" + ".gz" * gzipped)
        with path.open("wb") as file:
            file.write(top)
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path


def _output(batch: Batch) -> AbstractContextManager[Path | None]:
    files, output = batch.files, batch.output
    if output == STANDARD_OUTPUT:
        if len(files) > 1 or batch.as_json or batch.scheduler:
            raise click.UsageError("-o - takes one file, and neither --json nor --scheduler")
        return to_standard_output()
    if output is not None and len(files) > 1:
        if not output.is_dir():
            raise click.UsageError("with several files, -o must be a folder that exists")
        if len({path.resolve().name for path in files}) < len(files):
            raise click.UsageError(f"two inputs would have the same name in {output}")
    return nullcontext(output)


def _attempt(
    job: FileJob, path: Path, output: Path | None, advance: Callable[[float], None] | None = None
) -> Report:
    try:
        return job(path, output, advance)
    except (TrajcodeError, OSError, MemoryError) as error:
        return {"error": describe_error(error)}


def _here(job: FileJob, files: Sequence[Path], output: Path | None) -> Iterator[Report]:
    for path in files:
        with progress(path.name) as advance:
            report = _attempt(job, path, output, advance)
        yield report


def _on_cluster(
    address: str, job: FileJob, files: Sequence[Path], output: Path | None
) -> Iterator[Report]:
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler {address}: {error}") from error
    with client:
        if not client.nthreads():
            say(f"The scheduler {address} has no workers yet. Waiting for one; Ctrl-C stops.")
        # Workers have other working folders, but must see the same files.
        futures = [
            client.submit(_attempt, job, path.absolute(), output and output.absolute(), pure=False)
            for path in files
        ]
        for future in futures:
            try:
                yield future.result()
            except Exception as error:  # A worker died, or lacks trajcode.
                yield {"error": f"the cluster failed: {error!r}"}
