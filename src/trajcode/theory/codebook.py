"""The fewest bits that buy ε-optimal behaviour over a family of MDPs (Abel).

The bits name one entry of a codebook of deterministic policies, so this is partial set cover.
"""

import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import InputError, number_between
from trajcode.mdp import checks
from trajcode.mdp.model import MDP
from trajcode.mdp.planning import optimal_q
from trajcode.theory.abstraction import checked_family
from trajcode.theory.returns import best_values, discounted_totals

# An exact answer lists every policy that might serve, and tries each on the outcomes of its MDPs.
_MAX_POLICIES, _MAX_WORK = 100_000, 3 * 10**7
_MAX_COVER_ENTRIES, _MAX_NODES = 100_000, 1000
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Codebook:
    """If `exact` is false, its size and its bits are only upper bounds on the least."""

    policies: Array  # [size, I, J], each row with one certain action.
    bits: int
    exact: bool
    choice: Array  # For each MDP, a policy that is ε-optimal in it, or −1.


def policy_codebook(
    mdps: Iterable[MDP],
    weights: ArrayLike | None = None,
    discount: float = 0.9,
    epsilon: float = 0.1,
    delta: float = 0.05,
) -> Codebook:
    """The fewest policies such that MDPs of weight 1 − δ each have one with value loss ≤ ε.

    `mdps` share their states and actions, and `weights` are in proportion to their probabilities.
    `epsilon` is the value loss that is allowed, at this `discount`. `delta` is the weight of the
    MDPs that may go without a policy.
    """
    family = checked_family(mdps)
    shares = _shares(weights, len(family))
    epsilon = number_between("epsilon", epsilon, 0, sys.float_info.max)
    delta = number_between("delta", delta, 0, 1) + 1e-12
    qs = [optimal_q(mdp, discount) for mdp in family]
    floors = [best_values(q) - epsilon - _ROUNDING * np.abs(best_values(q)).max() for q in qs]
    # V^π(s) ≤ Q*(s, π(s)), so no other action can be part of an ε-optimal policy.
    allowed = [q >= floor[:, None] for q, floor in zip(qs, floors, strict=True)]
    # Where an MDP has no actions, it goes along with whatever the others need.
    wanted = np.any(allowed, axis=0)
    wanted[:, 0] |= ~wanted.any(axis=1)
    allowed = [np.where(table.any(axis=1, keepdims=True), table, wanted) for table in allowed]
    candidates, complete = _candidates(family, qs, allowed)
    serves = np.array(
        [_serves(*each, candidates, discount) for each in zip(family, allowed, floors, strict=True)]
    )
    distinct = np.unique(np.packbits(serves, axis=0), axis=1, return_index=True)[1]
    chosen, smallest = _cover(serves[:, distinct], shares, delta)
    actions, served = candidates[distinct[chosen]], serves[:, distinct[chosen]]
    return Codebook(
        policies=np.eye(family[0].n_actions)[actions],
        bits=(len(chosen) - 1).bit_length(),
        exact=len(chosen) == 1 or (complete and smallest),
        choice=np.where(served.any(axis=1), served.argmax(axis=1), -1),
    )


def _shares(weights: ArrayLike | None, count: int) -> Array:
    given = np.ones(count) if weights is None else checks.real_array("weights", weights, 1)
    if len(given) != count or not (given >= 0).all() or not 0 < given.sum() < np.inf:
        raise InputError(f"weights must be {count} numbers, none negative and not all zero")
    return given / given.sum()


def _candidates(family: list[MDP], qs: list[Array], allowed: list[Array]) -> tuple[Array, bool]:
    """[policies, I] of actions, and whether they include all that serve any of the MDPs."""

    def count(tables: list[Array]) -> float:
        return sum(2 ** min(np.log2(table.sum(axis=1)).sum(), 99) for table in tables)

    tables = min(allowed, [np.any(allowed, axis=0)], key=count)
    work = count(allowed) * max(len(mdp.state) for mdp in family)
    if count(tables) > _MAX_POLICIES or work > _MAX_WORK:
        # Each MDP's best policy, and the most widely allowed of its allowed actions.
        scores = [*qs, *[np.sum(allowed, axis=0)] * len(qs)]
        masked = np.where([*allowed, *allowed], np.nan_to_num(scores), -np.inf)
        return np.unique(masked.argmax(axis=2), axis=0), False
    choices = ([np.flatnonzero(row).tolist() for row in table] for table in tables)
    return np.unique([row for each in choices for row in itertools.product(*each)], axis=0), True


def _serves(mdp: MDP, allowed: Array, floor: Array, candidates: Array, discount: float) -> Array:
    """Whether each candidate's values reach the floor. They are solved together, as one chain."""
    states = np.arange(mdp.n_states)
    serves = np.asarray(allowed[states, candidates].all(axis=1))
    pair = (states * mdp.n_actions + candidates[serves]).ravel()
    arcs = mdp.continuation[pair].tocoo()
    head = arcs.col + arcs.row // mdp.n_states * mdp.n_states
    moves = sparse.matrix(arcs.row, head, arcs.data, (len(pair), len(pair)))
    idle = ~mdp.available.ravel()
    ending = np.bincount(mdp.pair, mdp.probability * mdp.terminated, len(idle)) + idle
    values = discounted_totals(moves, ending[pair], mdp.mean_reward.ravel()[pair], discount)
    serves[serves] = (values.reshape(-1, mdp.n_states) >= floor).all(axis=1)
    return serves


def _cover(serves: Array, shares: Array, delta: float) -> tuple[list[int], bool]:
    """Columns of [MDPs, policies] that miss at most δ, and whether they are proved the fewest."""

    def missed(chosen: list[int]) -> Array:
        return shares * ~serves[:, chosen].any(axis=1)

    chosen: list[int] = []
    for _ in shares:
        chosen.append(int((missed(chosen) @ serves).argmax()))
        if missed(chosen).sum() <= delta:
            break
    if len(chosen) == 1 or serves.sum() > _MAX_COVER_ENTRIES:
        return chosen, False
    # One variable picks each policy, and one gives up each MDP.
    count, size = serves.shape
    picks = np.arange(size + count) < size
    mdp, policy = np.nonzero(serves)
    row, column = np.append(mdp, np.arange(count)), np.append(policy, size + np.arange(count))
    each_served = LinearConstraint(csr_array((np.ones(len(row)), (row, column))), lb=1)
    # Scaled up, so that the solver's tolerance is a sliver of δ.
    budget = LinearConstraint(
        np.append(np.zeros(size), 1e3 * np.minimum(shares / delta, 2)), ub=1e3
    )
    result = milp(
        picks * 1.0,
        constraints=[each_served, budget],
        integrality=np.ones(size + count, int),
        bounds=Bounds(0, 1),
        options={"node_limit": _MAX_NODES},
    )
    solved = chosen if result.x is None else np.flatnonzero(result.x[:size] > 0.5).tolist()
    if len(solved) > len(chosen) or missed(solved).sum() > delta:
        return chosen, False
    return solved, result.success
