"""Options that several commands share."""

import os
from pathlib import Path
from typing import Any

import click


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # Path drops the slash, and a file would then take the folder's name.
        if str(value).endswith(os.sep) and not Path(value).is_dir():
            self.fail(f"there is no folder {value}", param, ctx)
        return super().convert(value, param, ctx)


PATH = _Path(path_type=Path, readable=False)

as_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
force = click.option("-f", "--force", is_flag=True, help="Replace output that exists.")
verbatim = click.option(
    "--verbatim",
    is_flag=True,
    help="In CSV or TSV, put no apostrophe before text that a spreadsheet would run as a formula.",
)
seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
threads = click.option(
    "-T", "--threads", type=click.IntRange(1), help="Threads to use.  [default: the cores, up to 4]"
)
policy = click.option(
    "--policy",
    metavar="P",
    help="uniform, greedy, epsilon-greedy:0.1, softmax:2, or a .npy, .npz, .json or .csv file.",
)
discount = click.option(
    "--discount",
    type=click.FloatRange(0, 1),
    default=0.99,
    show_default=True,
    help="Of the optimal Q that a policy acts on.",
)


detached_model = click.option("--model", metavar="FILE", help="The model of a detached file.")
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on a Dask cluster that sees the same files."
)


def _parse_roles(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> object:
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter("write it as ROLE=COLUMN, such as state=cell", context)
    return {role.replace("-", "_"): name for role, name in (pair.split("=", 1) for pair in pairs)}


roles = click.option(
    "--role",
    "roles",
    multiple=True,
    metavar="ROLE=COLUMN",
    callback=_parse_roles,
    help="Name a column's role: state, action, reward, next_state, terminated, truncated, "
    "episode, episode_start, episode_end, step_type, stream or stream_row. COLUMN may be several "
    "columns (x,y), the start that nested ones share (obs), or empty for none.",
)
