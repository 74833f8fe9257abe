"""trajcode explore"""

from pathlib import Path

import click

from trajcode.cli import console, options

_FRONTIER_POINTS = 30


def _numbers(context: click.Context, _: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise click.BadParameter("write numbers between commas, such as 1,0.1", context) from None


@click.command("explore")
@click.argument("model")
@click.option("--softmax", is_flag=True, help="Sweep β over a range that suits the model.")
@click.option("--beta", metavar="B,...", callback=_numbers, help="Values of β, for softmax.")
@click.option("--epsilon", metavar="E,...", callback=_numbers, help="Values of ε, for ε-greedy.")
@click.option("--bits", type=float, help="Find the β or ε at which ψ is this.")
@click.option("--learn", is_flag=True, help="Follow Q-learning, with the values as its schedule.")
@click.option("--frontier", is_flag=True, help="Find the fewest bits that each value allows.")
@click.option(
    "--points",
    type=click.IntRange(2),
    help=f"The most rows for the frontier.  [default: {_FRONTIER_POINTS}]",
)
@click.option(
    "--steps",
    type=click.IntRange(0),
    help="Of each log that is coded, or of the learning run.  [default: 100000, or 1000000]",
)
@click.option("--stages", type=click.IntRange(1), help="Rows for the learning run.  [default: 20]")
@click.option("--rate", metavar="R,...", callback=_numbers, help="Learning rate.  [default: 0.1]")
@options.discount
@options.seed
@click.option("--report", type=options.PATH, help="Write an HTML page with plots.")
@options.force
@options.as_json
def command(
    model: str,
    softmax: bool,
    beta: list[float] | None,
    epsilon: list[float] | None,
    bits: float | None,
    learn: bool,
    frontier: bool,
    points: int | None,
    steps: int | None,
    stages: int | None,
    rate: list[float] | None,
    discount: float,
    seed: int,
    report: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show what exploring costs in bits.

    It sweeps ε, or β, for policies on MODEL's optimal Q. With --learn it follows a run of
    Q-learning, in which ε falls from 1 to 0.1 unless --epsilon or --beta gives a schedule. With
    --frontier it finds the policies whose trajectories take the fewest bits for their value.
    """
    values = beta or epsilon
    if frontier and (values or softmax or learn or bits is not None or steps is not None):
        raise click.UsageError("--frontier does not go with the options of a sweep or of --learn")
    if points and not frontier:
        raise click.UsageError("--points needs --frontier")
    if epsilon and (beta or softmax):
        raise click.UsageError("--epsilon does not go with --beta or --softmax")
    if bits is not None and (values or learn):
        raise click.UsageError("--bits does not go with --beta, --epsilon or --learn")
    if (stages or rate) and not learn:
        raise click.UsageError("--stages and --rate need --learn")
    if learn and softmax and not beta:
        raise click.UsageError("learning by softmax needs a schedule, such as --beta 0,5")

    from trajcode.cli import explore_views as views
    from trajcode.cli.html_report import HtmlReport
    from trajcode.cli.model_argument import input_files, open_model
    from trajcode.mdp.families import EPSILON_GREEDY, SOFTMAX
    from trajcode.mdp.planning import optimal_q
    from trajcode.mdp.source import mdp_of
    from trajcode.studies.explore import follow_learning, sweep, sweep_tradeoffs
    from trajcode.theory.frontier import frontier as find_frontier
    from trajcode.theory.sensitivity import parameter_for_bits

    page = (
        HtmlReport(f"Exploration in {model}", report, force, input_files(model)) if report else None
    )
    mdp, family = mdp_of(open_model(model)), SOFTMAX if beta or softmax else EPSILON_GREEDY
    view: views.View
    with console.progress("Exploring"):
        if frontier:
            most = points or _FRONTIER_POINTS
            vertices = find_frontier(mdp, discount, max_points=most)
            sweeps = sweep_tradeoffs(mdp, discount) if page or as_json else {}
            # Up to two of the points that were found may only have tied with the ends.
            view = views.FrontierView(vertices, sweeps, complete=len(vertices) < most - 2)
        elif learn:
            run = follow_learning(
                mdp,
                1_000_000 if steps is None else steps,
                stages or 20,
                beta=beta,
                epsilon=None if beta else epsilon or (1, 0.1),
                rate=rate or 0.1,
                discount=discount,
                seed=seed,
            )
            view = views.LearningView(family.symbol, run)
        else:
            if bits is not None:
                values = [parameter_for_bits(mdp, optimal_q(mdp, discount), bits, family.parameter)]
            steps = 100_000 if steps is None else steps
            swept = sweep(mdp, family.parameter, values, discount=discount, steps=steps, seed=seed)
            view = views.SweepView(family.symbol, sorted(swept, key=lambda p: p.parameter))
    if page:
        page.text(view.legend)
        view.plot(page)
        page.table(*views.table(view))
        page.write()
    if as_json:
        facts = {"model": model, "discount": discount, "points": view.points}
        more = {"sweeps": sweeps} if frontier else {"parameter": family.parameter}
        console.print_json(facts | more)
    else:
        console.print_table(*views.table(view))
        click.echo(f"\n{click.wrap_text(view.legend, 88)}")
    if isinstance(view, views.FrontierView):
        return
    if refused := [f"{point.parameter:g}" for point in view.points if point.psi is None]:
        console.say(
            f"The chain mixes too slowly to solve at {family.symbol} = {', '.join(refused)}."
        )
