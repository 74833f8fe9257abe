"""Adds the golden files that are missing. One that exists has been released, and is never touched.

Each archive is listed in digests.json with the digest of what went into it. Run it from the
tests folder, as `python -m golden.make`.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from golden import (
    folders_inputs,
    frames_inputs,
    layouts_inputs,
    rare_branches,
    route_inputs,
    train_inputs,
    vectors_inputs,
)
from golden.constants import constants
from golden.digests import digest, file_digest, reading_digest, storage_digest

import trajcode as tc
from trajcode.container.records import VERSION

ROOT = Path(__file__).parent
#: That of the version which the encoder writes. Earlier folders were filled by earlier encoders.
FOLDER = ROOT / f"v{VERSION}"
MODEL = ROOT / "v1/model.json"


def disturbed(source, count):
    steps = source.sample(count, seed=0)
    steps["state"][20], steps["truncated"][40], steps["reward"][60:90] = 77, True, 0.5
    return steps


def mixed_columns(source, count):
    """Columns that take every form of the learned codec."""
    random, steps = np.random.default_rng(0), source.sample(count, seed=1)
    episode = np.cumsum(np.append(0, (steps["terminated"] | steps["truncated"])[:-1]))
    obs = random.normal(size=(count + 1, 2)).astype(np.float32).cumsum(axis=0)
    return {
        "episode": episode,
        "t": np.arange(count) - np.searchsorted(episode, episode),
        **steps,
        "action": np.array(["up", "right", "down", "left"])[steps["action"]],
        "position": obs[:-1],
        "next_position": obs[1:],
        "replayed": obs[random.permutation(count)],
        "looping": np.resize(random.random(count // 3), count),
        "price": np.round(random.normal(size=count).cumsum(), 2),
        "odd": random.choice(np.uint64([1 << 63, 0x7FF8000000000123]), count).view(np.float64),
        "frame": random.integers(2, size=(count, 9, 9), dtype=np.uint8)
        * (episode < 2)[:, None, None],
        "when": (np.arange(count) * 60).astype(">M8[s]"),
        "note": np.array(["é", None, b"\xff"], object)[random.integers(3, size=count)],
    }


def shuffled(count):
    """A replay buffer, with boards and notes as text."""
    random = np.random.default_rng(0)
    obs, order = random.random((count + 1, 2)), random.permutation(count)
    boards = ["".join(cells) for cells in random.choice(list("X·"), (count, 9))]
    return {
        "obs": obs[order],
        "next_obs": obs[order + 1],
        "board": np.array(boards),
        "mirrored": np.array([board[::-1] for board in boards]),
        "note": np.array([f"step {number} of {count}" for number in order], object),
    }


def in_memory(source):
    """By name, the steps and the arguments of `encode`."""
    short, trajectory = disturbed(source, 400), source.trajectory(400, seed=0)
    mixed = mixed_columns(source, 600)
    counters = {"t": np.arange(70_000) % 50, "lap": np.arange(70_000) // 50}
    return {
        **{
            coder: (short, {"source": source, "coder": coder})
            for coder in ("ans", "huffman", "arithmetic")
        },
        "ans-detached": (short, {"source": source, "embed": False}),
        "ans-trajectory": (trajectory, {"source": source, "embed": False}),
        "ans-phrases": (
            {**disturbed(source, 70_000), **counters},
            {"source": source, "embed": False},
        ),
        "ans-fitted-text": ({n: mixed[n] for n in list(mixed)[:8]}, {"coder": "ans"}),
        "ans-stateless": ({"choice": short["action"], "reward": short["reward"]}, {"coder": "ans"}),
        "adaptive-policy": (disturbed(source, 3000), {"source": source.mdp, "embed": False}),
        "learned": (mixed, {}),
        "learned-long": ({**source.sample(70_000, seed=2), **counters}, {}),
        "learned-shuffled": (shuffled(600), {}),
        "learned-tiny": ({name: column[:3] for name, column in mixed.items()}, {}),
    }


def users_files(source, folder):
    import gymnasium
    import h5py
    import minari
    import pyarrow as pa
    from minari.data_collector import EpisodeBuffer
    from pyarrow import parquet

    steps, random = source.sample(60, seed=3), np.random.default_rng(1)
    lines = [
        f'{s};{"UDLR"[a]};{x!r};{x:.3f};{np.float32(x)};{x:.6e};"[{s}, {a}]";{s:03d};{bool(a)}'
        for s, a, x in zip(steps["state"], steps["action"], random.random(60).tolist(), strict=True)
    ]
    lines[9], lines[30] = "# a comment", lines[30].replace(";", ";NA", 1)
    text = "\r\n".join(["A title", "S;A;x;y;z;e;pair;id;ok", *lines, "7;;;;;;;;"])
    (folder / "odd.csv").write_text(text, "utf-8-sig", newline="")
    (folder / "wide.tsv").write_text("s\tr\n" + "1\t0,5\n2\t-1,25\n" * 20, "utf-16")
    np.savez_compressed(
        folder / "imitation.npz",
        obs=random.random((62, 2)),
        acts=steps["action"],
        indices=[25],
        gamma=0.9,
    )
    ragged = [None if k % 7 == 0 else [k] * (k % 3) for k in range(60)]
    parquet.write_table(
        pa.table({**steps, "ragged": ragged, "word": ["a", None] * 30}), folder / "table.parquet"
    )
    with h5py.File(folder / "flat.h5", "w") as file:
        file.update({**steps, "infos/goal": np.ones((60, 2)), "metadata/name": "grid"})
        file.attrs["seed"] = 3
    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    episodes = [
        EpisodeBuffer(
            observations=steps["state"][: n + 1],
            actions=steps["action"][:n],
            rewards=steps["reward"][:n],
            terminations=np.arange(n) == n - 1,
            truncations=np.zeros(n, bool),
            infos={},
        )
        for n in (1, 20, 7)
    ]
    spaces = {
        "observation_space": gymnasium.spaces.Discrete(16),
        "action_space": gymnasium.spaces.Discrete(4),
    }
    for storage in ("hdf5", "parquet"):
        minari.create_dataset_from_buffers(
            f"minari_{storage}-v0", episodes, data_format=storage, **spaces
        )
    for module in (rare_branches, layouts_inputs, folders_inputs):
        module.write_files(folder)
    return sorted(folder.iterdir())


def every_input(source):
    modules = (route_inputs, vectors_inputs, frames_inputs, layouts_inputs, train_inputs)
    inputs = in_memory(source) | rare_branches.in_memory(source)
    return inputs | {name: case for module in modules for name, case in module.in_memory().items()}


def reopened(path, source):
    steps = source.sample(300, seed=4)
    for start in (0, 100, 200):
        with tc.Writer(path, source, "ans") as writer:
            writer.append({role: column[start : start + 100] for role, column in steps.items()})
    return steps


def continued(path, source):
    """A file of version 1 that goes on with blocks of this version."""
    shutil.copy(ROOT / "v1/reopened.trj", path)
    before, steps = tc.decode(path), source.sample(100, seed=6)
    with tc.Writer(path) as writer:
        writer.append(steps)
    return {role: np.append(before[role], steps[role]) for role in steps}


def grown(path, _):
    """A recording whose infos gain a key."""
    with tc.Writer(path) as writer:
        writer.append({"info/old": [1]})
        writer.allow_new_columns()
        later = {"info/old": [0], "info/_old": [False], "info/new": [0.5], "info/_new": [True]}
        writer.append(later)
    earlier = {"info/old": [1], "info/_old": [True], "info/new": [0.0], "info/_new": [False]}
    return {name: np.array(earlier[name] + later[name]) for name in later}


def main():
    FOLDER.mkdir(exist_ok=True)
    listing, source = FOLDER / "digests.json", tc.load_model(MODEL)
    digests = {kind: {} for kind in ("steps", "files", "storage", "readings")}
    digests |= json.loads(listing.read_text()) if listing.exists() else {}
    for name, (steps, options) in every_input(source).items():
        if name not in digests["steps"]:
            (FOLDER / f"{name}.trj").write_bytes(tc.encode(steps, **options))
            digests["steps"][name] = digest(steps)
    for write in (reopened, continued, grown):
        if (name := write.__name__) not in digests["steps"]:
            digests["steps"][name] = digest(write(FOLDER / f"{name}.trj", source))
    with tempfile.TemporaryDirectory() as folder:
        for path in users_files(source, Path(folder)):
            if path.name not in digests["files"]:
                digests["readings"][path.name] = reading_digest(
                    tc.Reader(tc.encode_file(path, FOLDER))
                )
                digests["files"][path.name] = file_digest(path)
                digests["storage"][path.name] = storage_digest(path)
    digests["constants"] = constants() | digests.get("constants", {})
    listing.write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    main()
