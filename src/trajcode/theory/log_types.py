"""The method of types: what a log's counts are, and how far they lie from a source's laws.

A log is seen as K^n: its states, actions and rewards, and the state that follows each step.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from trajcode import sparse
from trajcode.columns import Array, Steps, concatenate, take_rows
from trajcode.errors import ImpossibleStepError, InputError
from trajcode.mdp.logs import Log
from trajcode.mdp.source import Source, require_source
from trajcode.memo import remembered
from trajcode.roles import TRAJECTORY_ROLES, NamedRoles
from trajcode.theory.chain import stationary, stationary_pairs
from trajcode.theory.complexity import Complexity, pair_entropies
from trajcode.theory.pricing import CUT, LAST, UNSURE, PricedLog, following_chances, price

if TYPE_CHECKING:
    from scipy.sparse import csr_array

PAIR = ("state", "action")


@dataclass(frozen=True, eq=False)
class LogType:
    """A log's distinct steps with their counts, beside the source that it is compared with.

    `rows` holds indices under `state`, `action`, `reward` (if the log has it) and `following`,
    which is I after a step that no real transition follows.
    """

    source: Source
    rows: Steps
    count: Array
    cyclic: bool = False

    @property
    def n(self) -> int:
        return int(self.count.sum())

    @property
    def states(self) -> Array:
        """[I]: the type F_S."""
        return self.pairs.sum(axis=1)

    @property
    def pairs(self) -> Array:
        """[I, J]: the joint type F_SA."""
        available = self.source.mdp.available
        return np.bincount(self._pair, self.count / self.n, available.size).reshape(available.shape)

    @property
    def policy(self) -> Array:
        """[I, J]: the conditional type Φ^π. Rows that were never visited are zero."""
        return self.pairs / np.where(self.states > 0, self.states, 1)[:, None]

    @property
    def rewards(self) -> "csr_array":
        """[I·J, K]: the conditional type Φ^R."""
        if "reward" not in self.rows:
            raise InputError("the log has no rewards")
        return self._given_pair("reward", len(self.source.mdp.reward_values))

    @property
    def transitions(self) -> "csr_array":
        """[I·J, I]: the conditional type Φ^T."""
        return self._given_pair("following", self.source.mdp.n_states)

    @cached_property
    def moved(self) -> Array:
        """For each row, how often it was followed by a real transition."""
        return self.count * (self.rows["following"] < self.source.mdp.n_states)

    @cached_property
    def transition_context(self) -> tuple[str, ...]:
        """What the following state is conditioned on: the reward too, if the source needs it."""
        return PAIR if "reward" not in self.rows or factorises(self.source) else TRAJECTORY_ROLES

    @property
    def entropy(self) -> Complexity:
        """The empirical entropies of the three conditional types, in bits a step."""
        return self._mean_bits(self._shares)

    @property
    def divergence(self) -> Complexity:
        """The three conditional divergences from the source's laws, in bits a step."""
        source, rows = self.source, self.rows
        action = source.policy.ravel()[self._pair]
        graph = source.graph(rows)
        drawn = np.append(graph.probability, 0)[graph.find_rows(rows)]
        # A step that the policy rules out is charged to the policy, and to nothing after it.
        reward = np.divide(drawn, action, out=self._shares[1].copy(), where=action > 0)
        context = source.graph(self.transition_context)
        row = context.find_rows(rows)
        move, restart = following_chances(context, row, rows["following"])
        following = np.where(row < 0, self._shares[2], move + restart)
        laws = (action, reward, following)
        return self._mean_bits([p / share for p, share in zip(laws, self._shares, strict=True)])

    @property
    def state_divergence(self) -> float:
        """D(F_S‖V). The log is V-typical with any radius of at least this."""
        return _divergence(self.states, stationary(self.source))

    @property
    def pair_divergence(self) -> float:
        """D(F_SA‖W). The log is W-typical with any radius of at least this."""
        return _divergence(self.pairs, stationary_pairs(self.source))

    def after(self, earlier: "LogType") -> "LogType":
        """The type of this log together with an earlier one of the same source."""
        rows = concatenate([earlier.rows, self.rows])
        return _tally(self.source, rows, np.append(earlier.count, self.count), self.cyclic)

    def groups(self, roles: tuple[str, ...]) -> tuple[Array, Array]:
        """`sparse.group_rows` of the rows, by those of the roles that the log has."""
        return sparse.group_rows([self.rows[role] for role in roles if role in self.rows])

    @cached_property
    def _pair(self) -> Array:
        return self.rows["state"] * self.source.mdp.n_actions + self.rows["action"]

    @cached_property
    def _shares(self) -> list[Array]:
        """For each row, the empirical probability of its action, reward and following state."""

        def share(count: Array, context: tuple[str, ...], role: str) -> Array:
            whole, part = self.groups(context)[1], self.groups((*context, role))[1]
            shares = np.bincount(part, count)[part] / np.bincount(whole, count).clip(1)[whole]
            return np.where(count > 0, shares, 1)

        return [
            share(self.count, ("state",), "action"),
            share(self.count, PAIR, "reward"),
            share(self.moved, self.transition_context, "following"),
        ]

    def _mean_bits(self, ratios: list[Array]) -> Complexity:
        terms = []
        for count, ratio in zip((self.count, self.count, self.moved), ratios, strict=True):
            with np.errstate(divide="ignore"):
                terms.append(
                    max(0.0, float(count[count > 0] @ -np.log2(ratio[count > 0])) / self.n)
                )
        return Complexity(sum(terms), *terms)

    def _given_pair(self, role: str, size: int) -> "csr_array":
        real = self.rows[role] < size
        pair, count = self._pair[real], self.count[real]
        shape = (self.source.policy.size, size)
        return sparse.matrix(
            pair, self.rows[role][real], count / np.bincount(pair, count)[pair], shape
        )


def log_type(
    source: Source, steps: Any, cyclic: bool = False, roles: NamedRoles | None = None
) -> LogType:
    """Count a log. No transition follows a truncated step, nor the last one.

    `steps` is a table of steps, which is compared with `source`.

    `cyclic` is the paper's convention, which invents one from the last state to the first.
    `roles` maps a role to its column, where the name does not tell.
    """
    source = require_source(source, "log_type")
    log = Log.of([steps], roles, one_state=source.mdp.n_states == 1)
    if len(log) == 0:
        raise InputError("a log with no steps has no type")
    return type_of(price(source, log), cyclic)


def type_of(priced: PricedLog, cyclic: bool = False) -> LogType:
    source, steps, none = priced.source, priced.steps, priced.source.mdp.n_states
    if "action" not in steps and source.mdp.n_actions > 1:
        raise InputError("the log has no actions, and a type counts them")
    steps = {"action": np.zeros_like(steps["state"]), **steps}
    rows = {role: steps[role] for role in TRAJECTORY_ROLES if role in steps}
    for role, column in rows.items():
        if column.min() < 0:
            step = (column < 0)[priced.kind].argmax()
            raise ImpossibleStepError(f"the {role} of step {step:,} is not in the model")
    cut = np.isin(priced.link, (CUT, UNSURE))
    if priced.log.derived_ends and "terminated" not in steps:
        # Such marks include terminations, whose restarts are real transitions of K^n.
        graph = source.graph(rows)
        cut &= following_chances(graph, graph.find_rows(rows), priced.following)[1] == 0
    rows["following"] = np.where(cut, none, priced.following)
    rows["following"][priced.link == LAST] = priced.first_state if cyclic else none
    return _tally(source, rows, priced.times, cyclic)


def checked_type(counts: object) -> LogType:
    if not isinstance(counts, LogType):
        raise InputError(f"pass the result of log_type(source, steps), not {type(counts).__name__}")
    return counts


@remembered
def factorises(source: Source) -> bool:
    """Whether reward and following state are independent given the pair, as the paper assumes."""
    shared = pair_entropies(source, PAIR)[1] - pair_entropies(source)[1]
    return bool(shared.max() < 1e-12)


def _tally(source: Source, rows: Steps, count: Array, cyclic: bool) -> LogType:
    first, group = sparse.group_rows(list(rows.values()))
    totals = np.bincount(group, count).astype(np.int64)
    return LogType(source, take_rows(rows, first), totals, cyclic)


def _divergence(shares: Array, law: Array) -> float:
    seen = shares > 0
    with np.errstate(divide="ignore"):
        return max(0.0, float(shares[seen] @ (np.log2(shares[seen]) - np.log2(law[seen]))))
