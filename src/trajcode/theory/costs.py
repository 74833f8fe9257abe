"""The cost of one step, w = −log₂ q, summed over edges without listing the restarts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.columns import Array
from trajcode.mdp.graph import Graph
from trajcode.memo import remembered

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Moments(NamedTuple):
    """The mean and the variance of a cost, given the state from which it is paid."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class WithRestarts:
    """The matrix `moves + left @ right`, whose second term has a low rank."""

    moves: "csr_array"
    left: Array
    right: Array

    def __matmul__(self, vector: Array) -> Array:
        return self.moves @ vector + self.left @ (self.right @ vector)

    def dense(self) -> Array:
        return self.moves.toarray() + self.left @ self.right

    def among(self, states: Array) -> "WithRestarts":
        return WithRestarts(self.moves[states][:, states], self.left[states], self.right[:, states])


@dataclass(frozen=True)
class Stretch:
    """Some consecutive steps, by the states at their two ends."""

    cost: Moments
    chain: Array | WithRestarts  # The probability of each end, given the beginning.
    excess: Array | WithRestarts  # That, times the cost's mean excess over `cost.mean`.

    def before(self, later: Moments, centre: Array | float = 0.0) -> Moments:
        """The cost of these steps and of those that follow.

        The result does not depend on `centre`, but one near the later means keeps its digits.
        """
        centred = later.mean - centre
        ahead = self.chain @ centred
        spread = self.chain @ (later.variance + centred**2) - ahead**2
        variance = self.cost.variance + spread + 2 * (self.excess @ centred)
        return Moments(self.cost.mean + ahead + centre, np.maximum(variance, 0))


def cost_of(probability: Array) -> Array:
    """−log₂ p. It is 0 where p is 0, so that such terms drop out, or is rounded above 1."""
    return 0.0 - np.log2(np.where((probability > 0) & (probability < 1), probability, 1))


def entropy_of(law: Array) -> float:
    return float(law @ cost_of(law))


def signed_moves(graph: Graph) -> tuple[Array, Array, Array]:
    """The rows, targets and masses that, with every restart as an edge of its own, sum as edges do.

    Where a restart has the row and target of a move, the two are really one edge: the move gets
    their sum, and a negative mass cancels the restart.
    """
    overlap = graph.restart[graph.move_row] * graph.mdp.initial[graph.move_target]
    move = np.append(np.arange(len(overlap)), np.flatnonzero(overlap))
    mass = np.append(graph.move_probability + overlap, -overlap[overlap > 0])
    return graph.move_row[move], graph.move_target[move], mass


def first_step(initial: Array, later: Moments) -> tuple[float, float]:
    """The mean and the variance of the cost of the first state and of all that follows it."""
    cost = cost_of(initial) + later.mean
    mean = initial @ cost
    return float(mean) + 0.0, float(initial @ ((cost - mean) ** 2 + later.variance))


def last_step(graph: Graph) -> Moments:
    """The cost of a row that no state follows."""
    state, mass, count = graph.rows["state"], graph.probability, graph.mdp.n_states
    cost = cost_of(mass)
    mean = np.bincount(state, mass * cost, count)
    return Moments(mean, np.bincount(state, mass * (cost - mean[state]) ** 2, count))


@remembered
def one_step(graph: Graph) -> tuple[Moments, WithRestarts, WithRestarts]:
    """The parts of the `Stretch` of a row and the state that follows it."""
    state, initial, count = graph.rows["state"], graph.mdp.initial, graph.mdp.n_states
    row, head, mass = signed_moves(graph)
    tail = state[row]
    cost, start_cost = cost_of(np.abs(mass)), cost_of(initial)
    start_mean, start_variance = first_step(initial, Moments(np.zeros(count), np.zeros(count)))
    restart_cost = cost_of(graph.restart) + start_mean

    def total(on_edges: Array, on_restarts: Array) -> Array:
        return np.bincount(tail, mass * on_edges, count) + restarting(on_restarts)

    def restarting(value: Array | float) -> Array:
        return np.bincount(state, graph.restart * value, count)

    mean = total(cost, restart_cost)
    cost, restart_cost = cost - mean[tail], restart_cost - mean[state]
    variance = np.maximum(total(cost**2, restart_cost**2 + start_variance), 0)
    left = np.column_stack([restarting(1.0), restarting(restart_cost)])
    chain = sparse.matrix(tail, head, mass, (count, count))
    excess = sparse.matrix(tail, head, mass * cost, (count, count))
    return (
        Moments(mean, variance),
        WithRestarts(chain, left[:, :1], initial[None]),
        WithRestarts(excess, left, np.stack([initial * (start_cost - start_mean), initial])),
    )
