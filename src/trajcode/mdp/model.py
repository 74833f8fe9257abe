"""A finite MDP, stored as a sparse list of outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import LimitError, ModelError, whole_number
from trajcode.mdp import checks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_PAIRS = 1 << 28


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A start law and, for each state and action, a law of (reward, next state, terminated).

    Build one with a `from_` method. The outcome arrays are read-only, hold no duplicates and no
    zeros, and are sorted by state, action, reward, next state and terminated. A pair of state and
    action with no outcomes is unavailable. With labels, logs hold `state_labels[i]` for state i.
    """

    initial: Array
    n_actions: int
    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    probability: Array
    time_limit: int | None = None
    state_labels: Array | None = None
    action_labels: Array | None = None

    def __post_init__(self) -> None:
        # Tables built from a model are cached, so it must not change.
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, {len(self.state)} outcomes)"

    @classmethod
    def from_outcomes(
        cls,
        *,
        initial: ArrayLike,
        state: ArrayLike,
        action: ArrayLike = 0,
        probability: ArrayLike,
        next_state: ArrayLike,
        reward: ArrayLike = 0.0,
        terminated: ArrayLike = False,
        n_actions: int | None = None,
        time_limit: int | None = None,
        state_labels: ArrayLike | None = None,
        action_labels: ArrayLike | None = None,
    ) -> "MDP":
        """Build from a list of outcomes. Duplicates are merged.

        `initial[I]` is the start law. Entry k of the other arrays says that `action[k]` in
        `state[k]` leads with `probability[k]` to `next_state[k]`, pays `reward[k]`, and ends the
        episode if `terminated[k]`. A single value stands for a whole array. `n_actions` is needed
        only if the last actions have no outcomes. `time_limit` is the most steps in an episode.
        `state_labels[I]` and `action_labels[J]` are what logs hold in place of indices.
        """
        start = checks.start_law(initial)
        given = checks.outcomes(
            len(start), state, action, reward, next_state, terminated, probability
        )
        least_actions = int(given["action"].max()) + 1
        n_actions = whole_number("n_actions", n_actions or least_actions, least_actions)
        if len(start) * n_actions > MAX_PAIRS:
            raise LimitError(
                f"{len(start):,} states with {n_actions:,} actions is past the limit of "
                f"{MAX_PAIRS:,} pairs"
            )
        states = checks.labels("state_labels", state_labels, len(start))
        actions = checks.labels("action_labels", action_labels, n_actions)

        pairs, law = np.unique(given["state"] * n_actions + given["action"], return_inverse=True)

        def place(number: int) -> str:
            i, j = divmod(int(pairs[number]), n_actions)
            return f"state {checks.name_of(i, states)}, action {checks.name_of(j, actions)}"

        weight = checks.normalise(given.pop("probability"), law, place)
        kept = {name: column[weight > 0] for name, column in given.items()}
        first, group = sparse.group_rows(list(kept.values()))
        mdp = cls(
            initial=start,
            n_actions=n_actions,
            **{name: column[first] for name, column in kept.items()},
            probability=np.bincount(group, weight[weight > 0]),
            time_limit=None if time_limit is None else whole_number("time_limit", time_limit, 1),
            state_labels=states,
            action_labels=actions,
        )
        stuck = mdp.first_reached(np.bincount(mdp.state, minlength=len(start)) == 0, slice(None))
        if stuck is not None:
            raise ModelError(
                f"state {stuck} can be reached but has no actions: give it outcomes, or mark the "
                "steps that enter it as terminated"
            )
        return mdp

    @classmethod
    def from_arrays(
        cls,
        *,
        initial: ArrayLike,
        transitions: ArrayLike,
        reward_values: ArrayLike | None = None,
        reward_probs: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        terminal_states: Sequence[int] | Array = (),
        **options: Any,
    ) -> "MDP":
        """Build from the start law `initial[I]` and `transitions[I, J, I]`.

        Give either `reward_values[K]` with `reward_probs[I, J, K]`, or `rewards[I, J]` or
        `rewards[I, J, I]`. Entering one of the `terminal_states` ends the episode. `options` are
        the time limit and the labels of `from_outcomes`.

        For a plain Markov chain, leave the action's axis out of every array. It has one action, and
        needs no rewards.
        """
        from trajcode.mdp.dense import dense_outcomes

        outcomes = dense_outcomes(
            initial, transitions, reward_values, reward_probs, rewards, terminal_states
        )
        return cls.from_outcomes(**outcomes, **options)

    @classmethod
    def from_mdptoolbox(
        cls, transitions: Any, rewards: Any, initial: ArrayLike | None = None, **options: Any
    ) -> "MDP":
        """Build from pymdptoolbox's arrays P and R, in which the action comes first.

        `transitions` is [J, I, I], or a list of J matrices, which may be sparse. `rewards` is [I],
        [I, J], or in the form of the transitions. The start law `initial[I]` is uniform by default.
        `options` are the time limit and the labels of `from_outcomes`.
        """
        from trajcode.mdp.toolbox import toolbox_outcomes

        return cls.from_outcomes(**toolbox_outcomes(transitions, rewards, initial), **options)

    @classmethod
    def from_gymnasium(cls, env: Any, **options: Any) -> "MDP":
        """Build from a toy-text environment, or from its id and the options of `gymnasium.make`."""
        from trajcode.mdp.toy_text import toy_text_outcomes

        return cls.from_outcomes(**toy_text_outcomes(env, options))

    @property
    def n_states(self) -> int:
        return len(self.initial)

    @cached_property
    def pair(self) -> Array:
        """For each outcome, `state * n_actions + action`."""
        return self.state * self.n_actions + self.action

    @cached_property
    def pair_offsets(self) -> Array:
        """The outcomes of pair p are those from `pair_offsets[p]` to `pair_offsets[p + 1]`."""
        return sparse.offsets(self.pair, self.n_states * self.n_actions)

    @cached_property
    def available(self) -> Array:
        """[I, J]: whether the action can be taken in the state."""
        available = np.zeros((self.n_states, self.n_actions), bool)
        available[self.state, self.action] = True
        return available

    @cached_property
    def reward_values(self) -> Array:
        """The K distinct rewards, in rising order."""
        return np.unique(self.reward)

    @cached_property
    def mean_reward(self) -> Array:
        """[I, J]: the expected reward, and zero where the action is unavailable."""
        totals = np.bincount(self.pair, self.probability * self.reward, self.available.size)
        return totals.reshape(self.available.shape)

    @cached_property
    def continuation(self) -> "csr_array":
        """[I·J, I]: the probability of going on to each state without terminating."""
        going = ~self.terminated
        shape = (self.available.size, self.n_states)
        return sparse.matrix(
            self.pair[going], self.next_state[going], self.probability[going], shape
        )

    def reachable(self, outcomes: Array | slice) -> Array:
        """[I]: the states in which an agent can come to act, if only these outcomes happen."""
        going = ~self.terminated[outcomes]
        return sparse.reachable(
            self.initial > 0, self.state[outcomes][going], self.next_state[outcomes][going]
        )

    def first_reached(self, states: Array, outcomes: Array | slice) -> str | None:
        """The name of the first of the marked states that is reachable, if any is."""
        entered = self.initial > 0
        entered[self.next_state[outcomes][~self.terminated[outcomes]]] = True
        if not (states & entered).any():
            return None
        reached = np.flatnonzero(states & self.reachable(outcomes))
        return checks.name_of(int(reached[0]), self.state_labels) if len(reached) else None


def require_mdp(model: object, purpose: str) -> MDP:
    if isinstance(model, MDP):
        return model
    hint = ": pass its .mdp" if hasattr(model, "mdp") else ""
    raise ModelError(f"{purpose} takes an MDP, not {type(model).__name__}{hint}")
