"""trajcode verify"""

from pathlib import Path

import click

from trajcode.cli import console, options

_MORE_TO_PLOT = (20, 50, 300)


@click.command("verify")
@click.argument("model")
@click.argument("file", type=options.PATH, required=False)
@options.policy
@options.discount
@click.option(
    "-n",
    "lengths",
    type=click.IntRange(1),
    multiple=True,
    help="Steps in a trajectory; may be repeated. Without it the run is kept to seconds, and "
    "more is skipped.  [default: a few, 100 and 1000]",
)
@click.option(
    "--delta", default=0.1, show_default=True, help="The typical set's δ, in bits a step."
)
@options.seed
@options.roles
@click.option("--report", type=options.PATH, help="Also write an HTML page with plots.")
@options.force
@options.as_json
def command(
    model: str,
    file: Path | None,
    policy: str | None,
    discount: float,
    lengths: tuple[int, ...],
    delta: float,
    seed: int,
    roles: dict[str, str],
    report: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Check the entropy bounds on MODEL with real codes, and price the log FILE.

    The exit status is 1 if a claim fails. A premise that is not met and an atypical log are
    reported, and are not failures.
    """
    from trajcode.api import load_steps
    from trajcode.cli import verify_plots, verify_tables
    from trajcode.cli.html_report import HtmlReport
    from trajcode.cli.model_argument import input_files, open_source
    from trajcode.studies.effort import FULL, QUICK
    from trajcode.studies.verify import default_lengths, verify

    page = report and HtmlReport(
        f"Entropy bounds on {model}", report, force, input_files(model, file, policy)
    )
    source = open_source(model, policy, discount)
    steps = load_steps(file, source) if file else None
    effort = FULL if lengths else QUICK
    lengths = lengths or (*default_lengths(source), *(_MORE_TO_PLOT if page else ()))
    with console.progress("Verifying"):
        result = verify(source, lengths, delta, steps=steps, roles=roles, seed=seed, effort=effort)
    sections = verify_tables.sections(source, result)
    if page:
        with console.progress("Plotting"):
            page.text(verify_tables.summary(result))
            verify_plots.draw_all(page, source, result, seed)
        claims = verify_tables.CLAIMS_TITLE, verify_tables.claim_table(result.claims)
        for title, table in [*sections, claims]:
            page.heading(title)
            page.table(*table)
        page.write()
    if as_json:
        console.print_json(result)
    else:
        for line in (verify_tables.CLAIMS_TITLE, *verify_tables.claim_lines(result.claims), ""):
            console.print_line(line)
        for title, table in sections:
            console.print_line(title)
            console.print_table(*table)
            console.print_line()
        console.print_line(verify_tables.summary(result))
    if not result.ok:
        raise click.exceptions.Exit(1)
