"""trajcode fit"""

from pathlib import Path

import click

from trajcode.cli import options
from trajcode.cli.console import print_facts, print_json, print_line, say


@click.command("fit")
@click.argument("file", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="Save the model as .npz, .json or .csv.")
@options.roles
@options.force
@options.as_json
def command(
    file: Path, output: Path | None, roles: dict[str, str], force: bool, as_json: bool
) -> None:
    """Estimate the policy, reward and transition laws of a log."""
    from trajcode.api import load_steps
    from trajcode.atomic import refuse_output
    from trajcode.mdp.estimation import estimate
    from trajcode.mdp.labels import role_columns
    from trajcode.model_files.files import save_model
    from trajcode.roles import find_roles
    from trajcode.studies.fitting import judge_fit

    steps = load_steps(file)
    if output:
        refuse_output(output, force, [file])
    found = find_roles(steps, roles)
    if "state" not in found:
        say("No column holds the state, so the log is taken as a bandit's; --role names one.")
    columns = role_columns(steps, roles, one_state=True)
    source = estimate(columns)
    report = judge_fit(source, columns)
    if report.left_out_rows:
        say(
            f"Left out {report.left_out_rows:,} of {report.left_out_rows + report.steps:,} rows, "
            "which lack a state, an action, a reward or a next state."
        )
    if output:
        save_model(source, output, force, [file])
        say(f"Saved {output}.")
    if as_json:
        print_json(report)
        return
    print_facts(
        [
            ("roles", ", ".join(f"{role}={name}" for role, name in found.items())),
            ("steps", f"{report.steps:,}"),
            (
                "model",
                f"{report.states:,} states, {report.actions:,} actions, "
                f"{report.parameters:,} free parameters",
            ),
            ("entropy rate", f"{report.entropy_rate:.4f} bits a step, of the fitted source"),
            ("entropy estimate", f"{report.estimated_bits_per_step:.4f} bits a step, of this log"),
            ("code length", f"{report.coded_bits_per_step:.4f} bits a step, learning included"),
        ]
    )
    if report.thin:
        print_line(
            f"The log is too thin for the estimate to mean much: {report.unseen_share:.1%} of its "
            f"steps are of a kind seen once, and {report.steps:,} steps must settle "
            f"{report.parameters:,} parameters. Expect the true entropy to be higher."
        )
