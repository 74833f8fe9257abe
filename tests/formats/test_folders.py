import gzip
import json
import os
import stat

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from assertions import assert_same_steps
from hypothesis import given
from hypothesis import strategies as st

import trajcode as tc
from trajcode.archive import folders
from trajcode.formats.delimited import reading
from trajcode.formats.folder import log_members, segments, sorting
from trajcode.formats.step_arrays import layout_member

RNG = np.random.default_rng(0)


def make(root, files):
    root.mkdir()
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes | str):
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        elif name.endswith(".npz"):
            np.savez(root / name, **content)
        elif name.endswith(".parquet"):
            pq.write_table(pa.table(content), root / name)
        else:
            with h5py.File(root / name, "w") as file:
                file.update(content)
    return root


def meaning(path):
    if path.is_symlink() or path.is_dir():
        return path.readlink() if path.is_symlink() else None
    data = path.read_bytes()
    if path.suffix == ".parquet" and data[:4] == b"PAR1":
        return pq.read_table(path)
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return {name: (a.dtype, a.shape, a[()].tobytes()) for name, a in file.items()}
    if path.suffix == ".npz" and data[:2] == b"PK":
        return [(name, a.dtype, a.shape, a.tobytes()) for name, a in np.load(path).items()]
    return gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data


def listing(root):
    return {p.relative_to(root): meaning(p) for p in root.rglob("*")}


def round_trip(root, **options):
    archive = tc.encode_file(root, **options)
    assert listing(tc.decode_file(archive, root.with_name("again"))) == listing(root)
    return tc.Reader(archive)


def lengths(reader):
    return [len(reader.episode(k)["file"]) for k in range(reader.n_episodes)]


def test_files_are_one_table_in_natural_order(tmp_path):
    texts = {
        "s2.csv": "state,action\r\n2,0\r\n2,1",
        "s10.csv.gz": gzip.compress(b"state,action\n10,0.5\n"),
        "s1.csv": "\ufeff# a note\nstate,action\n1,0\n1,1\n1,0\n",
        "s3.csv": "state,action\n",
        "s4.tsv": "action\tstate\n1\t4\n",
        "s5.csv": "state,action\n5,1\nTotal,1\n",
        "s6.csv": "state,action\n6,1\n".encode("utf-16"),
        "t/s.npz": {"state": [11, 11], "action": [0, 0]},
    }
    reader = round_trip(make(tmp_path / "set", texts))
    steps, files = reader.read(), reader.members()["files"]
    assert steps["state"].tolist() == [1, 1, 1, 2, 2, 4, 5, 6, 10, 11, 11]
    assert steps["action"].tolist() == [0, 1, 0, 0, 1, 1, 1, 1, 0.5, 0, 0]
    assert lengths(reader) == [3, 2, 1, 1, 1, 1, 2]
    assert files[reader.episode(5)["file"][0]] == "s10.csv.gz"
    assert_same_steps(tc.load_steps(tmp_path / "set"), steps)
    assert list(reader.read(columns=["file", "state"])) == ["file", "state"]


@pytest.mark.parametrize(
    ("header", "bodies", "expected"),
    [
        ("eps_id,a", ["7,0\n7,0\n8,0\n", "8,0\n9,0\n"], [2, 2, 1]),  # A shard starts mid-episode.
        ("episode,a", ["0,0\n0,0\n", "0,0\n", "0,0\n"], [2, 1, 1]),
        ("episode,a", ["0,0\n0,0\n1,0\n1,0\n"] * 30, [2] * 60),
        ("episode,a", ["0,0\n1,0\n", "0,0\n", "0,0\n0,0\n1,0\n"], [1, 1, 1, 2, 1]),
        ("done,a", ["0,0\n1,0\n0,0\n", "0,0\n"], [2, 1, 1]),
        ("is_first,a", ["1,0\n0,0\n", "0,0\n1,0\n"], [2, 1, 1]),
        ("s,sp", ["0,1\n5,6\n", "6,7\n7,8\n"], [1, 1, 2]),
    ],
)
def test_each_file_begins_an_episode_unless_ids_say_otherwise(tmp_path, header, bodies, expected):
    files = {f"{k}.csv": f"{header}\n{body}" for k, body in enumerate(bodies)}
    assert lengths(round_trip(make(tmp_path / "set", files))) == expected


def test_each_file_begins_an_episode_in_every_stream(tmp_path):
    rows = "".join(f"{t % 2},{t},0,0\n" for t in range(8))
    root = make(tmp_path / "set", {f"{k}.csv": "env,state,action,done\n" + rows for k in (1, 2)})
    reader = round_trip(root)
    assert reader.roles["stream"] == "env"
    assert "where file changes" in tc.info(tmp_path / "set.trj").episode_rule


def test_named_roles_decide_the_episodes(tmp_path):
    root = make(tmp_path / "set", {"a.csv": "run,x\n1,0\n2,0\n", "b.csv": "run,x\n2,0\n"})
    assert lengths(round_trip(root, roles={"episode": "run"})) == [1, 2]


def test_blocks_may_end_anywhere(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "TEXT_BYTES", 64)
    monkeypatch.setattr(segments, "MAX_BLOCK_STEPS", 20)
    files = {f"{k}.csv": "a,r\n" + f"{k},{k / 2 if k > 5 else k}\n" * (3 * k) for k in range(1, 9)}
    reader = round_trip(make(tmp_path / "set", files))
    assert len(reader.catalog.blocks) > 3 and lengths(reader) == list(range(3, 25, 3))
    assert reader.episode(0)["r"].dtype == float
    assert np.array_equal(reader.read()["file"] + 1, reader.read()["a"])


@pytest.mark.parametrize("room", [0, 1 << 20])
def test_binary_files_whose_types_differ(tmp_path, monkeypatch, room):
    monkeypatch.setattr(sorting, "_KEPT_BYTES", room)
    monkeypatch.setattr(log_members, "_LARGEST_POOLED", room)
    rewards = [np.ones(3, "f4"), np.array([2**60 + 1, 0]), np.array([0.5]), np.ones(2, "i1")]
    files = {
        f"ep_{k}.{'h5' if k == 2 else 'npz'}": {
            "obs": RNG.random((len(r) + 1, 2)),
            "reward": r,
            "action": np.full(len(r), b"x" * (k + 1)),
            "seed": np.array(k),
        }
        for k, r in enumerate(rewards)
    }
    reader = round_trip(make(tmp_path / "set", files))
    assert lengths(reader) == [3, 2, 1, 2]
    assert reader.episode(1)["reward"].tolist() == [2**60 + 1, 0]


@pytest.mark.parametrize("episodes_a_file", [1, 3])
def test_lerobot(tmp_path, caplog, episodes_a_file):
    def data(k):
        index = np.repeat(np.arange(episodes_a_file) + k * episodes_a_file, 4)
        task = [None if k == 1 else f"task {k}"] * len(index)
        return {
            "action": RNG.random((len(index), 2)).tolist(),
            "episode_index": index,
            "task": task,
        }

    files = {f"data/chunk-000/file-{k:03}.parquet": data(k) for k in range(3)} | {
        "meta/info.json": '{"codebase_version": "v3.0"}',
        "meta/episodes/0.parquet": {"action": RNG.random(5000), "reward": RNG.random(5000)},
        "meta/tasks.jsonl": '{"task_index": 0}\n',
        "videos/0.mp4": RNG.bytes(5000),
    }
    reader = round_trip(make(tmp_path / "set", files))
    assert lengths(reader) == [4] * 3 * episodes_a_file and not caplog.messages
    assert len(reader.catalog.blocks) == 1
    assert reader.episode(episodes_a_file)["task"].tolist() == [None] * 4


def test_all_else_comes_back(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(folders, "_PART_BYTES", 1000)
    files = {
        "a.csv": "state,action\n1,2\n",
        "progress.csv": "x,y\n" + "".join(f"{k},{k * k}\n" for k in range(3000)),
        "broken.npz": b"no zip",
        "cut.csv.gz": gzip.compress(b"state,action\n1,2\n")[1:],
        "binary.csv": bytes(range(256)),
        "empty.parquet": b"",
        "notes.txt": "One, two.\nThree, four.\n",
        os.fsdecode(b"\xff name\n.bin"): RNG.bytes(2500),
    }
    root = make(tmp_path / "set", files)
    (root / "void/inner").mkdir(parents=True)
    (tmp_path / "secret.csv").write_text("state,action\n9,9\n")
    (root / "link.csv").symlink_to(tmp_path / "secret.csv")
    (root / "up").symlink_to("..")
    reader = round_trip(root)
    assert reader.read()["state"].tolist() == [1]
    assert reader.catalog.storage.size < 5000  # The other table is coded as one.
    for name in ("progress.csv", "broken.npz", "cut.csv.gz", "binary.csv"):
        assert sum(name in message for message in caplog.messages) == 1
    assert len(caplog.messages) == 4


def test_a_folder_with_no_steps_and_any_name(tmp_path):
    archive = tc.encode_file(root := make(tmp_path / "v1.csv", {}))
    root.rmdir()
    assert tc.decode(archive) == {} and tc.decode_file(archive) == root and root.is_dir()


def test_a_pipe_is_refused_by_name(tmp_path):
    os.mkfifo(make(tmp_path / "set", {}) / "pipe.csv")
    with pytest.raises(tc.InputError, match=r"pipe\.csv"):
        tc.encode_file(tmp_path / "set")


@pytest.mark.parametrize("private", [False, True])
def test_permissions_come_back_as_far_as_the_archive_is_shared(tmp_path, private):
    root = make(tmp_path / "set", {"run.sh": "x", "d/a.csv": "s,a\n1,2\n", "key": "y"})
    modes = {"run.sh": 0o755, "d/a.csv": 0o444, "d": 0o555, "key": 0o600 if private else 0o644}
    for name, mode in (modes | {"": 0o755}).items():
        (root / name).chmod(mode)
    round_trip(root)
    found = {name: stat.S_IMODE((tmp_path / "again" / name).stat().st_mode) for name in modes}
    assert found == modes
    for name in ("again", "set.trj"):
        assert ((tmp_path / name).stat().st_mode & 0o077 == 0) == private


@pytest.mark.parametrize(
    "entries",
    [
        [("../out", 0o644, 0, 0)],
        [("{outside}/out", 0o644, 0, 0)],
        [("link", 0o777, 2, "{outside}"), ("link/out", 0o644, 0, 0)],
        [("link", 0o777, 2, "{outside}/out"), ("link", 0o644, 0, 0)],
        [("link", 0o777, 2, "{outside}"), ("link/out", 0o755, 1, 0)],
        [("d", 0o755, 1, 0), ("d/../../out", 0o644, 0, 0)],
    ],
)
def test_forged_names_stay_within_the_folder(tmp_path, monkeypatch, entries):
    (outside := tmp_path / "outside").mkdir()
    columns = json.loads(
        json.dumps(list(zip(*entries, strict=True))).replace("{outside}", str(outside))
    )
    forged = lambda _, name: layout_member([0o755, [], columns], name)  # noqa: E731
    monkeypatch.setattr(folders, "layout_member", forged)
    archive = tc.encode_file(make(tmp_path / "set", {}))
    with pytest.raises(tc.CorruptError, match="name within"):
        tc.decode_file(archive, outside / "new")
    assert not list(outside.iterdir())


def test_small_files_cost_little_more_than_their_rows(tmp_path):
    source = tc.Source(tc.gridworld(), tc.epsilon_greedy(tc.optimal_q(tc.gridworld()), 0.2))
    logs = [source.sample(20 + k % 7, seed=k) for k in range(200)]
    bodies = ["".join(map("{},{}\n".format, log["state"], log["action"])) for log in logs]
    root = make(tmp_path / "set", {f"s{k}.csv": "state,action\n" + b for k, b in enumerate(bodies)})
    (tmp_path / "one.csv").write_text("state,action\n" + "".join(bodies))
    whole = tc.encode_file(tmp_path / "one.csv").stat().st_size
    assert round_trip(root).catalog.storage.size < 1.1 * whole + 12 * 200


def test_converting_some_episodes(tmp_path):
    root = make(tmp_path / "set", {f"{k}.csv": f"s,a\n{k},0\n" for k in range(3)})
    part = tc.decode_file(tc.encode_file(root), episodes=slice(1, 3))
    assert part.name == "set.episodes-1-3.npz"
    assert np.load(part)["file"].tolist() == ["1.csv", "2.csv"]


CELLS = st.sampled_from(["1", "2.50", "", "x", '"', '"a\n"', "[1, 2]", "#", "é", "\r"])
ROWS = st.lists(st.lists(CELLS, max_size=3).map(",".join), max_size=4).map("\n".join)
TEXTS = st.tuples(st.sampled_from(["s,a\n", "s,a\r\n", "a;s\n", "", '{"s": 1}\n', "["]), ROWS)
NAMES = st.tuples(
    st.sampled_from(["", "d/", "d/e/", "10/"]),
    st.text("a1 é", min_size=1, max_size=2),
    st.sampled_from([".csv", ".csv", ".jsonl", ".txt", ".npz", ".npy", ".csv.gz", ".x"]),
)


@given(st.dictionaries(NAMES.map("".join), TEXTS.map("".join), max_size=6))
def test_any_folder_comes_back(tmp_path_factory, files):
    files = {n: gzip.compress(t.encode()) if n[-3:] == ".gz" else t for n, t in files.items()}
    reader = round_trip(make(tmp_path_factory.mktemp("fuzz") / "set", files))
    assert all(len(column) == len(reader) for column in reader.read().values())
