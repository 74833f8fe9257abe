import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import trajcode as tc
from trajcode.roles import STEP_ROLES


class Counter(gymnasium.Env):
    """Counts in one reused buffer; action 1 terminates."""

    observation_space = gymnasium.spaces.Box(0, 255, (2,), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.buffer = np.zeros(2, np.uint8)

    def reset(self, *, seed=None, options=None):
        self.buffer[:] = 0
        return self.buffer, {}

    def step(self, action):
        self.buffer += 1
        return self.buffer, int(action), bool(action), False, {}


def test_last_observations_and_all_four_endings(tmp_path):
    env = tc.record(gymnasium.wrappers.TimeLimit(Counter(), 2), tmp_path / "a.trj")
    for actions in ([1], [0, 0], [0], [0, 1]):
        env.reset()
        for action in actions:
            env.step(action)
    env.close()
    reader = tc.Reader(tmp_path / "a.trj")
    steps = reader.read()
    assert steps["state"].dtype == np.uint8
    assert steps["state"][:, 0].tolist() == [0, 0, 1, 0, 0, 1]
    assert steps["next_state"][:, 0].tolist() == [1, 1, 2, 1, 1, 2]
    assert steps["terminated"].tolist() == [True, False, False, False, False, True]
    assert steps["truncated"].tolist() == [False, False, True, False, False, True]
    assert [len(reader.episode(k)["state"]) for k in range(reader.n_episodes)] == [1, 2, 1, 2]


@pytest.mark.parametrize("name", ["Taxi-v4", "Pendulum-v1", "Blackjack-v1"])
def test_records_what_the_environment_gave(tmp_path, name):
    env, rows = tc.record(gymnasium.make(name), tmp_path / "a.trj"), []
    env.action_space.seed(0)
    state, _ = env.reset(seed=0)
    for _ in range(450):
        action = env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((state, action, reward, following, terminated, truncated))
        state = env.reset()[0] if terminated or truncated else following
    env.flush()
    steps = tc.Reader(tmp_path / "a.trj").read()
    env.close()
    for role, column in zip(STEP_ROLES, zip(*rows, strict=True), strict=True):
        assert np.array_equal(steps[role], column)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_vector_environments_leave_out_their_dummy_steps(tmp_path, mode):
    def make():
        return gymnasium.make("FrozenLake-v1", max_episode_steps=6)

    env = tc.record(
        gymnasium.vector.SyncVectorEnv([make] * 3, autoreset_mode=mode), tmp_path / "a.trj"
    )
    env.reset(seed=0)
    env.action_space.seed(0)
    dummies, ended = 0, np.zeros(3, bool)
    for _ in range(200):
        dummies += ended.sum() * (mode == AutoresetMode.NEXT_STEP)
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        ended = terminated | truncated
        if mode == AutoresetMode.DISABLED and ended.any():
            env.reset(options={"reset_mask": ended})
    env.close()
    reader, mdp = tc.Reader(tmp_path / "a.trj"), tc.MDP.from_gymnasium(make())
    steps = reader.read()
    assert len(reader) == 600 - dummies
    assert np.isfinite(tc.information(tc.Source(mdp, tc.uniform(mdp)), steps))
    assert reader.n_episodes == len(np.unique(steps["episode"]))
    assert steps["terminated"].any()
    assert steps["truncated"].any()


def test_steps_are_flushed_on_time_and_at_exit(tmp_path):
    env = tc.record(Counter(), tmp_path / "a.trj", flush_seconds=0)
    env.reset()
    for count in range(1, 6):
        env.step(0)
        assert len(tc.Reader(tmp_path / "a.trj")) == count
    env.close()
    program = (
        "import gymnasium, trajcode; env = trajcode.record(gymnasium.make('Taxi-v4'), 'b.trj');"
        "env.reset(); [env.step(0) for _ in range(100)]"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert len(tc.decode(tmp_path / "b.trj")["state"]) == 100


def test_other_spaces_are_refused_by_name(tmp_path):
    env = Counter()
    env.observation_space = gymnasium.spaces.Sequence(gymnasium.spaces.Discrete(2))
    with pytest.raises(tc.InputError, match="Sequence"):
        tc.record(env, tmp_path / "a.trj")
    with pytest.raises(tc.InputError, match="Autoreset"):
        tc.record(gymnasium.wrappers.Autoreset(Counter()), tmp_path / "a.trj")


def test_ctrl_c_while_a_block_is_coded_repeats_no_step(tmp_path, monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("trajcode.archive.buffer.rows_per_block", lambda _: 20)
    monkeypatch.setattr("trajcode.recording.single._BATCH_BYTES", 2000)
    monkeypatch.setattr("trajcode.archive.encoder.choose_route", interrupt)
    env = tc.record(Counter(), tmp_path / "a.trj")
    env.reset()
    with pytest.raises(KeyboardInterrupt):
        list(map(env.step, [0] * 100))
    env.close()
    counted = tc.decode(tmp_path / "a.trj")["next_state"][:, 0]
    assert counted.tolist() == list(range(1, env.unwrapped.buffer[0] + 1))


def test_a_continued_recording_has_new_episodes_and_a_bad_action_loses_nothing(tmp_path):
    for _ in range(2):
        env = tc.record(gymnasium.make("Pendulum-v1"), tmp_path / "a.trj")
        env.reset()
        env.reset()
        env.step([0.5])
        with pytest.raises(tc.InputError, match="shape"):
            env.step([0.5, 0])
        env.close()
    assert tc.decode(tmp_path / "a.trj")["episode"].tolist() == [1, 3]


def test_endless_episodes_of_a_vector_environment_are_flushed(tmp_path):
    env = tc.record(
        gymnasium.vector.SyncVectorEnv([Counter] * 2), tmp_path / "a.trj", flush_seconds=0
    )
    env.reset()
    env.step(np.array([0, 0]))
    assert len(tc.Reader(tmp_path / "a.trj")) == 2
    env.close()
