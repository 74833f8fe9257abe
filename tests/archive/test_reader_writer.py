import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from assertions import assert_same_steps, rows_of
from conftest import exploring

import trajcode as tc
from trajcode.container.catalog import Catalog

fork = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def record(path, steps, source=None, every=250, **options):
    with tc.Writer(path, source, **options) as writer:
        for start in range(0, len(steps["state"]), every):
            writer.append(rows_of(steps, start, start + every))
            writer.flush()


@pytest.fixture
def log(taxi):
    return taxi.sample(2000, seed=0)


@pytest.mark.parametrize("every", [1, 7, 250])
def test_episodes_and_ranges_across_blocks(tmp_path, taxi, every):
    steps = taxi.sample(300, seed=0)
    record(tmp_path / "a.trj", steps, taxi, every, embed=False)
    edges = [0, *np.flatnonzero(steps["terminated"][:-1]) + 1, 300]
    with tc.Reader(tmp_path / "a.trj", taxi) as reader:
        assert (len(reader), reader.n_episodes, reader.in_progress) == (300, len(edges) - 1, False)
        for k in range(reader.n_episodes):
            assert_same_steps(reader.episode(k), rows_of(steps, edges[k], edges[k + 1]))
        assert_same_steps(reader.episode(-1), rows_of(steps, edges[-2], 300))
        assert_same_steps(reader.episodes(2, 9), rows_of(steps, edges[2], edges[9]))
        for start, stop in ((0, None), (13, 260), (250, 250), (-5, None), (290, 999), (300, 300)):
            assert_same_steps(reader.read(start, stop), rows_of(steps, start, stop))
        assert sum(len(block["state"]) for block in reader.blocks()) == 300
        with pytest.raises(tc.InputError, match="no episode 999"):
            reader.episode(999)


@pytest.mark.parametrize(
    ("marks", "rule"),
    [
        (
            {"terminated": [0, 1, 0, 0, 0], "truncated": [0, 0, 1, 0, 1]},
            "after terminated, or after",
        ),
        ({"Episode": ["a", "a", "b", "c", "c"]}, "where Episode changes"),
        ({"episode_starts": [1, 0, 1, 1, 0]}, "where episode_starts is set"),
        ({"sp": [1, 9, 9, 4, 5]}, "where s differs from the sp"),
        ({"sp": [1, 2, 9, 4, 5], "done": [0, 1, 0, 0, 0]}, "after done, or where s differs"),
    ],
)
def test_boundaries_come_from_flags_ids_or_breaks(marks, rule):
    data = tc.encode({"s": np.arange(5), **marks})
    reader = tc.Reader(data)
    assert [reader.episode(k)["s"].tolist() for k in range(reader.n_episodes)] == [
        [0, 1],
        [2],
        [3, 4],
    ]
    assert rule in tc.info(data).episode_rule


def test_an_episode_decodes_only_its_blocks(tmp_path, log, monkeypatch):
    record(tmp_path / "a.trj", log)
    fetched, fetch = [], Catalog.block
    monkeypatch.setattr(Catalog, "block", lambda self, k: fetched.append(k) or fetch(self, k))
    reader = tc.Reader(tmp_path / "a.trj")
    number = int(log["terminated"][:1100].sum())
    reader.episode(number)["state"][:] = -1
    assert reader.episode(number)["state"].min() >= 0
    assert sorted(fetched) == [4, 7]  # The last block tells the columns of the file.


def test_reopening_only_appends(tmp_path, taxi, log):
    path = tmp_path / "a.trj"
    record(path, rows_of(log, 0, 995), taxi)
    before = path.read_bytes()
    record(path, rows_of(log, 995, 2000), taxi)
    assert path.read_bytes().startswith(before)
    assert_same_steps(tc.decode(path), log)
    assert tc.Reader(path).n_episodes == tc.Reader(tc.encode(log)).n_episodes
    assert tc.check(path).ok


def test_reopening_after_a_torn_write(tmp_path, log):
    path = tmp_path / "a.trj"
    record(path, rows_of(log, 0, 1000))
    torn = path.read_bytes()[:-100]
    path.write_bytes(torn)
    record(path, rows_of(log, 1500, 2000))
    assert path.read_bytes().startswith(torn)
    kept = {role: np.append(column[:750], column[1500:]) for role, column in log.items()}
    assert_same_steps(tc.decode(path), kept)
    assert tc.check(path).ok
    assert tc.info(path).partial
    assert not log["terminated"][749]
    assert 750 in [tc.Reader(path).episode_steps(k)[0] for k in range(70)]


def test_a_second_writer_and_a_foreign_file_are_refused(tmp_path):
    with tc.Writer(tmp_path / "a.trj"), pytest.raises(tc.InputError, match="another writer"):
        tc.Writer(tmp_path / "a.trj")
    assert tc.decode(tmp_path / "a.trj") == {}
    (tmp_path / "notes").write_text("dear diary")
    with pytest.raises(tc.CorruptError, match=r"not a \.trj file"):
        tc.Writer(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "dear diary"


def test_a_recording_in_progress_says_so(tmp_path, log):
    path = tmp_path / "a.trj"
    with tc.Writer(path) as writer:
        writer.append(rows_of(log, 0, 100))
        writer.flush()
        writer.append(rows_of(log, 100, 200))
        assert tc.Reader(path).in_progress
        assert_same_steps(tc.Reader(path).read(), rows_of(log, 0, 100))
        with pytest.raises(tc.CorruptError, match="recover"):
            tc.decode(path.read_bytes())


def test_appended_steps_are_copied_checked_and_widened(tmp_path):
    with tc.Writer(tmp_path / "a.trj") as writer:
        reused = np.array([1])
        writer.append({"r": reused, "word": ["a"]})
        reused[0] = 2
        writer.append({"word": ["long"], "r": reused})
        writer.append({"r": [0.5], "word": ["b"]})
        for bad in (
            {"r": [1]},
            {"r": [[1]], "word": ["a"]},
            {"r": [2**53 + 1], "word": ["a"]},
            {"r": ["x"], "word": ["a"]},
        ):
            with pytest.raises(tc.InputError):
                writer.append(bad)
    steps = tc.decode(tmp_path / "a.trj")
    assert (steps["r"].tolist(), steps["word"].tolist()) == ([1, 2, 0.5], ["a", "long", "b"])
    with pytest.raises(tc.InputError, match="closed"):
        writer.append({"r": [1], "word": ["a"]})


def test_a_forgotten_writer_loses_nothing(tmp_path):
    program = "import trajcode as tc; w = tc.Writer('a.trj'); w.append({'x': [4, 2]})"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert tc.decode(tmp_path / "a.trj")["x"].tolist() == [4, 2]


def test_memory_follows_the_block_size(tmp_path, taxi):
    steps = taxi.sample(1 << 19, seed=0)
    size = sum(column.nbytes for column in steps.values())
    tc.decode(tc.encode(steps, taxi))  # Compiling takes memory too.
    tracemalloc.start()
    with tc.Writer(tmp_path / "a.trj", taxi, threads=1) as writer:
        for chunk in taxi.sample_chunks(24 << 19, seed=0, size=1 << 17):
            writer.append(chunk)
    assert (
        sum(len(block["state"]) for block in tc.Reader(tmp_path / "a.trj", threads=1).blocks())
        == 24 << 19
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * size


@fork
def test_forked_processes_share_a_reader(tmp_path, log):
    record(tmp_path / "a.trj", log)
    reader = tc.Reader(tmp_path / "a.trj")

    def read():
        for start in range(0, 2000, 90):
            assert_same_steps(reader.read(start, start + 300), rows_of(log, start, start + 300))

    children = [multiprocessing.get_context("fork").Process(target=read) for _ in range(3)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]


@fork
def test_every_flushed_step_survives_fifty_kills(tmp_path, taxi):
    path, log, chance = tmp_path / "a.trj", taxi.sample(2_000_000, seed=0), random.Random(0)
    tc.encode(rows_of(log, 0, 100), taxi, coder="ans")
    context = multiprocessing.get_context("fork")
    flushed = context.RawValue("q", 0)

    def write(started):
        writer = tc.Writer(path, taxi, coder="ans", threads=1)
        while True:
            writer.append(rows_of(log, writer.n_steps, writer.n_steps + chance.randint(1, 300)))
            writer.flush()
            flushed.value = writer.n_steps
            started.release()

    for _ in range(50):
        started = context.Semaphore(0)
        child = context.Process(target=write, args=(started,))
        child.start()
        assert started.acquire(timeout=60)
        time.sleep(chance.random() / 300)
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        saved = tc.recover(path, tmp_path / "saved.trj", force=True)
        assert saved.intact_steps >= flushed.value
        assert_same_steps(tc.decode(tmp_path / "saved.trj"), rows_of(log, 0, saved.intact_steps))


def test_reopening_does_not_hide_damage(tmp_path, log):
    path = tmp_path / "a.trj"
    with tc.Writer(path) as writer:
        writer.append(log)
        writer.flush()
        damaged = bytearray(path.read_bytes())
    damaged[-9] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(tc.CorruptError, match="recover"):
        tc.Writer(path)
    assert path.read_bytes() == damaged


def test_each_reopening_costs_the_same(tmp_path, log):
    path = tmp_path / "a.trj"
    for start in range(0, 600, 3):
        record(path, rows_of(log, start, start + 3))
    assert path.stat().st_size < 200 * 160
    assert_same_steps(tc.decode(path), rows_of(log, 0, 600))
    assert tc.check(path).ok
    path.write_bytes(path.read_bytes()[:10] + path.read_bytes()[11:])
    condition = tc.recover(path, tmp_path / "b.trj")
    assert (condition.lost_steps, condition.unknown_from) == ([(0, 3)], None)


def test_widening_changes_no_earlier_value(tmp_path):
    with tc.Writer(tmp_path / "a.trj") as writer:
        writer.append({"x": []})
        writer.append({"x": [2**60 + 1]})
        writer.append({"x": [0.5]})
    assert tc.decode(tmp_path / "a.trj")["x"].tolist() == [2**60 + 1, 0.5]


def test_an_episode_number_may_be_a_narrow_integer():
    reader = tc.Reader(tc.encode({"episode": np.arange(300)}))
    assert reader.episode(np.uint8(255))["episode"].tolist() == [255]


@pytest.mark.parametrize(
    ("states", "steps", "every"), [(30, 5000, 100), (1000, 1_100_000, 1 << 21)]
)
def test_the_true_model_never_makes_a_recording_larger(tmp_path, states, steps, every):
    source = exploring(tc.random_mdp(states))
    log = source.sample(steps, seed=0)
    record(tmp_path / "given.trj", log, source, every)
    record(tmp_path / "unaided.trj", log, None, every)
    sizes = [(tmp_path / name).stat().st_size for name in ("given.trj", "unaided.trj")]
    assert sizes[0] <= 1.01 * sizes[1]
