"""Γ: an MDP under a policy."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from trajcode import sparse
from trajcode.columns import Array, Steps
from trajcode.errors import ModelError
from trajcode.mdp.graph import Graph
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.policies import checked_policy
from trajcode.roles import LOG_ROLES, TRAJECTORY_ROLES

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Seed = int | np.random.Generator | None


class Source:
    """An MDP with a policy, `policy[i, j]` being the probability of action j in state i."""

    def __init__(self, mdp: MDP, policy: ArrayLike) -> None:
        require_mdp(mdp, "Source")
        table = checked_policy(mdp, policy)
        table.flags.writeable = False
        self._set(mdp, table.ravel()[mdp.pair])
        vars(self)["_policy"] = table

    @classmethod
    def of_outcomes(cls, mdp: MDP, action_probability: Array) -> "Source":
        """From the probability of each outcome's action, unchecked. No [I, J] table is made."""
        source = cls.__new__(cls)
        source._set(mdp, action_probability)
        return source

    def _set(self, mdp: MDP, action_probability: Array) -> None:
        self._mdp = mdp
        #: For each outcome of the MDP, the probability of its action in its state.
        self.action_probability = action_probability
        self._graphs: dict[tuple[str, ...], Graph] = {}

    def __repr__(self) -> str:
        return f"Source({self.mdp!r})"

    @property
    def mdp(self) -> MDP:
        return self._mdp

    @property
    def policy(self) -> Array:
        return self._policy

    @cached_property
    def _policy(self) -> Array:
        table = np.zeros((self.mdp.n_states, self.mdp.n_actions))
        table[self.mdp.state, self.mdp.action] = self.action_probability
        table.flags.writeable = False
        return table

    @property
    def alphabet_size(self) -> int:
        """|𝒦| = I·J·K, impossible triples included."""
        return self.mdp.n_states * self.mdp.n_actions * len(self.mdp.reward_values)

    def graph(self, roles: Iterable[str] = TRAJECTORY_ROLES) -> Graph:
        """The walk as the states, the actions and these columns show it. By default, K^n."""
        return self.view({"action", *roles})

    def view(self, roles: Iterable[str]) -> Graph:
        """The walk as the states and these columns show it, which may leave the actions hidden."""
        shown = {"state", *roles}
        key = tuple(role for role in LOG_ROLES if role in shown)
        if key not in self._graphs:
            self._graphs[key] = Graph.of(self.mdp, self.outcome_probability, key)
        return self._graphs[key]

    @cached_property
    def outcome_probability(self) -> Array:
        """For each outcome of the MDP, its probability given the state alone."""
        return self.action_probability * self.mdp.probability

    @cached_property
    def reachable(self) -> Array:
        """[I]: the states in which the agent can come to act."""
        return self.mdp.reachable(self.outcome_probability > 0)

    @cached_property
    def continuation(self) -> "csr_array":
        """[I, I]: moves that do not terminate. The chain is this plus termination ⊗ initial."""
        mdp, mass = self.mdp, self.outcome_probability
        going = (mass > 0) & ~mdp.terminated
        shape = (mdp.n_states, mdp.n_states)
        return sparse.matrix(mdp.state[going], mdp.next_state[going], mass[going], shape)

    @cached_property
    def termination(self) -> Array:
        """[I]: the probability that the step from each state ends the episode."""
        ending = self.outcome_probability * self.mdp.terminated
        return np.bincount(self.mdp.state, ending, self.mdp.n_states)

    def sample(self, steps: int, seed: Seed = None) -> Steps:
        """A log with all six roles, which obeys the MDP's time limit."""
        from trajcode.mdp import sampling

        return next(sampling.log_chunks(self, steps, seed, None))

    def sample_chunks(self, steps: int, seed: Seed = None, size: int = 1 << 20) -> Iterator[Steps]:
        """The log of `sample`, in runs of `size` steps, so that it need not fit in memory."""
        from trajcode.mdp import sampling

        return sampling.log_chunks(self, steps, seed, size)

    def trajectory(self, n: int, seed: Seed = None) -> Steps:
        """One draw of K^n: n states, actions and rewards, with no time limit."""
        from trajcode.mdp import sampling

        return sampling.trajectory(self, n, seed)

    @cached_property
    def sampling_table(self) -> tuple[Array, Array, Array]:
        """The outcomes of each state, and running totals of their laws and of the start law."""
        from trajcode.mdp import sampling

        return sampling.build_table(self)


Model = MDP | Source


def mdp_of(model: MDP | Source) -> MDP:
    return model.mdp if isinstance(model, Source) else model


def require_source(model: object, purpose: str) -> Source:
    """Check an argument that must have a policy. An MDP with one action, a chain, needs none."""
    if isinstance(model, Source):
        return model
    if isinstance(model, MDP) and model.n_actions == 1:
        return Source.of_outcomes(model, np.ones(len(model.state)))
    if isinstance(model, MDP):
        raise ModelError(f"{purpose} needs a policy: pass Source(mdp, policy)")
    raise ModelError(f"{purpose} needs a Source, not {type(model).__name__}")
