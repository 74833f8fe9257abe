import numpy as np
import pytest
import toy_codec
from assertions import assert_same_steps, rows_of

import trajcode as tc
from trajcode.codecs.registry import CODECS, Codec

STEPS = {"ramp": 5 + 3 * np.arange(200), "noise": np.random.default_rng(0).random(200)}


@pytest.fixture
def with_toy():
    CODECS.insert(0, Codec(63, "toy", "toy_codec"))
    yield
    del CODECS[0]


def test_a_codec_is_one_module_and_one_line(with_toy, tmp_path):
    data = tc.encode(STEPS)
    assert_same_steps(tc.decode(data), STEPS)
    assert_same_steps(tc.Reader(data).read(7, 90), rows_of(STEPS, 7, 90))
    ramp = tc.info(data).columns[0]
    assert (ramp.codecs, ramp.bytes) == (["toy"], 16)
    tc.recover(data[:-5], tmp_path / "saved.trj")
    assert_same_steps(tc.decode(tmp_path / "saved.trj"), STEPS)


def test_a_decoder_that_drifts_gives_an_error(with_toy, monkeypatch):
    data = tc.encode(STEPS)
    monkeypatch.setattr(toy_codec, "decode", lambda *_: {"ramp": STEPS["ramp"] + 1})
    with pytest.raises(tc.CorruptError, match="checksum"):
        tc.decode(data)


def test_an_unknown_codec_is_refused_by_its_number(with_toy):
    data = tc.encode(STEPS)
    CODECS[0] = CODECS[0]._replace(id=62)
    with pytest.raises(tc.CorruptError, match=r"codec 63.*upgrade"):
        tc.decode(data)
