"""Discrete logs of agents and environments that remember more than the state."""

import numpy as np

import trajcode as tc

STATES, ACTIONS = 7, 4


def ring(action, reward=None):
    """Each action moves so many places round a ring. A reward, if any, is as given."""
    steps = {"state": np.r_[0, np.cumsum(action[:-1])] % STATES, "action": action}
    return steps if reward is None else steps | {"reward": reward}


def memoryless_model(steps):
    """The true dynamics, with a policy and rewards that know nothing of the past."""
    if "state" not in steps:
        arms = int(steps["action"].max()) + 1
        return tc.Source(tc.bandit([0.5] * arms), np.full((1, arms), 1 / arms))
    state, action, reward = np.indices((STATES, ACTIONS, 2)).reshape(3, -1)
    mdp = tc.MDP.from_outcomes(
        initial=np.full(STATES, 1 / STATES), state=state, action=action, reward=reward,
        probability=0.5, next_state=(state + action) % STATES,
    )  # fmt: skip
    return tc.Source(mdp, tc.uniform(mdp))


def held(values, changes):
    """Each value lasts until the next change."""
    return values[np.maximum.accumulate(np.arange(len(values)) * changes)]


def win_stay_lose_shift(count, rng):
    reward = rng.integers(2, size=count)
    return {"action": np.r_[0, np.cumsum(1 - reward[:-1]) % 2], "reward": reward}


def sticky_actions(count, rng):
    return ring(held(rng.integers(ACTIONS, size=count), rng.random(count) > 0.25))


def repeated_actions(count, rng):
    return ring(np.repeat(rng.integers(ACTIONS, size=count), 8)[:count])


def replayed_episodes(count, rng):
    episodes = rng.integers(ACTIONS, size=(8, 50))
    return ring(episodes[rng.integers(8, size=count // 50)].ravel())


def a_script(count, rng):
    return ring(np.resize(rng.integers(ACTIONS, size=331), count))


def a_script_with_slips(count, rng):
    script = np.resize(rng.integers(ACTIONS, size=40), count)
    return ring(np.where(rng.random(count) < 0.02, rng.integers(ACTIONS, size=count), script))


def options(count, rng):
    """Short routines of different lengths, one after another."""
    routines = [rng.integers(ACTIONS, size=rng.integers(3, 12)) for _ in range(30)]
    return ring(np.concatenate([routines[k] for k in rng.integers(30, size=count // 3)])[:count])


def delayed_rewards(count, rng):
    action = rng.integers(2, size=count)
    return {"action": action, "reward": np.roll(action, 5)}


def long_delayed_rewards(count, rng):
    action = rng.integers(ACTIONS, size=count)
    return ring(action, np.roll(action, 11) % 2)


def a_lock(count, rng):
    """The reward is a function of the last five actions, no one of which tells anything."""
    action = rng.integers(2, size=count)
    return {"action": action, "reward": sum(np.roll(action, lag) for lag in range(5)) % 2}


def a_habit_of_order_eight(count, rng):
    usual, slips = rng.integers(2, size=256).tolist(), (rng.random(count) < 0.1).tolist()
    actions, past = [], 0
    for slip in slips:
        actions.append(usual[past] ^ slip)
        past = past * 2 % 256 + actions[-1]
    return {"action": np.array(actions)}


def memory_from_halfway(count, rng):
    changes = (rng.random(count) > 0.8) | (np.arange(count) < count // 2)
    return ring(held(rng.integers(ACTIONS, size=count), changes))


def a_script_at_the_end(count, rng):
    action = rng.integers(ACTIONS, size=count)
    action[-count // 5 :] = np.resize(action[:21], count // 5)
    return ring(action)


def a_run_logged_twice(count, rng):
    steps = ring(rng.integers(ACTIONS, size=count // 2), rng.integers(2, size=count // 2))
    return {name: np.tile(column, 2) for name, column in steps.items()}


def a_replay_buffer(count, rng):
    """Each episode comes about four times, at any distance."""
    episodes = rng.integers(ACTIONS, size=(count // 400, 100))
    steps = ring(episodes.ravel())
    drawn = rng.integers(len(episodes), size=count // 100)
    return {name: column.reshape(-1, 100)[drawn].ravel() for name, column in steps.items()}


def a_reward_on_a_schedule(count, rng):
    return ring(np.zeros(count, int), (np.arange(count) % 150 == 0).astype(int))


def many_states_of_order_two(count, rng):
    table, states = rng.integers(60, size=(60, 60, 2)).tolist(), [0, 1]
    for side in rng.integers(2, size=count - 2).tolist():
        states.append(table[states[-1]][states[-2]][side])
    return {"state": np.array(states)}


def faint_memory_of_order_six(count, rng):
    usual, noise = (rng.integers(4, size=size).tolist() for size in (4**6, count))
    states, past = [], 0
    for other, draw in zip(noise, rng.random(count).tolist(), strict=True):
        states.append(usual[past] if draw < 0.3 else other)
        past = past * 4 % 4**6 + states[-1]
    return {"state": np.array(states)}


def a_slight_tilt_among_many_states(count, rng):
    usual, noise = (rng.integers(100, size=size).tolist() for size in (100, count))
    states = [0]
    for other, draw in zip(noise, rng.random(count).tolist(), strict=True):
        states.append(usual[states[-1]] if draw < 0.12 else other)
    return {"state": np.array(states)}


WITH_MEMORY = (
    *(win_stay_lose_shift, sticky_actions, repeated_actions, replayed_episodes, a_script),
    *(a_script_with_slips, options, delayed_rewards, long_delayed_rewards, a_lock),
    *(a_habit_of_order_eight, memory_from_halfway, a_script_at_the_end, a_run_logged_twice),
    *(a_replay_buffer, a_reward_on_a_schedule, many_states_of_order_two),
    a_slight_tilt_among_many_states,
)
