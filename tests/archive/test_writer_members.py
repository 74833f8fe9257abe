"""Members that a writer stores beside its steps."""

import numpy as np
import pytest

import trajcode as tc


def test_members_come_back_and_are_never_replaced(tmp_path):
    path = tmp_path / "log.trj"
    with tc.Writer(path) as writer:
        writer.add_member("note", b"first")
        writer.append({"x": np.arange(3)})
    with tc.Writer(path) as writer:
        assert writer.member_names == {"note"}
        writer.add_member("seeds", np.array([7, 9]))
        for name in ("note", "seeds"):
            with pytest.raises(tc.InputError, match="already has"):
                writer.add_member(name, b"second")
        with pytest.raises(tc.InputError, match="array or bytes"):
            writer.add_member("text", "words")
    reader = tc.Reader(path)
    assert reader.members()["note"] == b"first"
    assert reader.members()["seeds"].tolist() == [7, 9]
    assert reader.read()["x"].tolist() == [0, 1, 2]


def test_a_file_of_members_alone_still_says_that_it_holds_arrays(tmp_path):
    with tc.Writer(tmp_path / "log.trj") as writer:
        writer.add_member("note", b"alone")
    assert len(tc.Reader(tmp_path / "log.trj").catalog.blocks) == 1
