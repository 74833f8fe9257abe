"""Steps as small numbers, for the coders that have no graph.

They are a uint16 array with a column for each step.
"""

from typing import NamedTuple

#: The rows of the array. A result is twice a reward's number, plus 1 if the step terminated.
STATE, ACTION, NEXT_STATE, RESULT, TRUNCATED = range(5)
MAX_STATES, MAX_ACTIONS, MAX_RESULTS, MAX_PAIRS = 1 << 16, 1 << 8, 1 << 15, 1 << 20


class Alphabets(NamedTuple):
    """How many values each part of a step may have, and what predicts a new outcome's result."""

    states: int
    actions: int
    results: int
    by_next_state: bool = False  # If not, by the state and action.

    @property
    def fit(self) -> bool:
        limits = (MAX_STATES, MAX_ACTIONS, MAX_RESULTS)
        each = all(0 < size <= limit for size, limit in zip(self[:3], limits, strict=True))
        return each and self.states * self.actions <= MAX_PAIRS
