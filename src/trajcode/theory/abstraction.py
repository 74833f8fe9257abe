"""State abstractions that hold across a distribution of MDPs, found from samples (Abel)."""

import bisect
import inspect
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincc

from trajcode import sparse
from trajcode.columns import Array, Steps
from trajcode.errors import InputError, ModelError, number_between, whole_number
from trajcode.mdp.labels import role_columns, to_indices
from trajcode.mdp.model import MDP
from trajcode.mdp.planning import DEFAULT_DISCOUNT, optimal_q
from trajcode.mdp.policies import greedy
from trajcode.theory.returns import value_loss

#: Gives each state a key, [I] or [I, k]. States with equal keys may merge, which is transitive.
Predicate = Callable[[MDP], ArrayLike]


def abstraction_sample_size(states: int, delta: float, eta: float) -> int:
    """How many sampled MDPs give, with probability 1 − η, an abstraction that fails on at most δ.

    `states` is the number of states, I. `delta` is the share of fresh MDPs on which the abstraction
    may fail, and `eta` is the chance that it fails on more.

    While it fails on more, each sample splits it with probability above δ, and I − 1 splits leave
    nothing merged. So this is the least m with Pr(Binomial(m, δ) ≤ I − 2) ≤ η.
    """
    splits = whole_number("states", states, 1, 10**9) - 1
    delta, eta = number_between("delta", delta, 1e-9, 1), number_between("eta", eta, 1e-300, 1)
    if splits == 0 or eta == 1:
        return 0
    enough = math.ceil(2 / delta * (splits - math.log(eta)))

    def suffices(samples: int) -> bool:
        return bool(betaincc(splits, samples - splits + 1, delta) <= eta)

    return bisect.bisect_left(range(enough), True, lo=splits, key=suffices)


def same_q(width: float, discount: float = DEFAULT_DISCOUNT) -> Predicate:
    """States whose Q* round to the same multiples of `width`. Mere nearness is not transitive.

    It is a predicate for `state_abstraction`. `discount` is that of Q*.
    """
    width = number_between("width", width, 1e-12, sys.float_info.max)
    return lambda mdp: np.round(optimal_q(mdp, discount) / width)


def same_best_actions(discount: float = DEFAULT_DISCOUNT) -> Predicate:
    """States with the same optimal actions.

    It is a predicate for `state_abstraction`. `discount` is that of Q*.
    """
    return lambda mdp: greedy(optimal_q(mdp, discount)) > 0


@dataclass(frozen=True, eq=False)
class Abstraction:
    """A partition of the states: `cluster[i]` is the abstract state of state i."""

    cluster: Array
    predicate: Predicate

    @property
    def size(self) -> int:
        return int(self.cluster.max()) + 1

    def holds_in(self, mdp: MDP) -> bool:
        """Whether the predicate allows every merge in this MDP."""
        return self.refined_by(mdp).size == self.size

    def refined_by(self, mdp: MDP) -> "Abstraction":
        """Only the merges that this MDP allows too. Merged states have the same actions."""
        self._check(mdp)
        keys = np.asarray(self.predicate(mdp))
        if keys.ndim not in (1, 2) or len(keys) != mdp.n_states:
            raise InputError(f"the predicate must give a key for each state, not {keys.shape}")
        columns = [self.cluster, *mdp.available.T, *keys.reshape(len(keys), -1).T]
        return Abstraction(sparse.group_rows(columns)[1], self.predicate)

    def abstract_mdp(self, mdp: MDP) -> MDP:
        """Each cluster behaves as one of its states, drawn uniformly at every step."""
        self._check(mdp)
        pair = self.cluster[mdp.state] * mdp.n_actions + mdp.action
        return MDP.from_outcomes(
            initial=np.bincount(self.cluster, mdp.initial),
            state=self.cluster[mdp.state],
            action=mdp.action,
            probability=mdp.probability / np.bincount(pair, mdp.probability)[pair],
            next_state=self.cluster[mdp.next_state],
            reward=mdp.reward,
            terminated=mdp.terminated,
            n_actions=mdp.n_actions,
            time_limit=mdp.time_limit,
            action_labels=mdp.action_labels,
        )

    def value_loss(self, mdp: MDP, discount: float = DEFAULT_DISCOUNT) -> float:
        """What the abstract MDP's optimal policy loses in this one."""
        q = optimal_q(self.abstract_mdp(mdp), discount)[self.cluster]
        return value_loss(mdp, greedy(np.where(mdp.available, q, -np.inf)), discount)

    def abstract_steps(self, mdp: MDP, steps: Any) -> Steps:
        """The role columns of a log of this MDP, with clusters in place of states."""
        self._check(mdp)
        columns, indices = role_columns(steps), to_indices(mdp, steps)
        for role in {"state", "next_state"} & {*columns}:
            if (indices[role] < 0).any():
                raise InputError(
                    f"the {role} of step {indices[role].argmin():,} is not in the model"
                )
            columns[role] = self.cluster[indices[role]]
        return columns

    def _check(self, mdp: MDP) -> None:
        if not isinstance(mdp, MDP) or mdp.n_states != len(self.cluster):
            raise ModelError(
                f"the abstraction is of MDPs of {len(self.cluster)} states, not {mdp!r}"
            )


def state_abstraction(mdps: Iterable[MDP], predicate: Predicate) -> Abstraction:
    """The merges that the predicate allows in every one of the MDPs.

    `mdps` share their states and actions. `predicate` takes an MDP and gives each state a key;
    states with equal keys may be merged.
    """
    family = checked_family(mdps)
    try:
        inspect.signature(predicate).bind(family[0])
    except TypeError:
        raise InputError(
            "the predicate takes an MDP and gives each state a key, as same_q(0.01) does"
        ) from None
    abstraction = Abstraction(np.zeros(family[0].n_states, np.int64), predicate)
    for mdp in family:
        abstraction = abstraction.refined_by(mdp)
    return abstraction


def checked_family(mdps: Iterable[MDP]) -> list[MDP]:
    family = list(mdps) if isinstance(mdps, Iterable) else []
    if not family or not all(isinstance(mdp, MDP) for mdp in family):
        raise ModelError("a family is a list of one or more MDPs")
    if len({mdp.available.shape for mdp in family}) > 1:
        raise ModelError("the MDPs of a family must have the same states and actions")
    return family
