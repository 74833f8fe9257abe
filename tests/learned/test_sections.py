import contextlib
import lzma
import subprocess
import sys

import numpy as np
import pytest
import zstandard
from hypothesis import given as for_all
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import trajcode as tc
from trajcode.codecs.learned import text_model
from trajcode.codecs.learned.forms import Form
from trajcode.codecs.learned.sections import decode_columns, encode_columns
from trajcode.codecs.learned.strings import pack_values, unpack_values
from trajcode.columns import Categorical, ColumnSpec, row_count
from trajcode.errors import CorruptError, InputError
from trajcode.packing.compressors import pack_bytes, unpack_bytes
from trajcode.roles import find_roles
from trajcode.wire import Cursor


def specs_of(columns):
    return [ColumnSpec.of(name, column) for name, column in columns.items()]


def assert_same(back, column):
    if isinstance(column, Categorical):
        assert_same(back.codes, column.codes)
        assert_same(back.values, column.values)
        return
    assert (back.dtype, back.shape) == (column.dtype, column.shape)
    assert back.flags.writeable
    if column.dtype.hasobject:
        assert back.tolist() == column.tolist()
    elif column.itemsize:
        as_bytes = f"V{column.itemsize}"
        assert back.view(as_bytes).tobytes() == column.view(as_bytes).tobytes()


def sizes(columns, given=None):
    """The bytes of each column, after checking that it comes back."""
    given = given or {}
    sections = encode_columns(columns, find_roles([*given, *columns]), given)
    back = decode_columns(sections, specs_of(columns), row_count(columns), given)
    assert list(back) == list(columns)
    for name, column in columns.items():
        assert_same(back[name], column)
    return dict(zip(columns, map(len, sections), strict=True))


def total(columns):
    return sum(sizes(columns).values())


def every_form(rows):
    rng = np.random.default_rng(0)
    walk = np.cumsum(rng.integers(-1, 2, rows + 1))
    names = np.array([f"room {number}" for number in range(7)], "T")
    floats = rng.normal(size=(rows + 1, 2))
    decimals = rng.normal(size=rows).round(2)
    decimals[::30], decimals[5::50] = np.nan, -0.0
    return {
        "state": walk[:-1],
        "next_state": walk[1:],
        "from": Categorical((walk[:-1] % 6).astype(np.int32), names[:6]),
        "to": Categorical((6 - walk[1:] % 6).astype(np.int32), names[::-1]),
        "position": floats[:-1],
        "next_position": floats[1:],
        "shuffled": floats[1:][rng.permutation(rows)],
        "held": np.repeat(rng.normal(size=rows), 3)[:rows].astype(">f4"),
        "decimals": decimals,
        "printed": np.array([float(f"{x**5:.6g}") for x in rng.normal(size=rows)]),
        "pair": rng.integers(20, size=(rows, 2), dtype=np.int8),
        "cycle": np.resize(rng.integers(999, size=40), rows),
        "words": np.resize(np.array([None, "é", b"\xff", "", "\ud800"], object), rows),
        "notes": np.array([f"note {x}" for x in rng.random(rows)], "T"),
    }


@pytest.mark.parametrize("rows", [0, 1, 2, 15, 16, 17, 64, 400, 5000])
def test_every_form_comes_back(rows):
    sizes(every_form(rows))


def test_the_examples_reach_every_form():
    sections = encode_columns(every_form(400), {}, {})
    assert {Cursor(section).varint() % len(Form) for section in sections} == set(Form) - {
        Form.LETTERS
    }


DTYPES = ["?", "i1", "u1", ">i2", "u4", "i8", ">u8", "f2", ">f4", "f8", ">f8", "g", "c8", "G"]
DTYPES += ["M8[ns]", ">m8[s]", "S3", "V5", np.dtype([("a", "u1"), ("b", ">f8")], align=True)]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (0,)])
def test_any_bits_come_back(dtype, shape):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    count = 602 * int(np.prod(shape))
    items = np.frombuffer(rng.bytes(count * dtype.itemsize), f"V{dtype.itemsize}")
    noise = items.reshape(602, *shape)[::2]
    few = rng.integers(5, size=301)
    columns = {
        "noise": noise[1:],
        "copy": noise[np.where(few[1:], np.arange(300), 7)],
        "few": noise[few[1:]],
        "shared": noise[few[:-1] + 1],
        "held": noise[np.arange(300) // 2],
        "constant": noise[np.zeros(300, int)],
    }
    sizes({name: column.view(dtype) for name, column in columns.items()})


@for_all(st.data())
def test_arbitrary_tables_come_back(data):
    rows = data.draw(st.integers(0, 90))
    dtypes = npst.scalar_dtypes() | npst.unicode_string_dtypes() | npst.floating_dtypes()
    arrays = npst.arrays(dtypes, st.sampled_from([(rows,), (rows, 2)]))
    first, *rest = data.draw(st.lists(arrays, min_size=2, max_size=4))
    sizes({str(number): array for number, array in enumerate([*rest, first])}, {"given": first})


def test_extreme_values_come_back():
    rng = np.random.default_rng(0)
    edge = rng.choice([-(2**29) + 1, 2**29 - 1], 3000) // rng.integers(1, 3, 3000)
    mostly = np.where(rng.random(3000) < 0.99, edge, -edge)
    wide = np.where(rng.random(3000) < 0.99, edge, 2**31 - 1)
    sizes({"edge": edge, "mostly": mostly, "over": edge * 2, "sum": edge.cumsum()}, {"wide": wide})


def test_missing_strings_come_back():
    dtype = np.dtypes.StringDType(na_object=None)
    words = np.array(["a", None, "", "b\0"] * 20, dtype)
    sizes({"few": words, "table": words.repeat(2).reshape(-1, 2)})


@pytest.mark.parametrize("rows", [3, 100, 5000])
def test_other_objects_are_refused_by_name(rows):
    column = np.array(["a"] * rows, object)
    column[-2] = {"a": 1}
    with pytest.raises(InputError, match=r"'infos'.*dict"):
        encode_columns({"infos": column}, {}, {})


def test_threads_do_not_change_the_bytes():
    columns = every_form(5000)
    sections = encode_columns(columns, {}, {}, 3)
    assert sections == encode_columns(columns, {}, {})
    for name, back in decode_columns(sections, specs_of(columns), 5000, {}, 3).items():
        assert_same(back, columns[name])


@pytest.mark.parametrize("rows", [30_000, 300_000])
@pytest.mark.parametrize("named", [True, False])
def test_a_log_is_coded_near_its_information(lake, rows, named):
    steps = lake.sample(rows, seed=0)
    columns = steps if named else {f"x{i}": column for i, column in enumerate(steps.values())}
    assert 1 < 8 * total(columns) / tc.information(lake, steps) < 1.02 + 2000 / rows


def test_many_states_are_learned():
    mdp = tc.random_mdp(1000)
    source = tc.Source(mdp, tc.epsilon_greedy(tc.optimal_q(mdp), 0.1))
    steps = source.sample(300_000, seed=0)
    assert 8 * total(steps) - tc.information(source, steps) < 0.9 * 300_000


def test_a_drifting_policy_is_followed():
    rng = np.random.default_rng(0)
    state, phase = rng.integers(10, size=20_000), np.arange(20_000) // 2000
    action = rng.integers(4, size=(10, 10))[phase, state]
    assert sizes({"state": state, "action": action})["action"] < 400


def test_bookkeeping_beside_given_columns_is_nearly_free(taxi):
    steps = taxi.sample(20_000, seed=0)
    episode = np.cumsum(np.r_[0, (steps["terminated"] | steps["truncated"])[:-1]])
    columns = {
        "episode": episode,
        "t": np.arange(20_000) - np.searchsorted(episode, episode),
        "prev_action": np.r_[0, steps["action"][:-1]],
        "prev_reward": np.r_[0, steps["reward"][:-1]],
    }
    assert max(sizes(columns, steps).values()) < 50


def test_copies_are_found_far_away():
    rng = np.random.default_rng(0)
    values = rng.integers(1000, size=(2001, 30))
    columns = {f"x{i}": values[:-1, i] for i in range(30)} | {
        f"y{i}": values[1:, i] for i in range(30)
    }
    assert total(columns) < 1.05 * 30 * 2000 * 10 / 8


def test_next_observations_cost_only_their_breaks():
    rng = np.random.default_rng(0)
    obs = rng.normal(size=(5000, 4)).astype(np.float32)
    next_obs, done = np.roll(obs, -1, axis=0), rng.random(5000) < 0.01
    next_obs[done] = rng.normal(size=(done.sum(), 4))
    assert sizes({"obs": obs, "next_obs": next_obs, "done": done})["next_obs"] < 20 * done.sum()


def test_shuffled_transitions_store_each_observation_once():
    rng = np.random.default_rng(0)
    obs, order = rng.normal(size=(5001, 8)).astype(np.float32), rng.permutation(5000)
    assert sizes({"obs": obs[order], "next_obs": obs[order + 1]})["next_obs"] < 1.7 * 5000


@pytest.mark.parametrize(("style", "bits"), [(".3f", 12.4), (".6g", 22), (".15g", 51.5)])
def test_printed_numbers_cost_their_digits(style, bits):
    values = [float(format(x, style)) for x in np.random.default_rng(0).normal(size=5000)]
    assert 8 * total({"x": np.array(values)}) < bits * 5000


def test_doubles_that_were_singles_cost_no_more():
    singles = np.random.default_rng(0).normal(size=5000).astype(np.float32)
    assert total({"x": singles.astype(np.float64)}) < 1.02 * total({"x": singles})


@pytest.mark.parametrize("copies", [2, 50])
def test_long_repeats_are_nearly_free(copies):
    rng = np.random.default_rng(0)
    once = {
        "a": rng.integers(4, size=6000),
        "id": rng.integers(10**6, size=6000),
        "x": rng.random(6000),
    }
    repeated = total({name: np.tile(column, copies) for name, column in once.items()})
    assert repeated < 1.05 * total(once)
    assert repeated < len(lzma.compress(b"".join(column.tobytes() for column in once.values())))


def test_images_are_as_small_as_zstd_makes_them():
    rng = np.random.default_rng(0)
    images = rng.integers(3, size=(200, 21, 21), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    assert total({"obs": images}) < 1.02 * len(zstandard.compress(images.tobytes(), 3))


def test_drawn_frames_are_far_smaller_than_that():
    scene = np.random.default_rng(0).integers(4, size=(21, 21), dtype=np.uint8)
    frames = np.tile(scene.repeat(4, 0).repeat(4, 1), (100, 1, 1))
    for step, frame in enumerate(frames):
        frame[step % 79 :, step // 2 :][:5, :5] = np.arange(25).reshape(5, 5)
    assert total({"obs": frames}) < 0.7 * len(zstandard.compress(frames.tobytes(), 3))


@pytest.mark.parametrize("shape", [(3000,), (3000, 20), (40, 100)])
def test_noise_costs_little_more_than_plain_packing(shape):
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert total({"noise": noise}) < 1.01 * len(pack_values(noise)) + 12


def test_plain_packing_holds_to_its_limit():
    assert pack_bytes(b"") == b""
    assert len(pack_bytes(b"abc")) == 4
    for data in (b"abc", bytes(1000)):
        assert unpack_bytes(pack_bytes(data), len(data)) == data
        with pytest.raises(CorruptError):
            unpack_bytes(pack_bytes(data), len(data) - 1)
    with pytest.raises(CorruptError):
        unpack_values(pack_values(np.arange(100)), np.dtype(np.int64), (99,))


def test_tiny_blocks_need_no_kernels():
    script = """
import sys, numpy as np
from trajcode.columns import ColumnSpec
from trajcode.codecs.learned.sections import decode_columns, encode_columns
decode_columns(encode_columns({"a": np.arange(9)}, {}, {}), [ColumnSpec("a", np.dtype(int))], 9, {})
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def board_game(rows):
    """Random moves on boards of 16 cells, as text."""
    rng, steps = np.random.default_rng(0), []
    while len(steps) < rows:
        board = ["·"] * 16
        for turn, cell in enumerate(rng.permutation(16)[:4]):
            before, board[cell] = "".join(board), "XO"[turn % 2]
            steps.append((before, cell, "".join(board)))
    columns = map(np.array, zip(*steps[:rows], strict=True))
    return dict(zip(("state", "action", "next_state"), columns, strict=True))


@pytest.mark.parametrize("dtype", ["U16", ">U20", "T", object])
def test_boards_written_as_text_cost_under_a_byte_a_move_beside_the_moves(dtype):
    game = board_game(4000)
    game |= {role: game[role].astype(dtype) for role in ("state", "next_state")}
    cost = sizes(game)
    assert cost["state"] + cost["next_state"] < 4000


def test_boards_in_a_csv_file_come_back(tmp_path):
    path = tmp_path / "game.csv"
    path.write_text(
        "".join(f"{s},{a},{n}\n" for s, a, n in zip(*board_game(4000).values(), strict=True)),
        "utf-8",
    )
    archive = tc.encode_file(path)
    assert tc.decode_file(archive, tmp_path / "copy.csv").read_bytes() == path.read_bytes()
    assert archive.stat().st_size < len(lzma.compress(path.read_bytes())) / 2


@pytest.mark.parametrize("count", [500, 6000])
def test_text_is_smaller_than_under_xz(count):
    rng = np.random.default_rng(0)
    lists = [
        str((rng.integers(-1, 2, rng.integers(40)).cumsum() % 64).tolist()) for _ in range(count)
    ]
    size = sizes({"visited": np.array(lists, object)})["visited"]
    assert size < 0.8 * len(lzma.compress("\n".join(lists).encode()))


def test_the_text_that_is_modelled_does_not_grow_with_the_columns(monkeypatch):
    modelled = []
    monkeypatch.setattr(text_model, "pack_text", lambda data: modelled.append(len(data)))
    notes = [[f"{column} {row} " * 300 for row in range(100)] for column in range(40)]
    sizes({f"note {i}": np.array(column, object) for i, column in enumerate(notes)})
    assert sum(modelled) <= 1 << 21


@pytest.mark.parametrize("odd", ["", "\0", "a\0", "é\xff", "\udc80", None, b"", b"\xff\0"])
def test_one_odd_item_among_ordinary_text_comes_back(odd):
    for items in ([odd], ["left", odd, "", "right"], ["left", odd]):
        sizes({"note": np.array(items, object)})


@pytest.mark.parametrize("words", [["ab", "c "], ["", ""], ["a", "bcd"], ["ab", "é"], ["a", "bc"]])
def test_words_of_one_length_or_nearly_come_back(words):
    sizes({"id": np.array(words, "T")})


@pytest.mark.parametrize("make", [every_form, board_game])
def test_damaged_sections_are_refused_or_keep_their_shape(make):
    rng = np.random.default_rng(0)
    columns = make(400) | {"note": np.array([f"run {k * k}" for k in range(400)], object)}
    given = {"given": every_form(400)["position"][::-1]}
    sections, specs = encode_columns(columns, {}, given), specs_of(columns)
    refused = rounds = 600
    for _ in range(rounds):
        damaged = [bytearray(section) for section in sections]
        victim = damaged[rng.integers(len(damaged))]
        place = rng.integers(min(len(victim), rng.choice([8, 30, 10_000])))
        victim[place : place + rng.choice([1, 1, 1, 0, 10_000])] = rng.bytes(
            rng.choice([1, 1, 0, 5])
        )
        with contextlib.suppress(CorruptError):
            back = decode_columns(damaged, specs, 400, given)
            refused -= 1
            assert specs_of(back) == specs
            assert {len(column) for column in back.values()} == {400}
    assert 0 < refused < rounds
