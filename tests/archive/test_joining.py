"""Looking at, cutting and merging archives."""

import json
from pathlib import Path

import numpy as np
import pytest
from assertions import assert_same_steps

import trajcode as tc
from trajcode.archive.encoder import Encoder
from trajcode.archive.joining import cut
from trajcode.archive.merging import merge
from trajcode.codecs.seam import Settings
from trajcode.container.sink import Sink
from trajcode.formats.contents import Piece

FORMAT_1 = sorted((Path(__file__).parent.parent / "golden/v1").glob("*.*.trj"))


def saved(folder, *logs, **options):
    paths = [folder / f"{number}.trj" for number in range(len(logs))]
    for path, log in zip(paths, logs, strict=True):
        path.write_bytes(tc.encode(log, **options))
    return paths


def lengths(archive):
    return tc.Reader(archive).episode_table()["length"].tolist()


def test_no_episode_goes_on_into_the_next_file(tmp_path):
    log = {"s": [1, 2, 3], "terminated": [True, False, False]}
    merged = merge(saved(tmp_path, log, log), tmp_path / "m.trj")
    assert (lengths(merged), tc.decode(merged)["s"].tolist()) == ([1, 2, 1, 2], [1, 2, 3] * 2)
    cut(tc.Reader(merged), tmp_path / "c.trj", range(1, 6), {})
    assert lengths(tmp_path / "c.trj") == [2, 1, 2]
    assert tc.check(merged).ok


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        ([0, 0, 1], [0, 1, 1], [0, 0, 1, 2, 3, 3]),
        ([5, 5, 7], [1, 6, 6], [5, 5, 7, 1, 6, 6]),
        (np.uint8([0, 0, 255]), np.uint8([255, 3, 3]), [0, 0, 255, 508, 256, 256]),
        ([0.0, 0, 1], [1.0, 2, 2], [0, 0, 1, 2, 3, 3]),
        (["a", "a", "2/b"], ["a", "b", "b"], ["a", "a", "2/b", "2/2/a", "2/2/b", "2/2/b"]),
        ([b"a", b"a", b"b"], [b"b", b"c", b"c"], [b"a", b"a", b"b", b"2/b", b"2/c", b"2/c"]),
    ],
)
def test_ids_that_are_taken_give_way(tmp_path, first, second, merged):
    output = merge(saved(tmp_path, {"episode": first}, {"episode": second}), tmp_path / "m.trj")
    assert (tc.decode(output)["episode"].tolist(), lengths(output)) == (merged, [2, 1, 1, 2])


def test_merging_keeps_models_members_and_infos(tmp_path, taxi):
    log = taxi.sample(500, seed=0)
    first, second = saved(tmp_path, log, log, source=taxi, coder="ans")
    second.write_bytes(tc.encode(log, taxi, embed=False))
    with tc.Writer(first) as writer:
        writer.add_member("note", b"hello")
    merged = merge([first, second], tmp_path / "m.trj", taxi)
    assert_same_steps(tc.decode(merged), {name: np.tile(c, 2) for name, c in log.items()})
    assert dict(tc.Reader(merged).members()) == {"file 1/note": b"hello"}
    paths = saved(tmp_path, {"x": [1], "info/lives": [3], "info/_lives": [True]}, {"x": [2]})
    steps = tc.decode(merge(paths, merged, force=True))
    assert (steps["info/lives"].tolist(), steps["info/_lives"].tolist()) == ([3, 0], [True, False])


@pytest.mark.parametrize(
    ("other", "message"),
    [({"y": [1]}, "has the column 'y'"), ({"x": [[1]]}, "has rows of"), ({"x": ["a"]}, "has rows")],
)
def test_archives_that_differ_are_refused(tmp_path, other, message):
    paths = saved(tmp_path, {"x": [1]}, other)
    with pytest.raises(tc.InputError, match=message):
        merge(paths, tmp_path / "m.trj")
    with pytest.raises(tc.InputError, match="inputs are kept"):
        merge(paths, paths[1], force=True)
    assert sorted(tmp_path.iterdir()) == paths


@pytest.mark.parametrize("archive", FORMAT_1, ids=lambda path: path.name)
def test_a_cut_of_any_file_has_its_steps_and_episodes(tmp_path, archive):
    reader = tc.Reader(archive)
    start, stop = reader.episode_steps(min(reader.n_episodes - 1, 1), 4)
    stop = min(stop, start + 15)
    cut(reader, tmp_path / "c.trj", range(start, stop), {})
    part, steps = tc.Reader(tmp_path / "c.trj"), reader.read(start, stop)
    assert_same_steps({name: part.read()[name] for name in steps}, steps)
    assert np.array_equal(part.episode_starts() + start, reader.episode_starts(start, stop))


def test_episodes_that_a_hidden_column_marked_get_a_column(tmp_path):
    whole, part = tmp_path / "a.trj", tmp_path / "c.trj"
    columns = {"x": np.arange(5), "\0new": np.array([1, 0, 1, 1, 0], bool)}
    with whole.open("wb") as file:
        piece = Piece(columns, roles={"episode_start": "\0new"})
        Encoder(sink := Sink(file.write), "npz", Settings(), None).add([piece])
        sink.close()
    tc.decode_file(whole, part, episodes=slice(1, 3))
    assert tc.decode(part)["episode_start"].tolist() == [True, True, False]
    assert lengths(merge([part, whole], tmp_path / "m.trj")) == [1, 2, 2, 1, 2]


def test_commands(run):
    Path("log.csv").write_text("episode,reward,note\n0,1.5,\x1b[2J\n0,2,b\n1,4,c\n")
    run("encode", "log.csv")
    assert "4 episodes" in run("merge", "log.csv.trj", "log.csv.trj", "-o", "both.trj").output
    for file in ("log.csv", "both.trj"):
        lines = run("head", file, "-n", 2).output.splitlines()
        assert [line.split() for line in lines[2:]] == [
            ["0", "0", "1.5", r"\x1b[2J"],
            ["1", "0", "2.0", "b"],
        ]
        assert json.loads(run("head", file, "-n", 1, "-c", "reward", "--json").output) == {
            "reward": [1.5]
        }
    listed = json.loads(run("head", "both.trj", "--episodes", "--json").output)
    assert (listed["length"], listed["return"]) == ([2, 1, 2, 1], [3.5, 4, 3.5, 4])
    run("merge", "both.trj", "-o", "both.csv", status=1)


def test_head_shortens_what_is_wide(run):
    columns = {f"sensor {k}": np.zeros((2, 17)) for k in range(20)}
    np.savez("log.npz", image=np.zeros((2, 8, 8), np.uint8), **columns)
    lines = [" ".join(line.split()) for line in run("head", "log.npz").output.splitlines()]
    assert lines[:3] == ["step 0", "image 8×8 uint8", "sensor 0 [0, 0, 0, … 17 in all]"]


def test_mixed_streams_are_listed_and_merged_or_refused(tmp_path):
    flags = np.array([0, 0, 1, 0, 0, 0], bool)
    log = {"env": [0, 1] * 3, "reward": [1, 2, 4, 8, 16, 32], "terminated": flags}
    paths = saved(tmp_path, log, log, roles={"stream": "env"})
    table = tc.Reader(merge(paths, tmp_path / "m.trj")).episode_table()
    assert table["first_step"].tolist() == [0, 1, 4, 6, 7, 10]
    assert (table["length"].tolist(), table["return"].tolist()) == ([2, 3, 1] * 2, [5, 42, 16] * 2)
    side_by_side = {"reward": np.ones((3, 2)), "terminated": flags.reshape(3, 2)}
    paths = saved(tmp_path, side_by_side, side_by_side, roles={"stream": "reward"})
    with pytest.raises(tc.InputError, match="not a run of rows"):
        tc.Reader(paths[0]).batches(2, window=2)
    with pytest.raises(tc.InputError, match="kept apart"):
        merge(paths, tmp_path / "n.trj")
