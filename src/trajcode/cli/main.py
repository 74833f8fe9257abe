"""The entry point: finds a command, runs it, and turns errors into messages."""

import importlib
import io
import logging
import signal
import sys
from typing import Any

import click

from trajcode.cli.console import describe_error, say
from trajcode.errors import TrajcodeError

# Each is a module of this package with a `command`. They import NumPy and the rest only when they
# run, so that help comes at once.
COMMANDS = (
    "encode", "decode", "info", "head", "merge", "check", "recover",
    "model", "simulate", "fit", "verify", "explore", "bench",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"trajcode.cli.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of its output has gone.
        except (TrajcodeError, OSError, MemoryError) as error:
            say(f"trajcode: {describe_error(error)}")
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trajcode")
def cli() -> None:
    """Compress reinforcement-learning trajectories to their entropy, and show that it did."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def main() -> None:
    logger = logging.getLogger("trajcode")
    logger.addHandler(_Messages())
    logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every locale can write ψ.
    # Leaving by an exception lets partial output be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    cli(prog_name="trajcode")
