import json
import lzma
from pathlib import Path

import numpy as np
import pytest

import trajcode as tc
from trajcode.studies import bench
from trajcode.studies.arrangements import without_copies
from trajcode.studies.peers import YARDSTICK


def results(output):
    return {row["name"]: row for row in json.loads(output.stdout)["results"]}


def test_a_model_is_measured_beside_its_entropy(run):
    output = run(
        "bench",
        "gridworld",
        "--policy",
        "softmax:1",
        "--steps",
        20_000,
        "--json",
        "--report",
        "b.html",
    )
    mdp, rows = tc.gridworld(), results(output)
    source = tc.Source(mdp, tc.softmax(tc.optimal_q(mdp), 1))
    steps, ours = source.sample(20_000, seed=0), rows["trajcode, ans"]
    assert json.loads(output.stdout)["entropy"] == tc.information(source, steps) / 20_000
    assert ours["bytes"] == len(tc.encode(steps, source, "ans"))
    assert next(iter(rows)) == "trajcode"
    assert rows["trajcode"]["bytes"] == len(tc.encode(steps, source))
    assert rows["trajcode, detached"]["bytes"] == len(tc.encode(steps, source, embed=False))
    peers = [rows[peer.name]["bytes"] for peer in bench.peers_for(steps) if peer.installed]
    assert rows["trajcode, no model"]["bytes"] < min(peers)
    assert Path("b.html").read_text().count("<img") == 2


def test_a_file_with_text_vectors_and_images(run):
    random = np.random.default_rng(0)
    np.savez(
        "log.npz",
        obs=random.random((200, 3), np.float32),
        action=random.choice(["left", "right"], 200),
        frame=random.integers(3, size=(200, 9, 9), dtype=np.uint8),
        done=np.arange(200) % 9 == 0,
    )
    rows = results(run("bench", "log.npz", "--json"))
    assert rows["trajcode, whole file"]["bytes"] == tc.encode_file("log.npz").stat().st_size
    assert rows["xz -6"]["bytes"] <= len(lzma.compress(Path("log.npz").read_bytes()))
    assert "gzip" not in run("bench", "log.npz", "--peer", "xz").stdout


def test_each_kind_of_data_has_its_own_peers_and_no_copies():
    random = np.random.default_rng(0)
    frames = random.integers(9, size=(24, 32, 32), dtype=np.uint8)
    stacks = np.stack([frames[k : k + 21] for k in range(4)], axis=1)
    steps = {"obs": stacks[:-1], "next_obs": stacks[1:]}
    assert np.array_equal(*without_copies(steps).values(), frames[3:-1])
    peers = {peer.name: peer for peer in bench.peers_for(steps)}
    assert "pcodec" not in peers
    assert bench.measure_peer(peers["xz -6"], steps).bytes == len(lzma.compress(frames[3:-1]))
    assert "pcodec" in [peer.name for peer in bench.peers_for({"obs": random.random((50, 2))})]


def test_a_peer_that_loses_data_is_caught():
    lossy = YARDSTICK._replace(unpack=lambda _, arrays: [np.zeros_like(a) for a in arrays])
    with pytest.raises(bench.RoundTripError):
        bench.measure_peer(lossy, {"x": np.arange(9)})
