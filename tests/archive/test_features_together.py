"""Recordings, folders, cuts, merges and exports, each on what another has made."""

import json
from pathlib import Path

import gymnasium
import h5py
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from archive.test_nested_recording import Nested, play

import trajcode as tc
from trajcode.columns import concatenate


def record_vector(path, flush_at=None):
    """Two environments, each with two episodes of four steps."""
    play(gymnasium.vector.SyncVectorEnv([Nested] * 2), path, 9, flush_at, seed=5)


def goals(steps):
    return steps["state/goal/0"].tolist()


def test_an_episode_that_a_flush_has_parted_is_one_episode(run):
    record_vector("a.trj", flush_at=1)
    assert goals(tc.decode("a.trj"))[:8] == [0, 1, 0, 1, 2, 3, 2, 3]
    record_vector("a.trj")
    reader = tc.Reader("a.trj")
    assert reader.episode_table()["return"].tolist() == [4] * 8
    assert goals(reader.episodes(0, 3)) == [0, 1, 2, 3] * 3
    assert goals(next(reader.batches(100, window=4))) == [[0, 1, 2, 3]] * 8
    for name in "b.trj", "b.npz":
        run("decode", "a.trj", "--episodes", "1:3", "-o", name)
        assert tc.load_steps(name)["episode"].tolist() == [1] * 4 + [2] * 4
    assert tc.Reader("b.trj").n_episodes == 2
    run("decode", "a.trj", "--as", "d4rl", "-o", "c.npz")
    assert not np.load("c.npz")["timeouts"].any()


@pytest.mark.parametrize("flushes", [(1, None), (None, 1), (None, None)])
def test_merged_recordings_keep_their_episodes_spaces_and_seeds(run, flushes):
    for name, flush_at in zip(("a.trj", "b.trj"), flushes, strict=True):
        record_vector(name, flush_at)
    run("merge", "a.trj", "b.trj", "-o", "m.trj")
    assert tc.Reader("m.trj").episode_table()["length"].tolist() == [4] * 8
    assert tc.recorded_environment("m.trj").seeds == {0: 5, 1: 6, 4: 5, 5: 6}
    run("decode", "m.trj", "--as", "minari", "-o", "m-v0")
    dataset = minari.MinariDataset("m-v0/data")
    assert (len(dataset), dataset.observation_space) == (8, Nested.observation_space)


def test_last_observations_pass_through_folders_cuts_and_merges(run, caplog):
    Path("logs").mkdir()
    for k in range(3):
        np.savez(f"logs/{k}.npz", obs=10 * k + np.arange(3), action=[0, 1], reward=[0.5, 1])
    run("encode", "logs")
    run("decode", "logs.trj", "--episodes", "1:", "-o", "cut.trj")
    assert "stay in" not in caplog.text
    assert tc.Reader("cut.trj").members()["files"].tolist() == ["0.npz", "1.npz", "2.npz"]
    run("merge", "cut.trj", "logs.trj", "-o", "m.trj")
    run("decode", "m.trj", "--episodes", "1:3", "-o", "again.trj")
    run("decode", "again.trj", "--as", "d4rl", "-o", "d.npz")
    assert np.load("d.npz")["next_observations"].tolist() == [21, 22, 1, 2]


def test_a_folder_of_vector_logs_is_exported(run):
    Path("logs").mkdir()
    for k in range(2):
        ids, done = np.arange(8) % 2, np.arange(8) > 5
        np.savez(f"logs/{k}.npz", env=ids, obs=np.arange(8), action=ids, reward=ids, done=done)
    run("encode", "logs")
    run("decode", "logs.trj", "--as", "d4rl", "-o", "d.npz")
    assert np.load("d.npz")["observations"].tolist() == [0, 2, 4, 6, 1, 3, 5, 7] * 2


def test_a_list_of_seeds_keeps_whole_numbers():
    seeds = tc.decode(tc.encode({"seed": [2**64 - 1, 1]}))["seed"]
    assert (seeds.dtype, seeds.tolist()) == (np.uint64, [2**64 - 1, 1])


def test_a_users_seeds_and_bytes_do_not_hinder_an_export(run):
    steps = {"obs": [b"a", b"b"], "action": [0, 1], "reward": [0, 1], "next_obs": [b"b", b"c"]}
    np.savez("a.npz", **steps, seeds=np.arange(5), environment="Maze")
    run("encode", "a.npz")
    run("decode", "a.npz.trj", "--as", "minari")
    assert minari.MinariDataset("a-v0/data")[0].observations == ["a", "b", "c"]


def test_no_column_takes_the_place_of_an_info(run):
    steps = {"obs": [1], "action": [0], "reward": [0], "x": [2], "info/x": [3], "infos/x": [4]}
    Path("a.trj").write_bytes(tc.encode(steps))
    run("decode", "a.trj", "--as", "d4rl", "-o", "a.npz")
    infos = {name: c.item() for name, c in np.load("a.npz").items() if name.startswith("infos")}
    assert infos == {"infos/x_": 2, "infos/x": 3, "infos/x__": 4}


def test_what_few_episodes_have_is_named(run, caplog):
    with h5py.File("a.h5", "w") as file:
        for k in range(3):
            file[f"episode_{k}/actions"], file[f"episode_{k}/rewards"] = np.ones((2, 4))
        file["episode_1/infos/rare"] = np.arange(4)
    run("encode", "a.h5")
    for k, info in enumerate([{"a": 1}, {"a": 1, "rare": 2}]):
        (folder := Path(f"sets/b-v0/data/{k}")).mkdir(parents=True)
        pq.write_table(
            pa.table({"rewards": [1, 0], "infos": [info] * 2}), folder / "part-0.parquet"
        )
    Path("sets/b-v0/data/metadata.json").write_text(json.dumps({"data_format": "parquet"}))
    run("encode", "sets/b-v0")
    assert caplog.text.count("not among the steps: 'infos/rare'") == 2
    run("encode", "sets")
    assert "encoded alone" in caplog.text
    assert len(tc.Reader("sets.trj")) == 0


def test_a_flag_that_first_appears_in_a_later_block_begins_no_episode(run, monkeypatch):
    monkeypatch.setattr("trajcode.formats.jsonl.reading.TEXT_BYTES", 256)
    line = '{"action": 1}\n'
    Path("a.jsonl").write_text(line * 50 + '{"action": 1, "done": true}\n' + line * 49)
    reader = tc.Reader(tc.encode_file("a.jsonl", fast=True))
    assert reader.episode_table()["length"].tolist() == [51, 49]


def test_fit_takes_the_roles_of_an_archive(run):
    steps = {"cell": [0, 1, 2] * 9, "other": [0] * 27, "move": [0, 1, 1] * 9}
    Path("a.trj").write_bytes(tc.encode(steps, roles={"state": "cell", "action": "move"}))
    for options, states in ((), 3), (("--role", "state=other"), 1):
        report = json.loads(run("fit", "a.trj", "--json", *options).stdout)
        assert (report["states"], report["actions"]) == (states, 2)


@pytest.mark.parametrize("suffix", ["npz", "h5", "parquet", "zarr", "csv", "jsonl"])
def test_big_endian_text_converts(run, suffix):
    words = np.array(["ab", "ü"], ">U2")
    Path("a.trj").write_bytes(tc.encode({"word": words, "n": [1, 2]}))
    run("decode", "a.trj", "-o", f"a.{suffix}")
    assert tc.load_steps(f"a.{suffix}")["word"].tolist() == ["ab", "ü"]
    assert concatenate([{"w": words}, {"w": np.array(["c"], "T")}])["w"].tolist() == [
        "ab",
        "ü",
        "c",
    ]


@pytest.mark.parametrize(
    ("steps", "suffix", "message"),
    [
        ({"a": [1], "a/b": [2]}, "zarr", "both the column 'a' and 'a/b'"),
        ({"a": np.array(["x", None])}, "csv", "missing values of column 'a'"),
    ],
)
def test_conversions_name_what_they_cannot_hold(run, steps, suffix, message):
    Path("a.trj").write_bytes(tc.encode(steps))
    assert message in run("decode", "a.trj", "-o", f"a.{suffix}", status=1).stderr
