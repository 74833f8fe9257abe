"""Inputs that reach the learned codec's histories and long lags, and the tableless walks."""

import agents
import numpy as np

LONG = 1 << 18


def round_a_hub(states, actions, seed):
    """A Markov log that mostly rests in state 0, from which it can leap to any other."""
    random = np.random.default_rng(seed)
    onward = random.integers(states, size=(states, 2)).tolist()
    leaps, sides = (random.integers(n, size=LONG).tolist() for n in (states, 2))
    state, age, rows = 0, 0, []
    for draw, leap, side in zip(random.random(LONG).tolist(), leaps, sides, strict=True):
        if state:
            following = onward[state][side] if draw < 0.5 else 0
        else:
            following = leap if draw < 0.02 else 0
        terminated, age = following % 97 == 1, age + 1
        truncated = age == 40_000 or (age > 99 and draw > 0.9999)
        rows.append((state, (state + side) % actions, following, terminated, truncated))
        state, age = (leap % 3, 0) if terminated or truncated else (following, age)
    names = ("state", "action", "next_state", "terminated", "truncated")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def in_memory():
    def log(kind, count):
        return kind(count, np.random.default_rng(0))

    long_lists, short_lists = round_a_hub(1500, 2, seed=0), round_a_hub(4000, 32, seed=1)
    long_lists["reward"] = long_lists["next_state"] % 7 * 0.5
    short_lists["reward"] = (short_lists["state"] + short_lists["action"]) % 5
    del short_lists["next_state"]
    action = np.random.default_rng(0).integers(4, size=1500)
    words = np.random.default_rng(0).integers(300, size=(40, 30))
    logs = {
        "adaptive_long_lists": long_lists,
        "adaptive_short_lists": short_lists,
        "history_of_rows": log(agents.win_stay_lose_shift, 2000),
        "history_with_slips": log(agents.a_script_with_slips, 6000),
        "history_and_matches": log(agents.a_replay_buffer, 8000),
        "history_of_many_symbols": log(agents.many_states_of_order_two, 8000),
        "matches_of_many_symbols": {"state": words[action[:200] * 10 + action[-200:]].ravel()},
        "longest_lag": {"action": action, "reward": np.roll(action, 63)},
    }
    fields = {role: column[: 1 << 16] for role, column in long_lists.items()}
    return {name: (steps, {}) for name, steps in logs.items()} | {
        "fixed_width": (fields, {"fast": True})
    }
