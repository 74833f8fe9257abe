"""Many tasks under one code. The contract that it shares with the others is tested with them."""

import math
from collections import Counter

import pytest
from brute_force import all_logs, as_columns, small_sources
from hypothesis import given, settings
from hypothesis import strategies as st

import trajcode as tc

pytest.importorskip("constriction")
COINS = [tc.Source(tc.bandit([p]), [[1]]) for p in (0.05, 0.95)]


@settings(max_examples=15)
@given(st.lists(st.tuples(small_sources(), st.integers(1, 9)), min_size=1, max_size=3))
def test_both_sides_of_the_bound_against_brute_force(tasks):
    sources, weights = zip(*tasks, strict=True)
    law, code = Counter(), tc.MixtureCode(sources, weights, 2)
    for source, weight in tasks:
        law.update({rows: p * weight / sum(weights) for rows, p in all_logs(source, 2).items()})
    entropy, (low, high) = -sum(p * math.log2(p) for p in law.values()), code.entropy_bounds()
    words = {rows: code.encode(as_columns(rows)) for rows in law}
    mean = sum(p * len(words[rows]) for rows, p in law.items())
    assert low - 1e-9 <= entropy <= high + 1e-9
    assert entropy - 1e-9 <= mean <= code.length_bound().bits < high + 3.1
    assert code.expected_length() == pytest.approx(mean)
    assert tc.is_prefix_free(words)
    for rows, word in words.items():
        assert tuple(zip(*code.decode(word).values(), strict=True)) == rows


def test_not_knowing_the_task_costs_only_its_name():
    code = tc.MixtureCode(COINS, [1, 1], 1000)
    for coin in COINS:
        trajectory = coin.trajectory(1000, 0)
        assert (
            len(code.encode(trajectory))
            == len(tc.ArithmeticCode(coin, 1000).encode(trajectory)) + 1
        )
    assert code.kraft_check().prefix_free


def test_a_trajectory_that_no_single_task_allows_is_impossible():
    code = tc.MixtureCode([tc.Source(tc.bandit([p]), [[1]]) for p in (0, 1)], [1, 1], 3)
    with pytest.raises(tc.ImpossibleStepError, match="step 2"):
        code.encode({"action": [0, 0, 0], "reward": [1, 1, 0]})


@pytest.mark.parametrize(
    ("sources", "weights", "cause"),
    [
        (COINS, [1], "weights must be 2"),
        (COINS, [2, -1], "not negative"),
        ([], [], "weights"),
        (COINS[0], [1], "list of Sources"),
        ([COINS[0], tc.markov_chain([[1]], state_labels=["a"])], [1, 1], "state_labels"),
    ],
)
def test_a_mistake_is_named(sources, weights, cause):
    with pytest.raises(tc.InputError, match=cause):
        tc.MixtureCode(sources, weights, 3)
