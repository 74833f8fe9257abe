import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from brute_force import all_logs, as_columns, small_sources
from hypothesis import given
from hypothesis import strategies as st

import trajcode as tc


@given(small_sources(), st.sets(st.sampled_from(["action", "reward", "next_state", "terminated"])))
def test_prices_exactly_the_columns_given(source, optional):
    roles = ("state", *sorted(optional))
    for rows, p in list(all_logs(source, 3, roles).items())[::7]:
        assert tc.information(source, as_columns(rows, roles)) == pytest.approx(-math.log2(p))


def test_a_log_says_more_than_a_trajectory():
    mdp = tc.MDP.from_gymnasium("FrozenLake-v1")
    source, n = tc.Source(mdp, tc.uniform(mdp)), 400_000
    assert tc.information(source, source.sample(n, 0)) / n == pytest.approx(3.4307, abs=3e-3)
    assert tc.information(source, source.trajectory(n, 0)) / n == pytest.approx(3.3137, abs=3e-3)


@pytest.mark.parametrize("dropped", [(), ("truncated",), ("truncated", "next_state")])
def test_the_step_after_a_truncation_is_a_fresh_start(taxi, dropped):
    source = tc.Source(taxi.mdp, tc.uniform(taxi.mdp))
    steps = source.sample(1000, seed=1)
    episodes = 1 + np.count_nonzero((steps["terminated"] | steps["truncated"])[:-1])
    assert steps["truncated"].sum() >= 4
    kept = {role: column for role, column in steps.items() if role not in dropped}
    expected = 1000 * math.log2(6) + episodes * math.log2(300)
    assert tc.information(source, kept) == pytest.approx(expected)


@pytest.mark.parametrize(("role", "value"), [("state", 999), ("action", -1), ("reward", 0.5)])
def test_an_impossible_step_is_infinite(taxi, role, value):
    steps = taxi.sample(50, seed=0)
    steps[role][20] = value
    assert tc.information(taxi, steps) == math.inf


def test_needs_the_states(taxi):
    with pytest.raises(tc.TrajcodeError, match="no column holds the state"):
        tc.information(taxi, {"action": [1]})


def test_a_time_limit_is_followed_through_terminations_that_the_log_hides():
    """State 1 is left only by the limit, and a termination in state 0 looks like staying there."""
    outcomes = [(0, 0.3, 0, False), (0, 0.5, 0, True), (0, 0.2, 1, False), (1, 1.0, 1, False)]
    names = ("state", "probability", "next_state", "terminated")
    columns = dict(zip(names, zip(*outcomes, strict=True), strict=True))
    chain, law = tc.MDP.from_outcomes(initial=[1, 0], time_limit=3, **columns), Counter()

    def walk(states, age, p):
        if len(states) == 8:
            law[states] += p
            return
        for state, q, following, ends in outcomes:
            if state == states[-1]:
                over = ends or age == 3
                walk((*states, 0 if over else following), 1 if over else age + 1, p * q)

    walk((0,), 1, 1.0)
    cut = {states: p for states, p in law.items() if (1, 0) in pairwise(states)}
    assert len(cut) > 20
    for states, p in cut.items():
        assert tc.information(chain, {"state": states}) == pytest.approx(-math.log2(p))
