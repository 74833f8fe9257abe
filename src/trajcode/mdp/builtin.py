"""Models that need no extra."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from trajcode.errors import InputError, number_between, whole_number
from trajcode.mdp.checks import real_array
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Source, require_source

_MAX_OUTCOMES = 100_000_000


def gridworld(size: int = 5, slip: float = 0.2) -> MDP:
    """A square grid, from the top left corner to the bottom right, at a reward of −1 a step.

    The grid has `size` cells on each side.

    The actions are up, right, down and left. With probability `slip` the agent goes to one side.
    """
    size = whole_number("size", size, 2, 2000)
    slip = number_between("slip", slip, 0, 1)
    goal = size * size - 1
    state, action, turn = (axis.ravel() for axis in np.indices((goal, 4, 3)))
    heading = (action + turn - 1) % 4
    row = np.clip(state // size + np.array([-1, 0, 1, 0])[heading], 0, size - 1)
    column = np.clip(state % size + np.array([0, 1, 0, -1])[heading], 0, size - 1)
    return MDP.from_outcomes(
        initial=np.arange(goal + 1) == 0,
        state=state,
        action=action,
        probability=np.array([slip / 2, 1 - slip, slip / 2])[turn],
        next_state=row * size + column,
        reward=-1.0,
        terminated=row * size + column == goal,
    )


def riverswim(states: int = 6) -> MDP:
    """RiverSwim, a row of `states` states that is hard to explore.

    Drifting left (action 0) is sure, and pays 5 at the bank. Swimming right (action 1) mostly
    fails, and pays 10,000 for holding on at the far end.
    """
    states = whole_number("states", states, 2, 1_000_000)
    last = states - 1
    outcomes = [(0, 1, 0.7, 0, 0), (0, 1, 0.3, 1, 0)]
    outcomes += [(last, 1, 0.7, last - 1, 0), (last, 1, 0.3, last, 10_000)]
    outcomes += [(state, 0, 1.0, max(state - 1, 0), 5 * (state == 0)) for state in range(states)]
    for shift, chance in ((-1, 0.1), (0, 0.6), (1, 0.3)):
        outcomes += [(state, 1, chance, state + shift, 0) for state in range(1, last)]
    state, action, probability, next_state, reward = np.array(outcomes).T
    return MDP.from_outcomes(
        initial=(np.arange(states) < 2) / 2,
        state=state,
        action=action,
        probability=probability,
        next_state=next_state,
        reward=reward,
    )


def bandit(means: Sequence[float] = (0.2, 0.5, 0.8)) -> MDP:
    """One state, and an arm for each of the `means`, which pays 1 with that probability."""
    wins = np.array([number_between("an arm's mean", mean, 0, 1) for mean in means])
    return MDP.from_arrays(
        initial=[1.0],
        transitions=np.ones((1, len(wins), 1)),
        reward_values=[0, 1],
        reward_probs=np.stack([1 - wins, wins], axis=1)[None],
    )


def markov_chain(
    transitions: ArrayLike, initial: ArrayLike | None = None, state_labels: ArrayLike | None = None
) -> Source:
    """A plain Markov chain, as a source with one action and no rewards.

    `transitions[i, j]` is the probability of going from state i to state j. The start law
    `initial` is uniform by default. With `state_labels`, logs hold those in place of indices.
    """
    law = real_array("transitions", transitions, 2)
    start = np.ones(len(law)) / len(law) if initial is None else initial
    chain = MDP.from_arrays(initial=start, transitions=law, state_labels=state_labels)
    return require_source(chain, "markov_chain")


def random_mdp(states: int = 100, actions: int = 4, branching: int = 10, seed: int = 0) -> MDP:
    """A random MDP whose episodes never end.

    It has `states` states and `actions` actions. Each action draws `branching` next states, a
    uniformly random law over them, and a reward of 0 or 1 for each. `seed` fixes the draws.
    """
    pairs = whole_number("states", states, 1) * whole_number("actions", actions, 1)
    count = pairs * whole_number("branching", branching, 1)
    whole_number("states × actions × branching", count, 1, _MAX_OUTCOMES)
    random = np.random.default_rng(whole_number("seed", seed))
    pair = np.repeat(np.arange(pairs), branching)
    return MDP.from_outcomes(
        initial=np.full(states, 1 / states),
        state=pair // actions,
        action=pair % actions,
        probability=random.dirichlet(np.ones(branching), pairs).ravel(),
        next_state=random.integers(states, size=count),
        reward=random.integers(2, size=count),
    )


BUILT_IN: dict[str, Callable[..., MDP]] = {
    "gridworld": gridworld,
    "riverswim": riverswim,
    "bandit": lambda *means: bandit(means) if means else bandit(),
    "random": random_mdp,
}


def built_in(name: str, arguments: Sequence[object], options: dict[str, object]) -> MDP:
    try:
        return BUILT_IN[name](*arguments, **options)
    except TypeError as error:
        raise InputError(f"wrong options for the model {name}: {error}") from error
