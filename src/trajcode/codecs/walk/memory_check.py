"""Whether a log's past says more about its next step than its state does.

A walk sees only the state, so a log with memory is better left to the learned codec. The tests
cost far less than coding, and err toward finding memory, which loses only time.
"""

import numpy as np

from trajcode.codecs.learned.reduce import number_rows
from trajcode.codecs.seam import Request
from trajcode.codecs.walk import memory_kernels as kernels
from trajcode.codecs.walk.row_map import row_hashes, unsigned
from trajcode.columns import Array, Steps

_LEAST_SAMPLE, _MOST_SAMPLE, _SAMPLE_SHARE, _RUNS = 1 << 15, 1 << 17, 32, 32
# The contexts tried: so many whole rows before a step, and one earlier action and reward.
_ORDERS = np.array([(1, 1 + order) for order in (0, 1, 2, 4, 7, 12, 64)])
_LAGS = np.array([(lag, lag + 1) for lag in range(1, 17)])
# There are few actions and rewards, so a part of the sample fills those contexts.
_LAG_STRIDE = 5
# A right guess counts for more the less likely it was, but for no more than this.
_MOST_WEIGHT = 8
_STANDARD_DEVIATIONS = 4
# A log that says less has events so rare that a sample cannot show whether they follow a pattern.
_LEAST_BITS = 0.2
# The share of a log that may recur by chance. It is the larger, the less a step says.
_TERSE_BITS, _TERSE_RECURRENCE, _RECURRENCE = 3, 0.05, 0.005
# Transitions must have so much less entropy than they would with shuffled next states.
_LEAST_TOLD_BITS = 0.03
_REWARDS_A_TRANSITION = 1.1


class StepSample:
    """Runs of steps from all over a piece, whose role columns are given as numbers."""

    def __init__(self, request: Request, columns: Steps) -> None:
        self._columns = columns
        size = min(max(request.rows // _SAMPLE_SHARE, _LEAST_SAMPLE), _MOST_SAMPLE)
        runs = request.sample(size, _RUNS)
        self._bits = {
            role: unsigned(np.concatenate([column[run] for run in runs]))
            for role, column in columns.items()
        }
        self._bits["following"] = np.roll(self._bits["state"], -1)

    def shows_memory(self, bits_a_step: float = np.inf) -> bool:
        """`bits_a_step` is what a walk would cost, if that is known."""
        if bits_a_step < _LEAST_BITS:
            return True
        recurrence = _TERSE_RECURRENCE if bits_a_step < _TERSE_BITS else _RECURRENCE
        return self._surprise() > _STANDARD_DEVIATIONS or self._recurring_share() > recurrence

    @property
    def has_telling_transitions(self) -> bool:
        """Whether a state and action narrow down the next state, and with it settle the reward."""
        following = self._bits.get("next_state", self._bits["following"])
        pairs, rewards = self._hashes("state", "action"), self._hashes("state", "reward")
        transitions, shuffled, with_rewards = (
            np.bincount(_numbered(row_hashes([pairs, *others]))[0])
            for others in ([following], [np.roll(following, len(pairs) // 2)], [following, rewards])
        )
        told = float(
            (transitions * np.log2(transitions)).sum() - (shuffled * np.log2(shuffled)).sum()
        )
        settled = len(with_rewards) <= _REWARDS_A_TRANSITION * len(transitions)
        return settled and told > _LEAST_TOLD_BITS * len(pairs)

    def _hashes(self, *roles: str) -> Array:
        return row_hashes([self._bits[role] for role in roles if role in self._bits])

    def _surprise(self) -> float:
        """The most standard deviations by which any context predicts better than the state."""
        # A walk foresees time limits, so that a context gets no credit for doing so too.
        states, rows = self._hashes("state", "truncated"), self._hashes(*self._bits)
        kinds, firsts = _numbered(rows)
        counts, nodes = np.bincount(kinds), _numbered(states[firsts])[0]
        others = np.maximum(np.bincount(nodes, counts)[nodes] - 1, 1)
        chances = ((counts - 1) / others).astype(np.float32)
        weights = 1 / np.maximum(chances, np.float32(1 / _MOST_WEIGHT))
        tests = [(rows, _ORDERS, 1)]
        if self._bits.keys() & {"action", "reward"}:
            tests.append((self._hashes("action", "reward"), _LAGS, _LAG_STRIDE))
        surprise = 0.0
        for past, spans, stride in tests:
            slots = np.empty(1 << (len(rows) // stride).bit_length(), np.uint32)
            scores = np.empty((len(spans), 2))
            kernels.test_contexts(
                states, kinds, chances, weights, past, spans, stride, slots, scores
            )
            # One lucky guess must not be enough.
            deviations = np.sqrt(scores[:, 1] + _MOST_WEIGHT**2)
            surprise = max(surprise, float((scores[:, 0] / deviations).max()))
        return surprise

    def _recurring_share(self) -> float:
        """The share of the whole piece that repeats an earlier part, however far back."""
        states = unsigned(self._columns["state"])
        actions = unsigned(self._columns.get("action", states))
        anchors = np.empty(4 * len(states) >> kernels.ANCHOR_BITS, np.uint64)
        found = kernels.find_anchors(states, actions, anchors)
        if found < len(anchors) // 16:  # So few runs differ that hardly any was chosen.
            return 1
        return 1 - len(_numbered(anchors[:found])[1]) / found


def _numbered(hashes: Array) -> tuple[Array, Array]:
    numbered = number_rows(hashes, len(hashes))
    assert numbered is not None
    return numbered
