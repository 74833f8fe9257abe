"""The fewest bits that a given value allows: the lower hull of value against entropy.

For deterministic policies both are linear in the discounted visits, and a random policy only adds
the entropy of its actions. So the hull's vertices are the optimal policies for the rewards r − λh,
where h is the entropy of a step's outcome and λ ≥ 0.
"""

import heapq
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trajcode.columns import Array
from trajcode.errors import InputError, LimitError, number_between, whole_number
from trajcode.mdp.model import MDP, require_mdp
from trajcode.mdp.planning import DEFAULT_DISCOUNT
from trajcode.mdp.source import Source
from trajcode.roles import LOG_ROLES
from trajcode.theory.complexity import Complexity, stochastic_complexity
from trajcode.theory.costs import cost_of, last_step
from trajcode.theory.returns import discounted_totals

# Differences below these shares of the largest total are rounding: between actions, and points.
_ACTION_TIE, _POINT_TIE = 1e-12, 1e-10


@dataclass(frozen=True, eq=False)
class FrontierPoint:
    """A deterministic policy that no other policy beats in both value and entropy."""

    policy: Array  # [I, J]
    value: float  # The expected discounted return, from the start law.
    entropy: float  # The expected discounted bits of the steps' outcomes, from the start law.
    value_loss: float  # As `value_loss` gives it: the most that is lost in any state.
    psi: Complexity | None  # None if the policy's chain is too hard to solve.


def frontier(
    mdp: MDP, discount: float = DEFAULT_DISCOUNT, *, max_points: int | None = None
) -> list[FrontierPoint]:
    """The vertices of the lower hull of value against entropy, from the best value down.

    No policy lies below the lines between the points. Rewards and bits are both discounted by
    `discount`, which must be below 1, until the episode terminates. Time limits are ignored.
    A large model has thousands of vertices. With `max_points`, only that many are found, those
    that bend the hull most first, and a policy may then lie a little below the lines.
    """
    mdp, discount = require_mdp(mdp, "frontier"), number_between("discount", discount, 0, 1)
    if discount == 1:
        raise InputError("the frontier needs a discount below 1")
    most = np.inf if max_points is None else whole_number("max_points", max_points, 2)
    planner = _PolicyIteration(mdp, discount)
    richest = planner.best(np.array([1.0, 0.0]), planner.evaluate(mdp.available.argmax(axis=1)))
    cheapest = planner.best(np.array([0.0, -1.0]), richest)
    scale = np.maximum(np.abs(richest.totals), np.abs(cheapest.totals)).max(axis=0)
    scale[scale == 0] = 1

    found, waiting = [richest, cheapest], list[tuple[float, int, _Solution, _Solution, _Solution]]()

    def look_between(rich: _Solution, cheap: _Solution) -> None:
        gain, cost = np.maximum(rich.point - cheap.point, 0) / scale
        if min(gain, cost) > _POINT_TIE:
            weights = np.array([cost, -gain]) / np.hypot(gain, cost) / scale
            plan = planner.best(weights, rich)
            if (depth := float(weights @ (plan.point - rich.point))) > _POINT_TIE:
                heapq.heappush(waiting, (-depth, id(plan), plan, rich, cheap))

    look_between(richest, cheapest)
    while waiting and len(found) < most:
        *_, plan, rich, cheap = heapq.heappop(waiting)
        found.append(plan)
        look_between(rich, plan)
        look_between(plan, cheap)
    return [planner.point(plan, richest) for plan in _vertices(found, scale)]


def discounted_entropy(source: Source, discount: float) -> float:
    """The expected discounted bits of the actions and their outcomes, from the start law."""
    bits, idle = last_step(source.graph(LOG_ROLES)).mean, ~source.policy.any(axis=1)
    totals = discounted_totals(source.continuation, source.termination + idle, bits, discount)
    return float(source.mdp.initial @ totals)


class _Solution(NamedTuple):
    actions: Array
    totals: Array  # [I, 2]: the value and the entropy from each state.
    point: Array  # Those from the start law.


class _PolicyIteration:
    def __init__(self, mdp: MDP, discount: float) -> None:
        self._mdp, self._discount, pairs = mdp, discount, mdp.available.size
        bits = np.bincount(mdp.pair, mdp.probability * cost_of(mdp.probability), pairs)
        bits[np.diff(mdp.pair_offsets) == 1] = 0  # Even if rounding left the outcome short of 1.
        self._gains = np.column_stack([mdp.mean_reward.ravel(), bits])
        self._ending = np.bincount(mdp.pair, mdp.probability * mdp.terminated, pairs)
        self._ending[~mdp.available.ravel()] = 1
        self._states = np.arange(mdp.n_states)

    def evaluate(self, actions: Array) -> _Solution:
        pair = self._states * self._mdp.n_actions + actions
        moves, ending = self._mdp.continuation[pair], self._ending[pair]
        totals = np.column_stack(
            [discounted_totals(moves, ending, g, self._discount) for g in self._gains[pair].T]
        )
        return _Solution(actions, totals, self._mdp.initial @ totals)

    def best(self, weights: Array, plan: _Solution) -> _Solution:
        """Policy iteration on a weighted sum of value and entropy, from a plan that is near."""
        mdp, tried = self._mdp, {plan.actions.tobytes()}
        while True:
            q = self._gains @ weights + self._discount * (
                mdp.continuation @ (plan.totals @ weights)
            )
            q = np.where(mdp.available, q.reshape(mdp.available.shape), -np.inf)
            tie = _ACTION_TIE * (np.abs(plan.totals) @ np.abs(weights)).max()
            better = q.max(axis=1) > q[self._states, plan.actions] + tie
            actions = np.where(better, q.argmax(axis=1), plan.actions)
            if actions.tobytes() in tried:  # Rounding could otherwise lead in a circle.
                return plan
            tried.add(actions.tobytes())
            plan = self.evaluate(actions)

    def point(self, plan: _Solution, richest: _Solution) -> FrontierPoint:
        mdp, psi = self._mdp, None
        policy = mdp.available * (np.arange(mdp.n_actions) == plan.actions[:, None]).astype(float)
        with suppress(LimitError):
            psi = stochastic_complexity(Source(mdp, policy))
        loss = float((richest.totals - plan.totals)[:, 0].max(initial=0))
        return FrontierPoint(policy, float(plan.point[0]), max(float(plan.point[1]), 0), loss, psi)


def _vertices(plans: list[_Solution], scale: Array) -> list[_Solution]:
    """Without those that only tie: with an end of the hull, or with the line between two others."""
    hull: list[_Solution] = []
    for plan in sorted(plans, key=lambda plan: -plan.point[0]):
        if hull and (hull[-1].point - plan.point)[1] / scale[1] <= _POINT_TIE:
            continue
        while hull and _is_redundant(hull, plan, scale):
            hull.pop()
        hull.append(plan)
    return hull


def _is_redundant(hull: list[_Solution], cheaper: _Solution, scale: Array) -> bool:
    """Whether the hull's last plan is no vertex, given one with fewer bits and no more value."""
    last = (hull[-1].point - cheaper.point) / scale
    if last[0] <= _POINT_TIE or len(hull) == 1:
        return bool(last[0] <= _POINT_TIE)
    line = (hull[-2].point - cheaper.point) / scale
    return bool(last[0] * line[1] - last[1] * line[0] <= _POINT_TIE * np.hypot(*line))
