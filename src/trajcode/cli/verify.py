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
@click.option("--all", "everything", is_flag=True, help="Also list every check, at every n.")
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
    everything: bool,
    report: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Check the entropy bounds on MODEL with real codes, and whether the log FILE fits MODEL.

    The exit status is 1 if a check of a theorem or a code fails. A log that does not fit and a
    premise that is not met are reported, and are not failures.
    """
    from trajcode.cli import verify_plots, verify_summary, verify_tables
    from trajcode.cli.html_report import HtmlReport
    from trajcode.cli.model_argument import input_files, open_source
    from trajcode.studies.effort import FULL, QUICK
    from trajcode.studies.verify import default_lengths, verify

    page = report and HtmlReport(
        f"Entropy bounds on {model}", report, force, input_files(model, file, policy)
    )
    source = open_source(model, policy, discount)
    effort, asked = FULL if lengths else QUICK, len(set(lengths)) > 1
    lengths = lengths or (*default_lengths(source), *(_MORE_TO_PLOT if page else ()))
    with console.progress("Verifying"):
        result = verify(source, lengths, delta, steps=file, roles=roles, seed=seed, effort=effort)
    subject = verify_summary.subject(model, policy, discount, source)
    summary = verify_summary.summary(subject, result, every_n=asked)
    details = verify_tables.sections(source, result)
    if page:
        for part in summary:
            if isinstance(part, verify_tables.TextTable):
                page.table(*part)
            else:
                page.text(" ".join(part))
        with console.progress("Plotting"):
            verify_plots.draw_all(page, source, result, seed)
        claims = verify_tables.CLAIMS_TITLE, verify_tables.claim_table(result.claims)
        for title, table in [*details, claims]:
            page.heading(title)
            page.table(*table)
        page.write()
    if as_json:
        console.print_json(result)
    else:
        parts = list(summary)
        if everything:
            parts += [part for title, table in details for part in ([title], table)]
            parts.append([verify_tables.CLAIMS_TITLE, *verify_tables.claim_lines(result.claims)])
        verify_summary.print_parts(parts)
    if not result.ok:
        raise click.exceptions.Exit(1)
