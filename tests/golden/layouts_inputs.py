"""Inputs that reach each branch of the streams codec, each later role and each HDF5 layout."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa

import trajcode as tc


def _scrambled(*shape, modulus):
    """Whole numbers that look random, and depend on no generator."""
    places = np.arange(np.prod(shape), dtype=np.int64)
    return ((places * places * 2654435761 >> 7) % modulus).reshape(shape)


def _by_stream(*shape):
    """Walks on a ring, with time along the last axis."""
    action = _scrambled(*shape, modulus=3)
    after = np.cumsum(action, axis=-1) + 7 * np.arange(np.prod(shape[:-1])).reshape(*shape[:-1], 1)
    return {
        "state": (after - action) % 23,
        "action": action,
        "reward": (after % 23 == 0) * 1.5,
        "next_state": after % 23,
        "terminated": after % 23 == 5,
    }


def in_memory():
    by_stream = _by_stream(3, 40)
    by_time = {name: column.T for name, column in by_stream.items()}
    rows = {"env": np.tile([7, 2, 5], 40)} | {n: c.ravel() for n, c in by_time.items()}
    uneven = np.argsort(np.arange(120) // 3 + 4 * (rows["env"] == 2), kind="stable")
    agents = {name: column.transpose(0, 2, 1) for name, column in _by_stream(2, 3, 30).items()}
    source = tc.fit({name: column.ravel() for name, column in by_stream.items()})
    parts = {f"{role}/{k}": rows[role] // k % 5 for role in ("state", "next_state") for k in (1, 5)}
    return {
        "streams-by-time": (by_time | {"clock": np.arange(40), "pair": np.ones((40, 2))}, {}),
        "streams-by-row": (by_stream | {"seed": np.array([4, 9, 1])}, {}),
        "streams-of-agents": (agents, {}),
        "streams-in-turn": ({name: column[:-1] for name, column in rows.items()}, {}),
        "streams-listed": ({name: column[uneven] for name, column in rows.items()}, {}),
        "streams-walked": (by_time, {"source": source, "coder": "ans"}),
        "role-parts": ({name: column[::3] for name, column in parts.items()}, {}),
        "role-episode-end": ({"is_last": np.arange(9) % 4 == 3, "done": np.arange(9) == 1}, {}),
        "role-step-type": ({"step_type": np.arange(9) % 3}, {}),
    }


def write_files(folder):
    """Each file has episodes that format 1 would not have found."""
    paths = [Path(folder, name) for name in ("suffixes.h5", "gaps.h5", "ends.h5", "ends.npz")]
    with h5py.File(paths[0], "w") as file:
        file["num_episodes"] = 11
        for k in range(11):
            file[f"observations_{k}_0"] = _scrambled(3 + k % 2, 2, modulus=9 + k)
            file[f"actions_{k}"], file[f"terminated/{k}"] = np.arange(3 + k % 2), k % 3 == 0
    with h5py.File(paths[1], "w") as file:
        for k in range(4):
            group = file.create_group(f"episode_{k}")
            group.attrs["seed"] = np.uint64(2**63 + k) if k == 1 else np.int32(k)
            group.attrs["gain"] = np.float32(0.5) if k == 2 else np.int16(k)
            group.attrs["note"] = "text" if k == 3 else k
            group["rewards"], group["observations"] = np.ones(5), np.arange(6) + k
            group["width"] = np.ones((5, 1 + k // 3))
            if k != 2:
                group["actions"] = np.arange(5) * k + 1
    with h5py.File(paths[2], "w") as file:
        file["data/state"], file["data/action"] = np.arange(12), np.arange(12) % 3
        file["meta/episode_ends"] = [5, 12]
    np.savez(paths[3], obs=np.arange(15), acts=np.arange(12), split_points=[0, 2, 7, 12])
    return [*paths, _minari_with_changing_infos(Path(folder, "infos-v0"))]


def _minari_with_changing_infos(path):
    for k in range(3):
        infos = [
            {"lives": 1.5 * k or 1, "t": t} | ({"rare": t} if k == 1 else {}) for t in range(4)
        ]
        table = pa.table({"observations": range(4), "actions": [k] * 4, "infos": infos})
        (path / f"data/{k}").mkdir(parents=True)
        with pa.ipc.new_file(path / f"data/{k}/part-0.arrow", table.schema) as writer:
            writer.write_table(table)
    (path / "data/metadata.json").write_text('{"data_format": "arrow"}')
    return path
