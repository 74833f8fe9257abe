"""trajcode model"""

from pathlib import Path

import click

from trajcode.cli import options
from trajcode.cli.console import print_facts, print_json, say


@click.command("model")
@click.argument("model")
@options.policy
@options.discount
@click.option("-o", "--output", type=options.PATH, help="Save it as .npz, .json or .csv.")
@options.force
@options.as_json
def command(
    model: str, policy: str | None, discount: float, output: Path | None, force: bool, as_json: bool
) -> None:
    """Describe a model, or save it.

    MODEL is a model file, a Gymnasium id, or one of gridworld, riverswim, bandit and random.
    Options follow a colon: gridworld:8,slip=0.1, random:1000 or FrozenLake-v1:map_name=8x8.
    """
    from trajcode.cli.model_argument import input_files, open_model
    from trajcode.mdp.source import Source, mdp_of, require_source
    from trajcode.model_files.files import save_model
    from trajcode.theory.complexity import stochastic_complexity
    from trajcode.theory.episode_costs import time_limited_rate

    opened = open_model(model, policy, discount)
    if output:
        save_model(opened, output, force, input_files(model, policy))
        say(f"Saved {output}.")
    mdp = mdp_of(opened)
    report = {
        "states": mdp.n_states,
        "actions": mdp.n_actions,
        "rewards": len(mdp.reward_values),
        "outcomes": len(mdp.state),
        "start_states": int((mdp.initial > 0).sum()),
        "episodic": bool(mdp.terminated.any()),
        "time_limit": mdp.time_limit,
        "has_policy": isinstance(opened, Source),
    }
    psi = limited = None
    if isinstance(opened, Source) or mdp.n_actions == 1:
        source = require_source(opened, "model")
        psi, limited = stochastic_complexity(source), time_limited_rate(source)
    if as_json:
        print_json({**report, "entropy_rate": psi, "time_limited_rate": limited})
        return
    words = {True: "yes", False: "no", None: "none"}
    facts: list[tuple[str, object]] = [
        (name.replace("_", " "), f"{value:,}" if type(value) is int else words[value])  # type: ignore[index]
        for name, value in report.items()
    ]
    if psi:
        terms = f"policy {psi.policy:.4f}, reward {psi.reward:.4f}, transition {psi.transition:.4f}"
        facts.append(("entropy rate", f"{psi.total:.4f} bits a step ({terms})"))
    if limited is not None:
        cost = f"{limited:.4f} bits a step, for a log cut every {mdp.time_limit:,} steps at most"
        facts.append(("with time limit", cost))
    print_facts(facts)
