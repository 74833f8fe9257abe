import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from binary_files import assert_same

import trajcode as tc
from trajcode.formats.registry import table_steps

PLAIN = {
    "state": np.array([1, 2], np.uint8),
    "reward": np.array([np.nan, -0.0], np.float32),
    "done": np.array([True, False]),
    "when": np.array(["2020-01-01", "NaT"], "M8[us]"),
}
LISTS = {"obs": [[1.5, 2.0], [3.0, 4.0]], "note": ["é", None], "action": ["b", "a"]}


@pytest.mark.parametrize(
    "make",
    [
        lambda columns: pd.DataFrame(columns).astype({"action": "category"}),
        lambda columns: pl.DataFrame(columns).cast({"action": pl.Categorical}),
        lambda columns: pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]]),
        pa.record_batch,
    ],
    ids=["pandas", "polars", "table", "batch"],
)
def test_tables_come_back_as_plain_arrays(make):
    steps = tc.decode(tc.encode(make({**PLAIN, **LISTS})))
    assert list(steps) == [*PLAIN, *LISTS]
    for name, column in PLAIN.items():
        assert_same(steps[name], column)
    assert {name: steps[name].tolist() for name in LISTS} == LISTS


def test_an_index_is_kept_if_it_says_something():
    frame = pd.DataFrame({"episode": [4, 4], "t": [0, 1], "action": [1, 0]})
    assert list(table_steps(frame)) == list(frame)
    assert list(table_steps(frame.set_index(["episode", "t"]))) == list(frame)
    assert list(table_steps(frame.set_index("t", drop=False))) == list(frame)
    assert table_steps(frame[1:])["index"].tolist() == [1]


def test_cells_that_are_arrays_are_stacked():
    images = np.arange(8, dtype=np.uint8).reshape(2, 2, 2)
    steps = table_steps(pd.DataFrame({"obs": list(images), "n": pd.array([1, 2], "Int8")}))
    assert_same(steps["obs"], images)
    assert_same(steps["n"], np.array([1, 2], np.int8))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"odd": pd.array([1, None])}),
        pd.DataFrame({"odd": pd.Series([1, 0.5], dtype=object)}),
        pd.DataFrame({"odd": ["a", b"b"]}),
        pd.DataFrame({"odd": [2**70, 1]}),
        pd.DataFrame({"odd": [[1], [1, 2]]}),
        pd.DataFrame({"odd": [[2**53 + 1, 0.5]]}),
        pd.DataFrame({"odd": [[1, "a"]]}),
        pd.DataFrame({"odd": [{"a": 1}]}),
        pd.DataFrame({"odd": pd.date_range("2020", periods=2, tz="Asia/Tokyo")}),
        pd.DataFrame({"odd": pd.period_range("2020", periods=2, freq="M")}),
        pd.DataFrame([[1, 2]], columns=["odd", "odd"]),
        pl.DataFrame({"odd": [1.0, None]}),
        pl.DataFrame({"odd": [[1], [1, 2]]}),
        pl.DataFrame({"odd": [object()]}),
        pa.table({"odd": [[1, None]]}),
        pa.table({"odd": pa.array([1], pa.decimal128(3))}),
    ],
)
def test_what_arrays_cannot_hold_is_refused_by_name(table):
    with pytest.raises(tc.InputError, match="'odd'"):
        table_steps(table)


@pytest.mark.parametrize("thing", [[1], np.zeros(3), pd.Series([1]), pl.Series([1]), None])
def test_other_things_are_not_tables(thing):
    with pytest.raises(tc.InputError, match="steps must be"):
        table_steps(thing)
