"""D4RL's layout: flat arrays with one row a step."""

from collections.abc import Iterable, Iterator

from trajcode.columns import Steps
from trajcode.exports.transitions import Transitions, info_name


def d4rl_steps(runs: Iterable[Transitions]) -> Iterator[Steps]:
    for run in runs:
        yield {
            **{f"observations{suffix}": part for suffix, part in run.observations.items()},
            **{f"actions{suffix}": part for suffix, part in run.actions.items()},
            "rewards": run.rewards,
            **{f"next_observations{s}": part for s, part in run.next_observations.items()},
            "terminals": run.terminals,
            "timeouts": run.timeouts,
            **{info_name(name): column for name, column in run.others.items()},
        }
