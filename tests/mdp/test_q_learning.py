import math

import numpy as np
import pytest

import trajcode as tc
from trajcode.columns import concatenate
from trajcode.mdp.q_learning import learning_stages, q_learning

SCHEDULES = [{"epsilon": (1, 0.1)}, {"beta": (0, 5, 1)}]


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_the_log_replays_to_the_same_q_and_follows_the_schedule(schedule):
    mdp, n = tc.MDP.from_gymnasium("Taxi-v4", is_rainy=True), 4000
    run = q_learning(mdp, n, **schedule, rate=(0.5, 0.1), discount=0.9, seed=0)
    assert run.steps["truncated"].any()
    assert math.isfinite(tc.information(tc.Source(mdp, tc.uniform(mdp)), run.steps))
    ((name, knots),) = schedule.items()
    policy = tc.softmax if name == "beta" else tc.epsilon_greedy
    parameters = np.interp(np.linspace(0, 1, n), np.linspace(0, 1, len(knots)), knots)
    q, surprise, variance = np.zeros((500, 6)), 0, 0
    rows = zip(*run.steps.values(), parameters, np.linspace(0.5, 0.1, n), strict=True)
    for state, action, reward, following, ended, _, parameter, rate in rows:
        (law,) = policy(q[[state]], parameter)
        surprise += law[action] - law @ law
        variance += law @ (law - law @ law) ** 2
        target = reward + 0.9 * q[following].max() * (not ended)
        q[state, action] += rate * (target - q[state, action])
    assert run.q == pytest.approx(q)
    assert abs(surprise) < 4 * math.sqrt(variance)
    assert run.policy == pytest.approx(policy(q, knots[-1]))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_stages_are_one_run(lake, schedule):
    whole = q_learning(lake.mdp, 1000, **schedule, seed=3)
    stages = list(learning_stages(lake.mdp, 1000, 7, **schedule, seed=3))
    joined = concatenate([stage.steps for stage in stages])
    assert all((joined[role] == whole.steps[role]).all() for role in whole.steps)
    assert (stages[-1].q == whole.q).all()


@pytest.mark.parametrize("schedule", [{"epsilon": 1}, {"beta": 0}])
def test_it_learns_q_from_the_true_dynamics_and_available_actions(schedule):
    full = tc.random_mdp(6, 3, 4)
    kept = full.action != full.state % 3
    names = ("state", "action", "probability", "next_state", "reward")
    mdp = tc.MDP.from_outcomes(initial=full.initial, **{k: getattr(full, k)[kept] for k in names})
    run = q_learning(mdp, 300_000, **schedule, rate=(0.01, 0), discount=0.5, seed=0)
    assert run.q == pytest.approx(tc.optimal_q(mdp, 0.5), abs=0.03)
    assert tc.goodness_of_fit(tc.Source(mdp, tc.uniform(mdp)), run.steps).fits


@pytest.mark.parametrize(
    "options", [{}, {"epsilon": 2}, {"beta": ()}, {"beta": "1"}, {"beta": 1, "rate": (1, -1)}]
)
def test_bad_schedules(options):
    with pytest.raises(tc.InputError):
        q_learning(tc.bandit(), 10, **options)
