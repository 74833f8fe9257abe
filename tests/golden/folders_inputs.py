"""Folders, JSON Lines, Zarr stores and single arrays that reach each branch of their decoders."""

import json

import numpy as np


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def _lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def _json_lines(random):
    def state(t):
        return {"day": t, "stock": {f"item_{k}": 3 * t for k in range(t % 5)}}

    def batch(ids):
        wide = {f"c{k}": [k] * len(ids) for k in range(20)}
        return {"type": "SampleBatch", "eps_id": ids, "obs": [[k, 0.5] for k in ids], **wide}

    steps = [
        {"obs": random.random(1 + t % 2).tolist(), "say": ['a"é', None][t % 2], "done": t % 9 == 8}
        | ({"tags": ["p", "q"]} if t % 5 == 0 else {})
        for t in range(300)
    ]
    # So many columns take both digits of a hole.
    wide = [{f"k{k}": k * t for k in range(70)} for t in range(2)]
    return {
        "columns.jsonl": "# A title\n" + _lines(steps) + 'not \x01 JSON\r\n{"obs":[7.5E-4]}',
        "wide.jsonl": _lines(wide).encode("utf-16"),
        "text.jsonl": _lines({"obs": state(t), "next_obs": state(t + 1)} for t in (0, 1, 2, 7, 8)),
        "text_of_batches.jsonl": _lines([batch([4, 4, 5]), batch([5, 6])]),
    }


def _subjects(folder, random):
    """Text files that are joined, a further table, and each other kind of entry."""
    files = {
        "s1.csv": "# A note\nfile,action\n1,0\n1,1\n",
        "s2.csv": "file,action\r\n2,0\r\n2,1",
        "s3.csv": "file,action\n",
        "s10.csv": "file,action\n10,0.5\n".encode("utf-16"),
        "log/progress.csv": "x,y\n" + "".join(f"{k},{k * k}\n" for k in range(2000)),
        "notes.md": "Four subjects.",
        "video.mp4": random.bytes(100),
    }
    _write(folder, files)
    (folder / "empty").mkdir()
    (folder / "latest.md").symlink_to("notes.md")


def _episodes(folder, random):
    """Binary files whose columns are widened or filled in to share a block."""
    import pyarrow as pa
    from pyarrow import parquet

    folder.mkdir()
    for k, dtype in enumerate(("f4", "i2", "f8")):
        obs, reward = random.random(k + 3), np.arange(k + 2).astype(dtype)
        action = np.array(["x" * (k + 1)] * (k + 2))
        np.savez(folder / f"{k}.npz", obs=obs, action=action, reward=reward, seed=k)
    np.savez(folder / "3.npz", obs=obs, action=action, reward=reward, large=np.zeros((1, 1 << 18)))
    for k, reward in enumerate(([1.0, 2.0], [None, 1.0]), 4):
        table = pa.table({"obs": [0.5, 0.25], "action": [f"a{k}", "b"], "reward": reward})
        parquet.write_table(table, folder / f"{k}.parquet")


def _store(path, version, random):
    import zarr

    root = zarr.open_group(path, zarr_format=version, attributes={"note": "é"})
    # With no compressor, the chunks' bytes do not depend on a library's version.
    arrays = {
        "data/obs": random.random((33, 2)),
        "data/action": np.arange(30) // 20,
        "meta/episode_ends": np.array([5, 20, 30]),
    }
    for name, values in arrays.items():
        root.create_array(name, data=values, chunks=(10, *values.shape[1:]), compressors=None)
    whole = root.create_array("meta/zeros", shape=(2,), dtype="i1", compressors=None)
    if version == 2:
        (path / whole.path / "0").write_bytes(bytes(2))
    (path / "empty").mkdir()


def write_files(folder):
    random = np.random.default_rng(0)
    _write(folder, _json_lines(random))
    _subjects(folder / "subjects", random)
    _episodes(folder / "episodes", random)
    _write(folder / "no_steps", {"notes.md": "None."})
    _write(folder / "batches", {f"{k}.jsonl": _lines([{"eps_id": [k, k + 1]}]) for k in range(2)})
    for version in (2, 3):
        _store(folder / f"version_{version}.zarr", version, random)
    np.save(folder / "actions.npy", np.asfortranarray(random.random((5, 3))))
    np.save(folder / "records.npy", np.array([(1, [2, 3])], [("s", "i1"), ("a", "f8", 2)]))
    np.save(folder / "scalar.npy", np.array(0.99))
