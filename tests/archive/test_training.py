"""Reading chosen columns, random rows and shuffled batches."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from assertions import assert_same_steps, rows_of

import trajcode as tc
from trajcode import columns as column_limits
from trajcode.archive import block_store
from trajcode.codecs.packed.pages import PagedArray
from trajcode.container.catalog import Catalog

STEPS = 600
FORMAT_1 = sorted((Path(__file__).parent.parent / "golden/v1").glob("*.trj"))


def numbered_log(images=False):
    """Each step tells its own number. Episodes are of many lengths, down to one step."""
    step = np.arange(STEPS)
    log = {
        "step": step,
        "state/x": np.column_stack([step, -step]).astype(np.int16),
        "state/word": np.array([f"w{k % 7}" for k in step], "T"),
        "reward": (step % 5).astype(np.int8),
        "episode": np.sqrt(step * 3).astype(np.int64) // 2,
    }
    return log | {"wide": np.repeat(step, 600).view("u1").reshape(STEPS, -1)} if images else log


def written(path, log, every, **options):
    with tc.Writer(path, **{"fast": True} | options) as writer:
        for start in range(0, STEPS, every):
            writer.append(rows_of(log, start, start + every))
            writer.flush()
    return tc.Reader(path, options.get("source"))


def at(log, steps):
    return {name: column[steps] for name, column in log.items()}


@pytest.fixture
def fetched(monkeypatch):
    """The numbers of the blocks that are read and checksummed."""
    numbers, fetch = [], Catalog.block
    monkeypatch.setattr(Catalog, "block", lambda self, k: numbers.append(k) or fetch(self, k))
    return numbers


def test_every_way_of_reading_takes_columns(tmp_path):
    log, names = numbered_log(), ["reward", "state"]
    reader = written(tmp_path / "a.trj", log, 250)
    some = {name: log[name] for name in ("reward", "state/x", "state/word")}
    assert_same_steps(reader.read(200, 300, names), rows_of(some, 200, 300))
    assert_same_steps(next(reader.blocks(columns=names)), rows_of(some, 0, 250))
    assert_same_steps(reader.episode(3, names), at(some, log["episode"] == 3))
    assert_same_steps(reader.episodes(0, 4, names), at(some, log["episode"] < 4))
    assert_same_steps(reader.take([599, 3], names), at(some, [599, 3]))
    assert list(next(reader.batches(8, columns=names))) == list(some)
    assert list(reader.read(columns="step")) == ["step"]
    with pytest.raises(tc.InputError, match="no column 'stat'; there are 'step', 'state/x'"):
        reader.read(columns=["stat"])
    for bad in ([], [3], 7):
        with pytest.raises(tc.InputError, match="list of one or more names"):
            reader.read(columns=bad)


def test_only_what_is_asked_for_is_decoded(tmp_path, monkeypatch):
    reader = written(tmp_path / "a.trj", numbered_log(), 250)
    types, page = set(), PagedArray._page
    monkeypatch.setattr(
        PagedArray, "_page", lambda self, k: types.add(self._dtype) or page(self, k)
    )
    reader.read(columns=["reward"])
    assert types <= {np.dtype("i1")}
    reader.episode_table()
    assert np.dtype("i8") in types
    assert np.dtype("i2") not in types


@pytest.mark.parametrize("archive", FORMAT_1, ids=lambda path: path.name)
def test_files_of_format_1_give_any_rows_and_columns(archive):
    reader = tc.Reader(archive, threads=1)
    try:
        whole = reader.read(0, 2000)
    except tc.ModelError:
        pytest.skip("its model is detached")
    count = min(len(reader), 2000)
    picks = np.random.default_rng(0).integers(max(count, 1), size=min(count, 9))
    for name in list(whole)[:8]:
        assert_same_steps({name: reader.read(0, 2000, [name])[name]}, {name: whole[name]})
        np.testing.assert_equal(
            reader.take(picks, [name])[name].tolist(), whole[name][picks].tolist()
        )
    if 0 < len(reader) <= 2000:
        lengths = [len(next(iter(batch.values()))) for batch in reader.batches(100)]
        assert sum(lengths) == len(reader)


@pytest.mark.parametrize("every", [STEPS, 70])
def test_take_gives_any_rows_in_any_shape(tmp_path, every):
    log = numbered_log(images=True)
    reader = written(tmp_path / "a.trj", log, every)
    grid = np.random.default_rng(0).integers(-STEPS, STEPS, (4, 3, 5))
    for steps in (grid, np.arange(5, 500, 7), np.uint8([255, 0]), np.zeros((0, 2), int)):
        assert_same_steps(reader.take(steps), at(log, steps))
    assert reader.take(7)["state/x"].tolist() == [7, -7]
    assert reader.take([])["state/x"].shape == (0, 2)
    for bad in ([STEPS], [-STEPS - 1], np.uint64([2**64 - 1]), [0.5], [True], [[1], [2, 3]], None):
        with pytest.raises(tc.InputError):
            reader.take(bad)


def test_take_joins_blocks_whose_types_differ(tmp_path):
    with tc.Writer(tmp_path / "a.trj") as writer:
        writer.append({"r": [1, 2], "word": ["a", "b"]})
        writer.append({"r": [0.5], "word": ["long"]})
    taken = tc.Reader(tmp_path / "a.trj").take([1, 2, 0, 2])
    assert taken["r"].tolist() == [2, 0.5, 1, 0.5]
    assert taken["word"].tolist() == ["b", "long", "a", "long"]


def test_a_cached_block_is_not_fetched_again_and_the_cache_is_bounded(tmp_path, fetched):
    reader = written(tmp_path / "a.trj", numbered_log(), 100)
    for _ in range(3):
        reader.take([5, 150, 599])["step"][:] = -1
    assert reader.take([5, 150])["step"].tolist() == [5, 150]
    assert sorted(fetched) == [0, 1, 5]
    forgetful = tc.Reader(tmp_path / "a.trj", cache_bytes=0)
    forgetful.take([5, 150])
    fetched.clear()
    forgetful.take([150]), forgetful.take([5])
    assert fetched == [0]


def test_a_file_larger_than_the_cache_is_checksummed_once(tmp_path, fetched, monkeypatch):
    monkeypatch.setattr(block_store, "_LEAST_MAPPED_BYTES", 0)
    path, log = tmp_path / "a.trj", numbered_log()
    written(path, log, 100)
    reader, data = tc.Reader(path, cache_bytes=100), path.read_bytes()
    for _ in range(3):
        assert_same_steps(reader.take([5, 150, 599]), at(log, [5, 150, 599]))
    assert sorted(fetched) == [0, 1, 5]
    path.write_bytes(bytes(len(data) + 1))
    with pytest.raises(tc.CorruptError, match=r"a\.trj: the block of steps 500:600 is damaged"):
        reader.take([599])
    path.write_bytes(b"")
    with pytest.raises(tc.InputError, match="cut short"):
        reader.take([599])


def test_a_large_block_comes_in_runs(monkeypatch):
    log = numbered_log()
    reader = tc.Reader(tc.encode(log, fast=True))
    monkeypatch.setattr(column_limits, "BLOCK_BYTES", 1000)
    runs = list(reader.blocks(columns="step"))
    assert [len(run["step"]) for run in runs] == [125, 125, 125, 125, 100]
    assert np.array_equal(np.concatenate([run["step"] for run in runs]), log["step"])
    assert sum(len(piece.columns["step"]) for piece in reader.pieces()) == STEPS
    assert np.array_equal(reader.episode_table()["length"], np.bincount(log["episode"]))


def test_episodes_are_listed_with_lengths_and_returns(tmp_path):
    log = numbered_log()
    reader = written(tmp_path / "a.trj", log, 70)
    table = reader.episode_table()
    assert np.array_equal(table["length"], np.bincount(log["episode"]))
    assert np.array_equal(table["return"], np.bincount(log["episode"], log["reward"]))
    assert np.array_equal(table["first_step"], np.unique(log["episode"], return_index=True)[1])
    assert_same_steps(reader.episode_table(3, 9), rows_of(table, 3, 9))
    assert_same_steps(reader.episode_table(4, 4), rows_of(table, 4, 4))
    assert list(tc.Reader(tc.encode({"x": [1]})).episode_table()) == ["first_step", "length"]


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("window", [None, 9])
@pytest.mark.parametrize(("every", "workers"), [(STEPS, 3), (250, 1), (40, 3), (7, 2)])
def test_an_epoch_has_each_step_or_window_once(tmp_path, images, window, every, workers):
    log = numbered_log(images)
    reader = written(tmp_path / "a.trj", log, every)
    firsts, counts = [], []
    for worker in range(workers):
        shard, room = (worker, workers), 300_000 if images else 9000
        batches = list(reader.batches(32, window, 5, shard, buffer_bytes=room))
        for batch in batches:
            own = batch["step"] if window is None else batch["step"][:, 0]
            assert_same_steps(batch, at(log, own[:, None] + np.arange(window) if window else own))
            firsts += own.tolist()
        assert all(len(batch["step"]) == 32 for batch in batches[:-1])
        counts.append(sum(len(batch["step"]) for batch in batches))
    reach, episode = (window or 1) - 1, log["episode"]
    assert sorted(firsts) == [k for k in range(STEPS - reach) if episode[k] == episode[k + reach]]
    assert reach or max(counts) - min(counts) <= 1


def test_windows_follow_each_stream(tmp_path):
    chance = np.random.default_rng(0)
    env, ends = chance.integers(3, size=STEPS), chance.random(STEPS) < 0.1
    log = {"step": np.arange(STEPS), "env": env, "terminated": ends}
    reader = written(tmp_path / "a.trj", log, 70, roles={"stream": "env"})
    streams = [np.flatnonzero(env == k).tolist() for k in range(3)]
    windows = [s[k : k + 4] for s in streams for k in range(len(s) - 3)]
    batches = [b for k in (0, 1) for b in reader.batches(16, 4, shard=(k, 2), buffer_bytes=5000)]
    given = [window for batch in batches for window in batch["step"].tolist()]
    assert sorted(given) == sorted(window for window in windows if not ends[window[:-1]].any())


def test_batches_are_seeded_and_mix_the_whole_file(tmp_path):
    reader = written(tmp_path / "a.trj", numbered_log(), 10)

    def order(reader, **options):
        return np.concatenate([batch["step"] for batch in reader.batches(50, **options)])

    assert np.array_equal(order(reader), order(tc.Reader(tmp_path / "a.trj", threads=1)))
    assert not np.array_equal(order(reader), order(reader, seed=1))
    assert len(set(order(reader)[:50] // 100)) == 6
    small = order(reader, buffer_bytes=8000)
    assert len(set(small[:50] // 100)) >= 4
    assert len(set(small[:100] // 10)) < 20  # Its buffer holds only some of the 60 blocks.


def test_batches_refuse_bad_arguments_at_once():
    reader = tc.Reader(tc.encode({"x": [1, 2, 3]}))
    for bad in ({"size": 0}, {"window": 0}, {"seed": -1}, {"shard": (2, 2)}, {"shard": 1}):
        with pytest.raises(tc.InputError):
            reader.batches(**{"size": 2} | bad)
    assert not list(reader.batches(2, window=10**30))
    assert [len(list(reader.batches(9, shard=(k, 5)))) for k in range(5)] == [1, 1, 1, 0, 0]
    assert not list(tc.Reader(tc.encode({"x": []})).batches(2))


def test_a_reader_can_be_pickled(tmp_path, taxi):
    log = taxi.sample(STEPS, seed=0)
    on_disk = written(tmp_path / "a.trj", log, 250, source=taxi, embed=False)
    for reader in (on_disk, tc.Reader((tmp_path / "a.trj").read_bytes(), taxi)):
        reader.episode(3)
        copy = pickle.loads(pickle.dumps(reader))
        assert_same_steps(copy.take([1, 599]), at(log, [1, 599]))
        assert_same_steps(copy.episode(4), reader.episode(4))


def test_members_are_fetched_only_when_asked_for(tmp_path):
    noise = np.random.default_rng(0).bytes(50_000)
    with tc.Writer(tmp_path / "a.trj") as writer:
        writer.append({"x": [1]})
        writer.add_member("video", noise)
        writer.add_member("note", b"hello")
    data = (tmp_path / "a.trj").read_bytes()
    members = tc.Reader(data.replace(noise[-99:], bytes(99))).members()
    assert (list(members), members["note"]) == (["video", "note"], b"hello")
    with pytest.raises(tc.CorruptError, match="damaged"):
        members["video"]
    with pytest.raises(tc.CorruptError, match="damaged"):
        tc.Reader(data.replace(b"video", b"audio")).members().get("video")
