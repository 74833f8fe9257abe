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
    """Estimate a log's entropy rate, and its policy, reward and transition laws."""
    from trajcode.atomic import refuse_output
    from trajcode.mdp.estimation import likeliest_source
    from trajcode.model_files.files import save_model
    from trajcode.studies.fit_report import judge_fit
    from trajcode.studies.log_input import read_log

    if output and file.exists():
        refuse_output(output, force, [file])
    log = read_log(file, roles)
    if "state" not in log.roles:
        say("No column holds the state, so the log is taken as a bandit's; --role names one.")
    if "action" not in log.roles:
        say(
            "No column holds the action, so the log is taken as a Markov chain's; --role names one."
        )
    source = likeliest_source(log)
    report = judge_fit(source, log)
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
    rate = report.log_entropy_rate
    memory = _counted(rate.memory, "earlier step") if rate else "unknown"
    sizes = f"{_counted(report.states, 'state')}, {_counted(report.actions, 'action')}"
    print_facts(
        [
            ("roles", ", ".join(f"{role}={name}" for role, name in log.roles.items())),
            ("steps", f"{report.steps:,}"),
            ("entropy rate", rate or "unknown"),
            ("memory", memory),
            ("fitted model", f"{sizes}, {_counted(report.parameters, 'free parameter')}"),
            ("code length", f"{report.coded_bits_per_step:.4f} bits a step, of a .trj file"),
        ]
    )
    if rate and rate.memory and rate.high < report.estimated_bits_per_step:
        print_line(
            "The steps depend on more than the state, which the fitted model cannot express. "
            f"Under it the log costs {report.estimated_bits_per_step:.2f} bits a step."
        )
    if report.thin:
        print_line(
            f"The log is too thin for the fitted model to be trusted: {report.unseen_share:.1%} of "
            f"its steps are of a kind seen once, and {report.steps:,} steps must settle "
            f"{report.parameters:,} parameters."
        )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
