"""Whether a log fits a model."""

import math
from dataclasses import replace

import numpy as np
import pytest
from conftest import exploring

import trajcode as tc

K = ("state", "action", "reward")


def greedy_gridworld(epsilon):
    mdp = tc.gridworld()
    return tc.Source(mdp, tc.epsilon_greedy(tc.optimal_q(mdp), epsilon))


def uniform(mdp):
    return tc.Source(mdp, tc.uniform(mdp))


def win_stay_lose_shift(n=100_000):
    reward = np.random.default_rng(0).integers(2, size=n)
    return {"action": np.r_[0, np.cumsum(1 - reward[:-1]) % 2], "reward": reward}


def another_policy():
    return greedy_gridworld(1), greedy_gridworld(0.1).sample(100_000, seed=0)


def another_start():
    transitions = np.random.default_rng(0).dirichlet(np.ones(8), (8, 2))
    model, truth = (
        tc.MDP.from_arrays(
            initial=p, transitions=transitions, rewards=np.zeros((8, 2)), time_limit=5
        )
        for p in (np.full(8, 1 / 8), np.eye(8)[0])
    )
    return uniform(model), uniform(truth).sample(20_000, seed=0)


def another_ending():
    def source(p):
        mdp = tc.MDP.from_outcomes(
            initial=[1, 0, 0], state=0, probability=[p, 1 - p], next_state=[1, 2], terminated=True
        )
        return tc.Source(mdp, [[1], [0], [0]])

    return source(0.99), source(0.01).sample(20_000, seed=0)


def other_rewards():
    return uniform(tc.bandit([0.2, 0.5])), uniform(tc.bandit([0.2, 0.55])).sample(20_000, seed=0)


def another_slip():
    return uniform(tc.gridworld(3, 0.2)), uniform(tc.gridworld(3, 0.25)).sample(20_000, seed=0)


def an_agent_with_memory():
    return uniform(tc.bandit([0.5, 0.5])), win_stay_lose_shift(20_000)


def an_alternating_agent():
    return uniform(tc.bandit([1, 1])), {"action": np.arange(200) % 2}


def a_delayed_reward():
    action = np.random.default_rng(0).integers(2, size=2000)
    return uniform(tc.bandit([0.5, 0.5])), {"action": action, "reward": np.roll(action, 9)}


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (another_policy, "policy"),
        (another_start, "starts"),
        (another_ending, "endings"),
        (other_rewards, "rewards"),
        (another_slip, "transitions"),
        (an_agent_with_memory, "memory"),
        (an_alternating_agent, "memory"),
        (a_delayed_reward, "memory"),
    ],
)
def test_a_wrong_model_does_not_fit_and_the_wrong_part_is_named(make, part):
    fit = tc.goodness_of_fit(*make())
    assert (fit.fits, fit.wrong, fit.misfits[0].part) == (False, [part], part)


def test_the_true_model_fits():
    source = greedy_gridworld(0.1)
    assert tc.goodness_of_fit(source, source.sample(100_000, seed=0)).fits


def test_a_little_uniform_noise_in_a_softmax_policy_is_noticed():
    mdp = tc.random_mdp(12, 3, 4)
    policy = tc.softmax(tc.optimal_q(mdp), 2)
    steps = tc.Source(mdp, 0.95 * policy + 0.05 / 3).sample(100_000, seed=0)
    assert tc.goodness_of_fit(tc.Source(mdp, policy), steps).wrong == ["policy"]


def test_the_state_and_action_at_odds_are_named_by_the_logs_labels():
    mdp = replace(tc.random_mdp(30, 2), action_labels=np.array(["left", "right"]))
    policy = tc.uniform(mdp)
    policy[17] = 0.2, 0.8
    steps = tc.Source(mdp, policy).sample(20_000, seed=0)
    worst = tc.goodness_of_fit(uniform(mdp), steps).misfits[0]
    there = steps["state"] == 17
    assert (worst.state, worst.action) == (17, "left")
    assert worst.expected == pytest.approx(there.sum() / 2)
    assert worst.seen == np.count_nonzero(there & (steps["action"] == "left"))


@pytest.mark.parametrize(
    ("role", "value", "step", "part"),
    [
        ("action", 9, 5, "policy"),
        ("reward", 0.5, 5, "rewards"),
        ("next_state", 999, 5, "transitions"),
        ("state", 0, 0, "starts"),
    ],
)
def test_one_impossible_step_rejects_the_model(taxi, role, value, step, part):
    steps = taxi.sample(300, seed=0)
    steps[role][step] = value
    fit = tc.goodness_of_fit(taxi, steps)
    assert (fit.p_value, fit.impossible_steps) == (0, 1)
    assert part in fit.wrong


def test_the_state_after_a_row_with_a_missing_cell_is_not_taken_for_a_start():
    source = greedy_gridworld(0.1)
    steps = source.sample(3000, seed=0)
    steps["reward"][50::100] = np.nan
    fit = tc.goodness_of_fit(source, steps)
    assert (fit.fits, fit.steps) == (True, 2970)


def views(steps):
    """The ways in which people keep one log."""
    ends = steps["terminated"] | steps["truncated"]
    bare = {role: steps[role] for role in K}
    return {
        "whole": steps,
        "bare": bare,
        "states": {"state": steps["state"]},
        "next states": {**bare, "next_state": steps["next_state"]},
        "terminated": {**bare, "terminated": steps["terminated"]},
        "truncated": {**bare, "truncated": steps["truncated"]},
        "done": {**bare, "done": ends},
        "episodes": {**bare, "episode": np.cumsum(ends) - ends},
    }


def short_episodes():
    """Terminations, restarts and truncations can all pass for moves."""
    random = np.random.default_rng(1)
    mdp = tc.MDP.from_arrays(
        initial=[0.7, 0.2, 0.1, 0],
        transitions=random.dirichlet(np.ones(4), (4, 2)),
        rewards=np.eye(4, 2),
        terminal_states=[3],
        time_limit=4,
    )
    return uniform(mdp)


@pytest.mark.parametrize("name", ["taxi", "lake", "short"])
def test_a_true_log_fits_however_it_marks_its_episodes(name, taxi, lake):
    source = {"taxi": uniform(taxi.mdp), "lake": lake, "short": short_episodes()}[name]
    logs = {**views(source.sample(20_000, seed=0)), "K^n": source.trajectory(20_000, seed=0)}
    assert [view for view, log in logs.items() if not tc.goodness_of_fit(source, log).fits] == []


def test_a_log_cut_by_time_limits_is_possible_without_its_flags(taxi):
    source = uniform(taxi.mdp)
    steps = source.sample(100_000, seed=0)
    bits = tc.information(source, {role: steps[role] for role in K})
    assert math.isfinite(bits)
    assert bits == pytest.approx(tc.information(source, steps))


@pytest.mark.parametrize("n", [30, 1500])
def test_true_logs_are_seldom_rejected(n):
    source = exploring(tc.gridworld(3))
    p = np.array([tc.goodness_of_fit(source, source.sample(n, s)).p_value for s in range(40)])
    assert np.count_nonzero(p < 0.05) <= 3
    assert np.count_nonzero(p < 0.7) >= 5
