"""Nested spaces, infos, and what a recording keeps of its environment."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import trajcode as tc
from trajcode.recording import recorded_environment


class Nested(gymnasium.Env):
    """Episodes of four steps, in one reused buffer."""

    observation_space = spaces.Dict(
        goal=spaces.Tuple([spaces.Discrete(9), spaces.Box(0, 9, (2,))]), note=spaces.Text(9)
    )
    action_space = spaces.Dict(move=spaces.Discrete(3), say=spaces.Text(4))

    def __init__(self, info=lambda t: {}):
        self.info, self.buffer, self.total = info, np.zeros(2, np.float32), 0

    def observe(self):
        self.buffer[:] = self.t
        return {"goal": (self.t, self.buffer), "note": "ab"[self.t % 2] * (self.t + 1)}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t, self.total = self.t + 1, self.total + 1
        return self.observe(), 1.0, self.t == 4, False, self.info(self.total)


def play(env, path, count, flush_at=None, seed=None, **options):
    env = tc.record(env, path, **options)
    env.action_space.seed(0)
    env.reset(seed=seed)
    for step in range(count):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if isinstance(env, gymnasium.Env) and (terminated or truncated):
            env.reset()
        if step == flush_at:
            env.flush()
    env.close()
    return tc.decode(path)


def test_parts_become_columns(tmp_path):
    steps = play(Nested(), tmp_path / "a.trj", 8)
    assert list(steps)[:5] == [
        "state/goal/0",
        "state/goal/1",
        "state/note",
        "action/move",
        "action/say",
    ]
    assert steps["state/goal/1"][:, 0].tolist() == [0, 1, 2, 3] * 2
    assert steps["next_state/note"].tolist() == ["bb", "aaa", "bbbb", "aaaaa"] * 2
    assert tc.Reader(tmp_path / "a.trj").n_episodes == 2


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_vector_environments_keep_parts_infos_and_seeds(tmp_path, mode):
    makers = [lambda: Nested(lambda t: {"even": t} if t % 2 == 0 else {})] * 2
    env = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    steps = play(env, tmp_path / "a.trj", 4, seed=7, infos=True)
    assert steps["next_state/goal/0"].tolist() == [1, 2, 3, 4] * 2
    assert steps["info/even"].tolist() == [0, 2, 0, 4] * 2
    assert steps["info/_even"].tolist() == [False, True] * 4
    assert recorded_environment(tmp_path / "a.trj").seeds == {0: 7, 1: 8}


def test_keys_that_come_and_go(tmp_path):
    def info(t):
        return {"always": t, "early": {"x": 0.5}} if t < 3 else {"always": t, "late": "yes"}

    steps = play(Nested(info), tmp_path / "a.trj", 4, flush_at=1, infos=True)
    assert {name: column.tolist() for name, column in steps.items() if name[:4] == "info"} == {
        "info/always": [1, 2, 3, 4],
        "info/early/x": [0.5, 0.5, 0, 0],
        "info/early/_x": [True, True, False, False],
        "info/late": ["", "", "yes", "yes"],
        "info/_late": [False, False, True, True],
    }
    assert tc.Reader(tmp_path / "a.trj").read(0, 1)["info/_late"].tolist() == [False]
    more = play(Nested(), tmp_path / "a.trj", 1)
    assert more["info/_always"].tolist() == [True] * 4 + [False]


def test_a_value_that_no_column_holds_is_named(tmp_path, caplog):
    env = Nested(lambda t: {"ragged": [0] * t, "thing": object()})
    steps = play(env, tmp_path / "a.trj", 3, infos=True)
    assert steps["info/_ragged"].tolist() == [True, False, False]
    assert [message.split()[0] for message in caplog.messages] == ["info/thing", "info/ragged"]


def test_taxi_with_chosen_infos_and_its_identity(tmp_path):
    path = tmp_path / "a.trj"
    steps = play(gymnasium.make("Taxi-v4"), path, 50, seed=2**70, infos=["action_mask"])
    masks = [gymnasium.make("Taxi-v4").unwrapped.action_mask(s) for s in steps["next_state"][:3]]
    assert np.array_equal(steps["info/action_mask"][:3], masks)
    assert "info/prob" not in steps
    play(gymnasium.make("Taxi-v4"), path, 5, seed=3, infos=["action_mask"])
    found = recorded_environment(path)
    assert (found.id, found.action_space["n"], found.seeds) == ("Taxi-v4", 6, {0: 2**70, 1: 3})


def test_minigrid(tmp_path):
    pytest.importorskip("minigrid")
    steps = play(gymnasium.make("MiniGrid-Empty-5x5-v0"), tmp_path / "a.trj", 30, seed=0)
    env = gymnasium.make("MiniGrid-Empty-5x5-v0")
    state, _ = env.reset(seed=0)
    for t, action in enumerate(steps["action"][:10]):
        assert all(np.array_equal(steps[f"state/{key}"][t], value) for key, value in state.items())
        state = env.step(action)[0]


def test_nested_mappings_are_columns_too(tmp_path):
    nested = {"state": {"cell": [1, 2], "goal": {"x": [0.5, 1]}}, "action": [0, 1]}
    with tc.Writer(tmp_path / "a.trj") as writer:
        writer.append(nested)
    for steps in (tc.decode(tmp_path / "a.trj"), tc.decode(tc.encode(nested))):
        assert list(steps) == ["state/cell", "state/goal/x", "action"]
