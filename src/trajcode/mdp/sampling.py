"""Drawing steps from a source."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps
from trajcode.errors import whole_number
from trajcode.jit import inline, kernel
from trajcode.mdp.labels import to_labels
from trajcode.mdp.model import MDP
from trajcode.roles import LOG_ROLES, TRAJECTORY_ROLES

if TYPE_CHECKING:
    from trajcode.mdp.source import Seed, Source

#: The most steps that are drawn into memory at once.
MAX_SAMPLE_STEPS = 1 << 29


def generator(seed: "Seed") -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed))


def build_table(source: "Source") -> tuple[Array, Array, Array]:
    mdp = source.mdp
    offsets = sparse.offsets(mdp.state, mdp.n_states)
    return (
        offsets,
        _running_totals(offsets, source.outcome_probability),
        _running_totals(np.array([0, mdp.n_states]), mdp.initial.copy()),
    )


def log_chunks(source: "Source", steps: int, seed: "Seed", size: int | None) -> Iterator[Steps]:
    """Runs of `size` steps of one log; with no size, the whole log."""
    steps = whole_number("steps", steps, 0, None if size else MAX_SAMPLE_STEPS)
    size = whole_number("size", size or max(steps, 1), 1, MAX_SAMPLE_STEPS)
    random, position = generator(seed), np.array([-1, 0])
    for done in range(0, max(steps, 1), size):
        count = min(size, steps - done)
        outcomes, truncated = _draw(source, count, source.mdp.time_limit or 0, position, random)
        yield {**outcome_columns(source.mdp, outcomes, LOG_ROLES), "truncated": truncated}


def trajectory(source: "Source", n: int, seed: "Seed") -> Steps:
    n = whole_number("n", n, 0, MAX_SAMPLE_STEPS)
    outcomes, _ = _draw(source, n, 0, np.array([-1, 0]), generator(seed))
    return outcome_columns(source.mdp, outcomes, TRAJECTORY_ROLES)


def _draw(
    source: "Source", count: int, time_limit: int, position: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    outcomes, truncated = np.empty(count, np.int64), np.zeros(count, bool)
    mdp = source.mdp
    _walk(
        *source.sampling_table,
        mdp.next_state,
        mdp.terminated,
        time_limit,
        position,
        random,
        outcomes,
        truncated,
    )
    return outcomes, truncated


def outcome_columns(mdp: MDP, outcomes: Array, roles: tuple[str, ...]) -> Steps:
    """The steps that these outcomes of the MDP stand for, in its labels."""
    return to_labels(mdp, {role: getattr(mdp, role).take(outcomes) for role in roles})


@kernel
def _running_totals(offsets: Array, probability: Array) -> Array:
    """Cumulative laws that end at exactly 1, so that no draw falls off the end."""
    totals = np.empty(len(probability))
    for law in range(len(offsets) - 1):
        total = 0.0
        for entry in range(offsets[law], offsets[law + 1]):
            total += probability[entry]
            totals[entry] = total
        for entry in range(offsets[law], offsets[law + 1]):
            totals[entry] /= total
    return totals


@inline
def _first_above(totals: Array, low: int, high: int, draw: float) -> int:
    """Bisection whose only branch depends on the law's size, which a processor can predict."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (totals[low + half - 1] <= draw)
        size -= half
    return low


@kernel
def _walk(
    offsets: Array,
    totals: Array,
    start_totals: Array,
    next_state: Array,
    terminated: Array,
    time_limit: int,
    position: Array,
    random: np.random.Generator,
    outcomes: Array,
    truncated: Array,
) -> None:
    """`position` carries the state (−1 between episodes) and the episode's length so far."""
    state, age = position[0], position[1]
    for step in range(len(outcomes)):
        if state < 0:
            state = _first_above(start_totals, 0, len(start_totals), random.random())
            age = 0
        outcome = _first_above(totals, offsets[state], offsets[state + 1], random.random())
        outcomes[step] = outcome
        age += 1
        truncated[step] = age == time_limit
        state = -1 if terminated[outcome] or age == time_limit else next_state[outcome]
    position[0], position[1] = state, age
