"""CSV files come back byte for byte, and their steps are what the cells say."""

import csv
import io

import numpy as np
import pytest
from assertions import assert_same_steps
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import inf, nan

import trajcode as tc
from trajcode.columns import HIDDEN, Categorical, concatenate
from trajcode.errors import CorruptError, InputError, TrajcodeError
from trajcode.formats import delimited
from trajcode.formats.contents import Piece
from trajcode.formats.delimited import alike_columns, reading, rendering
from trajcode.wire import sized, varints


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("csv")


def restored(folder, pieces):
    delimited.restore(folder / "out.csv", pieces, {}, 2)
    return (folder / "out.csv").read_bytes()


def pieces_of(folder, data, threads=1):
    """The pieces of a file, having checked that they give it back."""
    data = data.encode() if isinstance(data, str) else data
    (folder / "in.csv").write_bytes(data)
    pieces = [p for p in delimited.read(folder / "in.csv", threads) if isinstance(p, Piece)]
    assert restored(folder, pieces) == data
    return pieces


def steps_of(folder, data):
    return concatenate([delimited.steps(piece) for piece in pieces_of(folder, data)])


def assert_same(steps, expected):
    assert list(steps) == list(expected)
    for name, values in expected.items():
        values = np.asarray(values)
        assert steps[name].dtype.kind == values.dtype.kind, name
        assert steps[name].shape == values.shape, name
        np.testing.assert_array_equal(steps[name], values)


_RANDOM = np.random.default_rng(0)
LOG = {
    "state": _RANDOM.integers(-5, 2000, 200),
    "action": _RANDOM.choice(["north", "süd", "stay"], 200),
    "reward": _RANDOM.choice([-0.10000000000000002, 0.5, 20.0], 200),
    "done": _RANDOM.random(200) < 0.1,
}
ROWS = [",".join(map(str, row)) for row in zip(*LOG.values(), strict=True)]
CLEAN = "\n".join([",".join(LOG), *ROWS, ""])


def with_line(line, place=100):
    lines = CLEAN.splitlines(keepends=True)
    return "".join([*lines[:place], line, *lines[place:]])


SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "csv module on Windows": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "no final newline": CLEAN[:-1],
    "bom": "\ufeff" + CLEAN,
    "utf-16": ("\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "latin-1": CLEAN.encode("latin-1"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "".join("{:>7}{:>8}{:>23}{:>7}\n".format(*x.split(",")) for x in CLEAN.split()),
    "padding": CLEAN.replace(",", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "spreadsheet flags": CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
    "title": "Run 3, with ε = 0.1\n\n" + CLEAN,
    "padded title": "Export,,,\nRows:,200,,\n,,,\n" + CLEAN,
    "groups": "before,,after,\n" + CLEAN,
    "units": with_line("id,,points,-\n", 1),
    "monitor": '#{"t_start": 1.5, "env_id": "Taxi", "a": 1, "b": 2}\n' + CLEAN,
    "commented header": "# " + CLEAN,
    "comment": with_line("# resumed, at 3, of 4, runs\n"),
    "empty rows": with_line("\n  \n,,,\n") + ",,,\n\n",
    "repeated header": with_line(",".join(LOG) + "\n"),
    "final separators": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,,3.5,\n",
}


def test_a_clean_file_has_typed_columns_and_a_small_layout(folder):
    (piece,) = pieces_of(folder, CLEAN)
    assert_same(delimited.steps(piece), LOG)
    assert isinstance(piece.columns["action"], Categorical)
    assert len(piece.layout) < 40


@pytest.mark.parametrize("way", SAVED)
def test_the_way_a_file_is_saved_changes_neither_its_steps_nor_its_size(folder, way):
    (piece,) = pieces_of(folder, SAVED[way])
    assert_same(delimited.steps(piece), LOG)
    assert len(piece.layout) < (150 if way == "aligned" else 100)
    assert list(piece.columns) == list(LOG) or way in ("aligned", "latin-1")


def test_rows_are_found_below_any_number_of_comments(folder):
    assert_same(steps_of(folder, "# a note, or two\n" * 3000 + CLEAN), LOG)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "007", "+3", " 4 ", '"5"', "-0"], [1, 7, 3, 4, 5, 0]),
        (["1", "1.0", "1e-3", ".5", "5.", "-inf"], [1, 1, 0.001, 0.5, 5, -inf]),
        (["1e000002", "0." + "0" * 70], [100.0, 0.0]),
        (["1", "NA", "", "n/a", "#DIV/0!", "nan", "-1"], [1, nan, nan, nan, nan, nan, -1]),
        (["True", "", "false"], [1, nan, 0]),
        (["True", "tRUE", "false"], [True, True, False]),
        (["1", "2", "oops", "007"], ["1", "2", "oops", "007"]),
        ([str(2**63 - 1), str(-(2**63))], [2**63 - 1, -(2**63)]),
        ([str(2**64 - 1), "1"], np.array([2**64 - 1, 1], np.uint64)),
        ([str(2**64), "1"], [str(2**64), "1"]),
        ([str(2**53 + 1), ""], [str(2**53 + 1), ""]),
        ([str(2**53 + 1), "0.5"], [str(2**53 + 1), "0.5"]),
        (["0.1234567890123456789012345", "5e-324", "1e999"], [0.12345678901234568, 5e-324, inf]),
        (['"1,234"', '"5,678"'], ["1,234", "5,678"]),
        (['"0,5"', '"1,25"'], [0.5, 1.25]),
        (["(1.0)", "(2.0)"], ["(1.0)", "(2.0)"]),
        (
            ['"a,b"', '"say ""hi"""', '"two\nlines"', '5"', "NA"],
            ["a,b", 'say "hi"', "two\nlines", '5"', "NA"],
        ),
        (['"open', "shut"], ['"open', "shut"]),
        (['"[0.41,0.23]"', "", '"[1e-05,nan]"'], [[0.41, 0.23], [nan, nan], [1e-5, nan]]),
        (['"(3, 4)"', "(5, -6)"], [[3, 4], [5, -6]]),
        (["[ 0.5 -1. ]", '"[0.25\n 2.  ]"'], [[0.5, -1], [0.25, 2]]),
        (['"(np.int64(3), np.int64(4))"'], [[3, 4]]),
        (['"array([1.5, 2.], dtype=float32)"'], [[1.5, 2]]),
        (['"(14, 10, False)"', '"(20, 3, True)"'], [[14, 10, 0], [20, 3, 1]]),
        (['"[1, 2]"', '"[1, 2, 3]"'], ["[1, 2]", "[1, 2, 3]"]),
        (['"[1, 2]"'] * 20 + ['"[1]"'], ["[1, 2]"] * 20 + ["[1]"]),
        (['"move(1, 2)"', '"pick(1, 2)"'], ["move(1, 2)", "pick(1, 2)"]),
    ],
)
def test_cells_give_their_true_values(folder, cells, values):
    text = "t,x\n" + "".join(f"{t},{cell}\n" for t, cell in enumerate(cells))
    assert_same(steps_of(folder, text), {"t": range(len(cells)), "x": values})


@pytest.mark.parametrize(("cell", "value"), [("NA", nan), ("0.5", 0.5), ("1e3", 1000.0)])
def test_an_odd_cell_costs_its_own_bytes_and_leaves_its_column_whole(folder, cell, value):
    lines = [f"{t},{t % 7}\n" for t in range(5000)]
    (clean,) = pieces_of(folder, "".join(["t,x\n", *lines]))
    lines[3000] = f"3000,{cell}\n"
    (piece,) = pieces_of(folder, "".join(["t,x\n", *lines]))
    assert len(piece.layout) <= len(clean.layout) + len(cell) + 10
    assert (piece.columns["x"] != clean.columns["x"]).sum() == 1
    assert piece.columns["x"].dtype == np.int64
    expected = np.where(np.arange(5000) == 3000, value, np.arange(5000) % 7)
    assert_same(delimited.steps(piece), {"t": range(5000), "x": expected})


def test_a_one_step_episode_gives_back_both_observations(folder):
    expected = {"obs": [4, 9], "action": ["left", ""], "reward": [1.5, nan]}
    for last in ("9,,", "9"):
        assert_same(steps_of(folder, f"obs,action,reward\n4,left,1.5\n{last}\n"), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("\n\n", {}),
        ("s,a\n", {"s": np.zeros(0, int), "a": np.zeros(0, int)}),
        ("choice\n1\n2\n", {"choice": [1, 2]}),
        ("action\ngo left\nstay\ngo right\n", {"action": ["go left", "stay", "go right"]}),
        ("s,a\nhome,walk\nwork,rest\n", {"s": ["home", "work"], "a": ["walk", "rest"]}),
        ("1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("0,5;1\n0,25;2\n", {"column_1": [0.5, 0.25], "column_2": [1, 2]}),
        (", s ,s\n0,1,2\n", {"column_1": [0], "s": [1], "s_03": [2]}),
        (",0,1\n0,5,6\n", {"column_1": [0], "0": [5], "1": [6]}),
        ('"s" "a"\n"1" 5 6\n"2" 7 8\n', {"column_1": [1, 2], "s": [5, 7], "a": [6, 8]}),
        ("# s a\n1.0e+00 2.0e+00\n", {"s": [1.0], "a": [2.0]}),
        ("#,s\n1,5\n", {"#": [1], "s": [5]}),
        ("s,a\n1,2\n3,4,5\n6,7\n", {"s": [1, 3, 6], "a": [2, 4, 7]}),
        ("s,a,r\n1,2\n3,4\n6,7,8\n", {"s": [1, 3, 6], "a": [2, 4, 7], "r": [nan, nan, 8]}),
        ("s,r\nx,wait\ny,1\nz,2\nw,3\n", {"s": list("xyzw"), "r": ["wait", "1", "2", "3"]}),
        ("s a r\n[1,2,3] 4 5\n", {"s": [[1, 2, 3]], "a": [4], "r": [5]}),
        ("a s r\n4 [1,2,3] 5\n", {"a": [4], "s": [[1, 2, 3]], "r": [5]}),
        ("s,a\n###,1\n# #,2\n# note, two\n##A,3\n", {"s": ["###", "# #", "##A"], "a": [1, 2, 3]}),
        ("A,up\nB,up\nA,up\nA,in\n", {"column_1": list("ABAA"), "column_2": ["up"] * 3 + ["in"]}),
        ('s,a\nx,up\n"s","a"\n', {"s": ["x", "s"], "a": ["up", "a"]}),
        ("s,a\n#N/A,1\n2,3\n", {"s": [nan, 2], "a": [1, 3]}),
    ],
)
def test_names_and_rows(folder, text, expected):
    assert_same(steps_of(folder, text), expected)


@pytest.mark.parametrize(
    ("form", "numbers"),
    [
        ("2021-03-04 12:{:02}:{:09.6f}", 6),
        ("{{'lives': {}, 'x': -{:.2f}}}", 2),
        ("run-{}/é_{:.1f}.png", 2),
    ],
)
def test_texts_that_differ_in_their_numbers_are_stored_as_those(folder, form, numbers):
    texts = [form.format(t // 20, t * 2.71828 % 60) for t in range(600)]
    texts[7:10] = ["", 'a "b" 1', "7"]
    file = io.StringIO()
    csv.writer(file).writerows([("t", "when"), *enumerate(texts)])
    (piece,) = pieces_of(folder, file.getvalue())
    assert piece.columns["when"].shape == (600, numbers)
    assert list(piece.columns) == ["t", "when"]
    assert_same(delimited.steps(piece), {"t": range(600), "when": texts})


def test_text_is_saved_without_pickling_unless_that_would_lose_a_nul(folder):
    np.savez(folder / "steps.npz", **steps_of(folder, CLEAN))
    assert_same(np.load(folder / "steps.npz", allow_pickle=False), LOG)
    assert steps_of(folder, "t,x\n1,a\0\n2,b\n")["x"].tolist() == ["a\0", "b"]


FRAGMENTS = [
    *b'0 17 -3 .5 e 1e-3 NA True a \xe9 \xc3\xa9 \0 # [ ] ( ) " "" , , , ; | \xff\xfe'.split()
]
FRAGMENTS += [b" ", b"\t", b"\n", b"\n", b"\r\n", b"\r", b"1,2\n"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60).map(b"".join) | st.binary())
def test_any_bytes_come_back(folder, data):
    for piece in pieces_of(folder, data):
        assert len({len(column) for column in delimited.steps(piece).values()}) <= 1


@given(st.lists(st.text('ab ,"\n;é', min_size=1).map("w{}w".format), min_size=1, max_size=20))
def test_text_is_read_as_the_csv_module_wrote_it(folder, words):
    file = io.StringIO()
    csv.writer(file).writerows([("state", "action"), *enumerate(words)])
    assert_same(steps_of(folder, file.getvalue()), {"state": range(len(words)), "action": words})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("limit", ["TEXT_BYTES", "MAX_BLOCK_STEPS", "BLOCK_BYTES"])
def test_pieces_stand_alone_and_do_not_depend_on_threads(folder, monkeypatch, limit, encoding):
    monkeypatch.setattr(reading, limit, 37 if limit == "MAX_BLOCK_STEPS" else 999)
    monkeypatch.setattr(rendering, "_SLAB_VALUES", 1)
    monkeypatch.setattr(rendering, "_FEWEST_ROWS", 16)
    data = CLEAN.replace("stay", '"st\nay"').encode(encoding)
    pieces = pieces_of(folder, data, threads=3)
    assert len(pieces) > 4
    assert [piece.layout for piece in pieces] == [p.layout for p in pieces_of(folder, data)]
    assert b"".join(restored(folder, [piece]) for piece in pieces) == data
    assert 120 < pieces[0].steps_after < 220
    expected = {**LOG, "action": np.strings.replace(LOG["action"], "stay", "st\nay")}
    assert_same(concatenate(list(map(delimited.steps, pieces))), expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_line_longer_than_a_piece_comes_back(folder, monkeypatch, encoding):
    monkeypatch.setattr(reading, "TEXT_BYTES", 1000)
    assert len(pieces_of(folder, with_line("€😀" * 999 + "\n").encode(encoding))) > 7


@pytest.mark.parametrize("wrong", [CLEAN[:-1], CLEAN + "\n", CLEAN.swapcase()], ids=len)
def test_a_rendering_that_differs_stops_the_reading(folder, monkeypatch, wrong):
    monkeypatch.setattr(reading, "render", lambda table, threads: [wrong.encode()])
    (folder / "in.csv").write_text(CLEAN, "utf-8")
    with pytest.raises(TrajcodeError, match="would not come back"):
        list(delimited.read(folder / "in.csv", 1))


def test_the_layout_of_version_one(folder):
    """The example of docs/format-csv.md."""
    layout = bytes.fromhex(
        "3b03 0002 00 013b 010a 03 0000013b 12020100010a 0101024e41010a 0000 01020102"
    )
    columns = {"s": np.array([3, 4]), "r": np.array([0.5, 0.5])}
    assert restored(folder, [Piece(columns, layout)]) == b"s;r\n3;0,50\n4;NA\n"


def test_damaged_layouts_give_an_error_or_a_table(folder):
    rows = [f'{t},{"NA" if t % 2 else t / 8},"[{t}, 1e-5]",é{t % 2},True\n' for t in range(70)]
    (piece,) = pieces_of(folder, "".join(["t,x,v,w,done\n", *rows, "70"]).encode("utf-16"))
    assert f"{HIDDEN}1" in piece.columns
    layout = piece.layout
    damaged = [layout[:cut] for cut in range(len(layout))]
    for at, byte in enumerate(layout):
        damaged += [layout[:at] + bytes([byte ^ 1 << bit]) + layout[at + 1 :] for bit in (0, 2, 7)]
    refused = 0
    for layout in damaged:
        try:
            assert len(restored(folder, [Piece(piece.columns, layout)])) < 100_000
            steps = delimited.steps(Piece(piece.columns, layout))
            assert {len(column) for column in steps.values()} == {71}
        except CorruptError:
            refused += 1
    assert len(piece.layout) <= refused < len(damaged)


@pytest.mark.parametrize(
    "column",
    [
        np.zeros(1 << 20, np.int64),
        Categorical(np.zeros(1 << 20, np.int32), np.array(["a"], "T")),
        Categorical(np.ones(1, np.int32), np.array(["a"], "T")),
        np.zeros(1, np.float32),
        np.zeros((1, 0)),
        np.zeros((1, 1, 1)),
    ],
)
def test_forged_pieces_are_refused(folder, column):
    layout = b",\1" + varints(0, 0, 1, 0) + sized(b"x" * 5000) + varints(0, 0, 0)
    with pytest.raises(CorruptError):
        restored(folder, [Piece({"x": column}, layout)])


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_written_files_read_back_alike(folder, suffix):
    steps = {
        "#n, or so": np.array([1, -2, 3], np.int8),
        "id": np.array([0, 2**64 - 1, 5], np.uint64),
        "x": np.array([0.1, nan, -inf], np.float32),
        "done": np.array([True, False, True]),
        "note": np.array([' a,"b"\n', "", "(1, 2)"]),
        "obs": np.array([[1e-7, 2, nan], [3, inf, 5], [6, 7, 8e22]]),
        "act": np.array([[1], [2], [3]]),
    }
    path = folder / f"new{suffix}"
    delimited.write(path, [steps, steps], 2)
    assert_same(steps_of(folder, path.read_bytes()), concatenate([steps, steps]))


def test_bytes_are_sent_to_the_one_format_that_holds_them(folder):
    with pytest.raises(InputError, match=r"write \.parquet"):
        delimited.write(folder / "new.csv", [{"jpeg": np.array([b"\xff\0"], object)}], 1)


def test_written_files_are_what_python_would_write(folder):
    delimited.write(folder / "new.tsv", [LOG], 1)
    assert (folder / "new.tsv").read_bytes() == CLEAN.replace(",", "\t").encode()


@pytest.mark.parametrize(
    "column", [np.zeros((2, 3, 3)), np.zeros(2, complex), np.array([None, "a"]), np.array([["a"]])]
)
def test_columns_that_csv_cannot_hold_are_refused_by_name(folder, column):
    with pytest.raises(InputError, match="'frame'"):
        delimited.write(folder / "new.csv", [{"frame": column}], 1)


def test_points_that_group_thousands_are_not_decimal_marks(tmp_path):
    (tmp_path / "a.csv").write_text("state;reward\n1.000;1.234,5\n1.001;1.234,25\n")
    assert tc.load_steps(tmp_path / "a.csv")["state"].tolist() == ["1.000", "1.001"]


def test_a_blank_flag_ends_no_episode_in_a_short_file(tmp_path):
    (tmp_path / "a.csv").write_text("action,done\n0,1\n0,\n0,\n0,1\n0,\n")
    assert tc.Reader(tc.encode_file(tmp_path / "a.csv")).n_episodes == 3


def test_the_columns_of_a_wide_table_read_as_they_would_alone(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    kinds = [
        lambda: repr(random.random()),
        lambda: str(np.float32(random.random())),
        lambda: f"{random.random():.3f}",
        lambda: str(random.integers(10_000, 99_999)),
        lambda: random.choice(["0.125", "NA", "1e-03"], p=[0.98, 0.01, 0.01]),
    ]
    rows = [",".join(kinds[k % 5]() for k in range(40)) for _ in range(120)]
    (path := tmp_path / "a.csv").write_text("\n".join(rows) + "\n")
    [together] = reading.read(path, 1)
    monkeypatch.setattr(alike_columns, "_FEWEST_COLUMNS", 100)
    [alone] = reading.read(path, 1)
    assert_same_steps(together.columns, alone.columns)
