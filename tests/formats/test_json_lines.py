import gzip
import json

import numpy as np
import pytest
from assertions import assert_same_steps
from hypothesis import given
from hypothesis import strategies as st

import trajcode as tc
from trajcode.formats.jsonl import reading

NAN = np.nan


def round_trip(folder, text, **options):
    data = text.encode() if isinstance(text, str) else text
    (folder / "a.jsonl").write_bytes(data)
    archive = tc.encode_file(folder / "a.jsonl", force=True, **options)
    assert tc.decode_file(archive, folder / "b.jsonl", force=True).read_bytes() == data
    return tc.Reader(archive.read_bytes())


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def assert_values(steps, expected):
    assert list(steps) == list(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(steps[name], values, name)


ODD = (
    '\ufeff{"obs": {"x": [1, 2]}, "r": 7.5E-4, "say": "a\\"\\u00e9","done":false}\r\n\r\n'
    '{ "r":1.0 ,"obs":{"x":[3]},"done":true, "tags": ["p", "q"]}\n'
    "not \x01 JSON\n"
    '{"obs": {"x": []}, "r": null, "say": "12"}\n'
    '{"obs": {"x": [5, 6]}, "r": '
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("room", [90, 1 << 20])
def test_lines_that_differ_are_one_table(tmp_path, monkeypatch, caplog, encoding, room):
    monkeypatch.setattr(reading, "TEXT_BYTES", room)
    reader = round_trip(tmp_path, ODD.encode(encoding))
    expected = {
        "obs/x": [[1, 2], [3, NAN], [NAN, NAN]],
        "r": [7.5e-4, 1, NAN],
        "say": ['a"é', "", "12"],
        "done": [0, 1, NAN],
        "tags/0": ["", "p", ""],
        "tags/1": ["", "q", ""],
    }
    assert_values(reader.read(), expected)
    assert_values(tc.load_steps(tmp_path / "a.jsonl"), expected)
    assert reader.n_episodes == 2
    assert caplog.messages[0].startswith("Line 4 is not one JSON object or list, and neither")


def test_numbers_reach_the_codecs_as_numbers(tmp_path):
    steps = tc.Source(tc.gridworld(), tc.uniform(tc.gridworld())).sample(20_000, seed=0)
    rows = [
        dict(zip(steps, row, strict=True))
        for row in zip(*[c.tolist() for c in steps.values()], strict=True)
    ]
    reader = round_trip(tmp_path, lines(rows))
    assert_same_steps(reader.read(), steps)
    assert reader.catalog.storage.size < len(tc.encode(steps)) + 250


def test_a_string_among_numbers_is_named(tmp_path, caplog):
    reader = round_trip(tmp_path, lines([{"x": 1.5}, {"x": "n/a"}, {"x": 2}]))
    assert reader.read()["x"].tolist() == ["1.5", "n/a", "2"]
    assert caplog.messages == [
        "Column 'x' is read as text: 'n/a' on line 2 is a string, not a number."
    ]


def test_a_notice_of_many_columns_counts_the_rest(tmp_path, caplog):
    round_trip(tmp_path, lines([{f"x{k}": cell for k in range(12)} for cell in (1.5, "n/a", 2)]))
    assert len(caplog.messages) == 5
    assert caplog.messages[-1].endswith("not a number. So it is with 7 more of the columns.")


def test_rllib_batches(tmp_path):
    def batch(ids):
        n = len(ids)
        infos = [{"x": k} if k % 2 else {} for k in range(n)]
        return {
            "type": "SampleBatch",
            "eps_id": ids,
            "obs": [[k, 0.5] for k in ids],
            "infos": infos,
        }

    reader = round_trip(tmp_path, lines([batch([4, 4, 5]), batch([]), batch([5, 6])]))
    expected = {
        "eps_id": [4, 4, 5, 5, 6],
        "obs": [[k, 0.5] for k in (4, 4, 5, 5, 6)],
        "infos/x": [NAN, 1, NAN, NAN, 1],
    }
    assert_values(reader.read(), expected)
    assert reader.n_episodes == 3


def nested_states():
    def state(t):
        return {"day": t, "stock": {f"item_{k}": 3 * t for k in range(t % 9)}, "shop": "open"}

    return [{"obs": state(t), "reward": t, "next_obs": state(t + 1)} for t in [*range(20), 40, 41]]


def test_a_short_file_is_kept_as_text_with_the_same_steps_and_episodes(tmp_path):
    as_text = round_trip(tmp_path, lines(nested_states()))
    as_columns = round_trip(tmp_path, lines(nested_states()), roles={"reward": "reward"})
    assert as_text.catalog.storage.size < 0.7 * as_columns.catalog.storage.size
    assert_same_steps(as_text.read(), as_columns.read())
    assert as_text.episode_steps(1, 2) == as_columns.episode_steps(1, 2) == (20, 22)


@pytest.mark.parametrize("room", [24, 1 << 20])
def test_a_flag_that_only_last_lines_have(tmp_path, monkeypatch, room):
    monkeypatch.setattr(reading, "TEXT_BYTES", room)
    rows = [{"a": 0, "done": 1}, {"a": 0}, {"a": 0}, {"a": 0, "done": 1}, {"a": 0}]
    assert round_trip(tmp_path, lines(rows)).n_episodes == 3


def test_a_line_longer_than_a_piece_is_kept_and_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(reading, "TEXT_BYTES", 32)
    reader = round_trip(tmp_path, lines([{"a": 1}, {"a": "é" * 40}, {"a": 3}]))
    assert reader.read()["a"].tolist() == [1, 3] and caplog.messages[0].startswith("Line 2 ")


def test_converting_to_gzipped_lines(tmp_path):
    steps = {"s": np.array([[0.1, 2], [3, NAN]]), "a": np.array(["é", '"']), "d": np.ones(2, bool)}
    (tmp_path / "a.trj").write_bytes(tc.encode(steps))
    path = tc.decode_file(tmp_path / "a.trj", tmp_path / "a.jsonl.gz")
    assert json.loads(gzip.decompress(path.read_bytes()).splitlines()[0])["a"] == "é"
    assert_same_steps(tc.load_steps(path), steps)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/", max_size=2), inner),
    max_leaves=5,
)
KEYS = st.sampled_from(["obs", "next_obs", "eps_id", "done", "x"])
LINES = st.dictionaries(KEYS, VALUES).map(json.dumps).map(str.encode)
SCRAPS = st.lists(st.sampled_from([*(bytes([b]) for b in b'{}[]":,\\\r\n 1e\1\0\xff'), b"true"]))


@given(st.lists(LINES | SCRAPS.map(b"".join), max_size=6))
def test_any_text_comes_back(tmp_path_factory, parts):
    reader = round_trip(tmp_path_factory.mktemp("fuzz"), b"\n".join(parts), fast=True)
    assert all(len(column) == len(reader) for column in reader.read().values())


@given(
    st.lists(st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(), st.text()), min_size=1),
    st.booleans(),
)
def test_values_are_those_that_json_reads(tmp_path_factory, rows, escaped):
    named = [dict(zip("ifw", row, strict=True)) for row in rows]
    text = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in named)
    steps = round_trip(tmp_path_factory.mktemp("fuzz"), text, fast=True).read()
    found = zip(*(steps[name].tolist() for name in "ifw"), strict=True)
    assert list(map(repr, found)) == list(map(repr, rows))
