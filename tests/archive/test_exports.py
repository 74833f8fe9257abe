"""`decode --as`, checked with the real Minari."""

from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from archive.test_nested_recording import Nested, play

import trajcode as tc


@pytest.fixture
def as_minari(run, monkeypatch):
    def load(archive, *options):
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
        run("decode", archive, "--as", "minari", "-o", "set-v0", *options)
        return minari.load_dataset("set-v0")

    return load


@pytest.mark.parametrize("name", ["Taxi-v4", "CartPole-v1"])
def test_a_recording_loads_in_minari_and_replays(as_minari, name):
    steps = play(gymnasium.make(name), "a.trj", 250, flush_at=5, seed=4, infos=True)
    dataset = as_minari("a.trj")
    env, episode = dataset.recover_environment(), dataset[0]
    assert (dataset.total_steps, dataset.observation_space) == (250, env.observation_space)
    assert np.array_equal(np.concatenate([e.actions for e in dataset]), steps["action"])
    replayed = [env.reset(seed=next(iter(dataset.storage.get_episode_metadata([0])))["seed"])[0]]
    replayed += [env.step(action)[0] for action in episode.actions]
    assert np.array_equal(episode.observations, replayed)
    assert all(e.terminations[-1] or e.truncations[-1] for e in dataset)
    if name == "Taxi-v4":
        assert np.array_equal(episode.infos["action_mask"][1:], steps["info/action_mask"][:200])
        assert episode.infos["_action_mask"].tolist() == [False] + [True] * 200


def test_nested_spaces_load_in_minari(as_minari):
    play(Nested(), "a.trj", 8)
    dataset = as_minari("a.trj", "--episodes", "1:2")
    assert (len(dataset), dataset.observation_space) == (1, Nested.observation_space)
    assert dataset[0].observations["goal"][0].tolist() == [0, 1, 2, 3, 4]
    assert dataset[0].observations["note"] == ["a", "bb", "aaa", "bbbb", "aaaaa"]


@pytest.mark.parametrize("name", ["Blackjack-v1", "MiniGrid-Empty-5x5-v0"])
def test_other_spaces_hold_their_observations(as_minari, name):
    pytest.importorskip("minigrid")
    play(gymnasium.make(name), "a.trj", 20, seed=0)
    dataset, first = as_minari("a.trj"), gymnasium.make(name).reset(seed=0)[0]
    stored = dataset[0].observations
    keys = first.keys() if isinstance(first, dict) else range(len(first))
    assert all(np.array_equal(stored[key][0], first[key]) for key in keys)
    assert dataset.observation_space.contains(first)


def test_a_break_in_the_chain_ends_a_minari_episode(as_minari):
    steps = {"episode": [0] * 3, "s": [0, 1, 5], "a": [1, 0, 1], "r": [1.0, 2, 3], "sp": [1, 2, 6]}
    Path("a.trj").write_bytes(tc.encode(steps))
    assert [e.observations.tolist() for e in as_minari("a.trj")] == [[0, 1, 2], [5, 6]]


def test_d4rl_gets_each_last_observation(run):
    with h5py.File("a.h5", "w") as file:
        for k, n in enumerate((1, 3)):
            file[f"episode_{k}/observations"] = 10 * k + np.arange(n + 1)
            file[f"episode_{k}/actions"], file[f"episode_{k}/rewards"] = np.ones((2, n))
    run("encode", "a.h5")
    run("decode", "a.h5.trj", "--as", "d4rl")
    with h5py.File("a.d4rl.hdf5") as file:
        assert {name: file[name][()].tolist() for name in file} == {
            "observations": [0, 10, 11, 12],
            "actions": [1] * 4,
            "rewards": [1] * 4,
            "next_observations": [1, 11, 12, 13],
            "terminals": [False] * 4,
            "timeouts": [True, False, False, False],
        }


def test_no_last_observation_is_invented(run):
    Path("a.trj").write_bytes(tc.encode({"obs": [1, 2], "action": [0, 1], "reward": [0, 1]}))
    assert "last observation" in run("decode", "a.trj", "--as", "minari", status=1).stderr
    run("decode", "a.trj", "--as", "d4rl", "-o", "b.npz")
    assert "next_observations" not in np.load("b.npz")
    Path("c.trj").write_bytes(tc.encode({"obs": [1, 2], "reward": [0, 1]}))
    assert "no column holds the action" in run("decode", "c.trj", "--as", "d4rl", status=1).stderr
