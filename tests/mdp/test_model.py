import itertools

import gymnasium
import numpy as np
import pytest
from brute_force import all_logs, small_sources
from hypothesis import given
from scipy.stats import chisquare

import trajcode as tc

TWO_STATES = {"initial": [1, 0], "transitions": [[[0.5, 0.5]], [[0.0, 1.0]]], "rewards": [[1], [0]]}


def test_duplicate_outcomes_merge_and_zeros_go():
    mdp = tc.MDP.from_outcomes(
        initial=[1],
        state=0,
        action=0,
        next_state=0,
        probability=[0.25, 0.25, 0.5, 0],
        reward=[0.0, -0.0, 1, 2],
    )
    assert mdp.reward.tolist() == [0, 1]
    assert mdp.probability.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("row", [[0.5, 0.5000000000000002], np.float32([0.1, 0.9]), [0.333, 0.666]])
def test_rounding_is_accepted(row):
    mdp = tc.MDP.from_arrays(**{**TWO_STATES, "transitions": [[row], [[0, 1]]]})
    assert mdp.probability[:2].sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[[0.5, 0.5]], [[0.3, 0.3]]]}, "state 1, action 0.*sum to 0.6"),
        ({"transitions": [[[1.5, -0.5]], [[0, 1]]]}, "state 0, action 0.*-0.5 is not a prob"),
        ({"transitions": [[[np.nan, 1]], [[0, 1]]]}, "state 0, action 0.*nan"),
        ({"transitions": [[[0.5, 0.5]], [[0, 0]]]}, "state 1 can be reached but has no actions"),
        ({"transitions": [1, 0]}, "3 dimensions"),
        ({"rewards": [[np.inf], [0]]}, "not finite"),
        ({"rewards": None}, "either rewards"),
        ({"initial": [0.5, 0.2]}, "initial.*sum to 0.7"),
        ({"initial": "ab"}, "real numbers"),
        ({"terminal_states": [2]}, "from 0 to 1"),
        ({"state_labels": ["a", "a"]}, "distinct"),
    ],
)
def test_a_bad_model_is_named(change, message):
    with pytest.raises(tc.ModelError, match=message):
        tc.MDP.from_arrays(**{**TWO_STATES, **change})


def test_a_terminal_state_may_have_no_policy_but_a_reached_one_may_not():
    tc.Source(tc.MDP.from_arrays(**TWO_STATES, terminal_states=[1]), [[1], [0]])
    with pytest.raises(tc.ModelError, match="state 1: the probabilities sum to 0"):
        tc.Source(tc.MDP.from_arrays(**TWO_STATES), [[1], [0]])


def test_unavailable_actions_get_no_mass():
    mdp = tc.MDP.from_outcomes(
        initial=[1, 0], state=[0, 0, 1], action=[0, 1, 1], probability=[1, 1, 1], next_state=1
    )
    q = tc.optimal_q(mdp)
    assert q[1, 0] == -np.inf
    for policy in (tc.uniform(mdp), tc.epsilon_greedy(q, 0.5), tc.softmax(q, 0), tc.greedy(q)):
        assert policy.tolist() == [[0.5, 0.5], [0, 1]]
    with pytest.raises(tc.ModelError, match="state 1, action 0: the action is unavailable"):
        tc.Source(mdp, np.full((2, 2), 0.5))


@given(small_sources())
def test_optimal_q_is_that_of_the_best_deterministic_policy(source):
    mdp, states = source.mdp, np.arange(source.mdp.n_states)
    moves = mdp.continuation.toarray().reshape(mdp.n_states, mdp.n_actions, -1)
    values = [
        np.linalg.solve(
            np.eye(len(states)) - 0.9 * moves[states, acts], mdp.mean_reward[states, acts]
        )
        for acts in itertools.product(range(mdp.n_actions), repeat=len(states))
    ]
    assert tc.optimal_q(mdp, 0.9).max(axis=1) == pytest.approx(np.max(values, axis=0), abs=1e-11)


def test_tied_actions_share_the_greedy_mass(taxi):
    assert np.count_nonzero(tc.greedy(tc.optimal_q(taxi.mdp)).max(axis=1) < 1) == 200


def test_values_that_never_settle_are_refused(monkeypatch):
    monkeypatch.setattr("trajcode.mdp.planning._MAX_SWEEPS", 1000)
    with pytest.raises(tc.LimitError, match="smaller discount"):
        tc.optimal_q(tc.bandit(), 1)


def test_trajectories_follow_their_law():
    mdp = tc.gridworld(2, slip=0.4)
    source, random = tc.Source(mdp, tc.softmax(tc.optimal_q(mdp), 0.5)), np.random.default_rng(0)
    law = all_logs(source, 3)
    counts = dict.fromkeys(law, 0)
    for _ in range(20_000):
        counts[tuple(zip(*source.trajectory(3, random).values(), strict=True))] += 1
    assert chisquare(list(counts.values()), 20_000 * np.array(list(law.values()))).pvalue > 1e-3


def test_a_log_is_seeded_and_obeys_the_time_limit(taxi):
    source = tc.Source(taxi.mdp, tc.uniform(taxi.mdp))
    steps = source.sample(5000, seed=3)
    chunks = list(source.sample_chunks(5000, seed=3, size=700))
    assert np.array_equal(np.concatenate([chunk["state"] for chunk in chunks]), steps["state"])
    assert not np.array_equal(source.sample(5000, seed=4)["state"], steps["state"])
    ends = np.flatnonzero(steps["terminated"] | steps["truncated"])
    assert np.array_equal(np.diff(ends, prepend=-1) == 200, steps["truncated"][ends])
    assert [column.dtype.kind for column in steps.values()] == list("iifibb")


def test_gymnasium_models():
    assert (
        tc.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1", max_episode_steps=7)).time_limit == 7
    )
    cliff = tc.MDP.from_gymnasium("CliffWalkingSlippery-v1")
    assert cliff.time_limit is None
    assert set(cliff.reward[(cliff.state == 36) & (cliff.next_state == 36)]) == {-1, -100}
    for name, message in (
        ("Blackjack-v1", "transition law"),
        ("Taxi-v3", "v4"),
        ("os:x-v0", "module"),
    ):
        with pytest.raises(tc.ModelError, match=message):
            tc.MDP.from_gymnasium(name)


def test_built_in_models():
    assert tc.optimal_q(tc.gridworld(4, slip=0), 1)[0].max() == -6
    assert tc.optimal_q(tc.bandit([0.1, 0.6]), 0).tolist() == [[0.1, 0.6]]
    assert tc.greedy(tc.optimal_q(tc.riverswim()))[:, 1].all()
    same, other = (tc.random_mdp(50, seed=seed).next_state for seed in (1, 2))
    assert np.array_equal(tc.random_mdp(50, seed=1).next_state, same)
    assert not np.array_equal(same, other)


def test_a_long_law_is_rescaled_once_at_most(tmp_path):
    mdp = tc.random_mdp(100_000, 1, 1)
    tc.save_model(mdp, tmp_path / "model.npz")
    assert np.array_equal(tc.load_model(tmp_path / "model.npz").initial, mdp.initial)
