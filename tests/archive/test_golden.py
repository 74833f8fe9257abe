"""Files of every released format version must open, whole, for ever."""

import json

import numpy as np
import pytest
from conftest import CODERS
from golden import rare_branches
from golden.digests import digest, file_digest, reading_digest, storage_digest
from golden.make import FOLDER

import trajcode as tc
from trajcode.codecs.learned import _sections
from trajcode.codecs.learned.forms import Form, shared_labels
from trajcode.codecs.registry import CODECS
from trajcode.container.catalog import Catalog
from trajcode.container.ids import FORMAT_IDS
from trajcode.wire import Cursor

DIGESTS = json.loads((FOLDER / "digests.json").read_text())
SOURCE = tc.load_model(FOLDER / "model.json")
needs_constriction = pytest.mark.skipif("arithmetic" not in CODERS, reason="no constriction")


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[needs_constriction] * (n == "arithmetic")) for n in DIGESTS["steps"]],
)
def test_steps_decode(name):
    assert digest(tc.decode(FOLDER / f"{name}.trj", SOURCE)) == DIGESTS["steps"][name]


@pytest.mark.parametrize("name", DIGESTS["files"])
def test_files_come_back(name, tmp_path):
    restored = tc.decode_file(FOLDER / f"{name}.trj", tmp_path)
    assert file_digest(restored) == DIGESTS["files"][name]
    assert storage_digest(restored) == DIGESTS["storage"][name]
    assert reading_digest(tc.Reader(FOLDER / f"{name}.trj")) == DIGESTS["readings"][name]


@needs_constriction
def test_constriction_still_writes_the_same_bits():
    golden = FOLDER / "arithmetic.trj"
    again = tc.encode(tc.decode(golden), SOURCE, "arithmetic")
    assert _first_group(again).payload == _first_group(golden).payload


def _first_group(archive):
    return Catalog(archive).block(0).body.groups[0]


def test_every_codec_and_format_has_a_golden_file():
    summaries = [tc.info(path) for path in FOLDER.glob("*.trj")]
    found = {codec for summary in summaries for codec in summary.codecs}
    assert found == {codec.name for codec in CODECS if codec.id < 5}
    assert {FORMAT_IDS[summary.format] for summary in summaries} == set(range(7))
    groups = map(_first_group, FOLDER.glob("learned*.trj"))
    sections = [s for group in groups for s in _sections(group.payload, len(group.columns))]
    assert {Cursor(section).varint() % 7 for section in sections} == set(Form)


def test_new_entries_of_a_shared_dictionary_are_numbered_in_order():
    # Decoded values do not show the order, but the contexts of other columns read the numbers.
    assert shared_labels(np.array([-1, 2, -1, 0, -1]), 3).tolist() == [3, 2, 4, 0, 5]


def test_the_rare_inputs_still_come_back():
    for steps, options in rare_branches.in_memory(SOURCE).values():
        assert digest(tc.decode(tc.encode(steps, **options))) == digest(steps)
