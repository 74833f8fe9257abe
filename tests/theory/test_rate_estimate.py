"""The entropy rate of a log."""

import math

import numpy as np
import pytest
from conftest import exploring

import trajcode as tc


def test_the_entropy_rate_of_an_agent_with_memory():
    reward = np.random.default_rng(0).integers(2, size=100_000)
    rate = tc.entropy_rate({"action": np.r_[0, np.cumsum(1 - reward[:-1]) % 2], "reward": reward})
    assert rate.low <= 1 <= rate.high
    assert (rate.estimate, rate.memory) == (pytest.approx(1, abs=0.01), 1)


def test_memory_is_the_number_of_earlier_steps_that_matter():
    random = np.random.default_rng(0)
    action, noise = random.integers(2, size=5000), random.random(5000) < 0.1
    chain = tc.markov_chain([[0.9, 0.1], [0.3, 0.7]])
    logs = [
        {"state": action},
        {"state": chain.sample(5000, 0)["state"]},
        {"action": action, "reward": np.roll(action, 7) ^ noise},
        {"state": np.tile([0, 0, 0, 1], 500)},
    ]
    rates = [tc.entropy_rate(log) for log in logs]
    assert [rate.memory for rate in rates] == [0, 1, 7, 3]
    noisy = 1 - 0.1 * math.log2(0.1) - 0.9 * math.log2(0.9)
    for rate, truth in zip(
        rates, [1, tc.stochastic_complexity(chain).total, noisy, 0], strict=True
    ):
        assert rate.estimate == pytest.approx(truth, abs=0.05)


@pytest.mark.parametrize("mdp", [tc.gridworld(), tc.random_mdp(20, 3, 5)])
def test_the_interval_covers_the_rate_and_is_not_needlessly_wide(mdp):
    source = exploring(mdp)
    psi = tc.stochastic_complexity(source).total
    rates = [tc.entropy_rate(source.sample(5000, seed)) for seed in range(20)]
    assert sum(rate.low <= psi <= rate.high for rate in rates) >= 18
    spread = np.std([rate.estimate for rate in rates], ddof=1)
    assert np.mean([rate.high - rate.low for rate in rates]) < 1.6 * 3.92 * spread


def test_values_that_were_never_seen_are_allowed_for():
    rate = tc.entropy_rate({"action": np.random.default_rng(0).integers(4096, size=2000)})
    assert rate.low <= 12 <= rate.high
    assert rate.estimate == pytest.approx(12, abs=0.3)


def test_a_log_that_never_repeats_a_state_rules_out_nothing():
    rate = tc.entropy_rate({"state": np.arange(1024)})
    assert (rate.low, rate.high > 10) == (0, True)


def test_a_time_limit_does_not_pull_the_rate_towards_the_start_states():
    """Only the first step of an episode is random, and the limit is all that ends one."""
    law = [[0, 0.5, 0.5], [0, 0, 1], [0, 1, 0]]
    chain = tc.MDP.from_arrays(initial=[1, 0, 0], transitions=law, time_limit=5)
    rate = tc.entropy_rate(tc.Source(chain, np.ones((3, 1))).sample(20_000, 0))
    assert rate.low == tc.stochastic_complexity(chain).total == 0
    assert rate.estimate < 0.1


def test_only_the_digits_that_the_interval_supports_are_printed():
    rate = tc.entropy_rate({"state": [3] * 50})
    assert (rate.estimate, rate.high, rate.memory) == (0, 0, 0)
    assert str(type(rate)(1.23456, 0.93456, 1.53456, 1)).startswith("1.23 bits")


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ({"state": [1]}, "at least two"),
        ({"state": []}, "at least two"),
        ({"x": [1, 2]}, "no column holds"),
        ({"state": np.linspace(0, 1, 500)}, "continuous"),
    ],
)
def test_what_has_no_rate_is_refused(steps, cause):
    with pytest.raises(tc.InputError, match=cause):
        tc.entropy_rate(steps)
