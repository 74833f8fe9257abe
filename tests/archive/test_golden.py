"""Files of every released format version must open, whole, for ever."""

import json
import os

import numpy as np
import pytest
import second_decoder
from assertions import assert_same_steps
from conftest import CODERS
from golden import rare_branches
from golden.constants import constants
from golden.digests import digest, file_digest, reading_digest, storage_digest
from golden.make import MODEL, ROOT

import trajcode as tc
from trajcode.codecs.learned import _sections
from trajcode.codecs.learned.forms import Form, shared_labels
from trajcode.codecs.registry import CODECS
from trajcode.columns import expand
from trajcode.container.catalog import Catalog
from trajcode.container.ids import FORMAT_IDS
from trajcode.wire import Cursor

FOLDER = ROOT / "v1"
DIGESTS = {path.parent.name: json.loads(path.read_text()) for path in ROOT.glob("*/digests.json")}
SOURCE = tc.load_model(MODEL)
SLOW = ("adaptive_long_lists", "adaptive_short_lists")
needs_constriction = pytest.mark.skipif("arithmetic" not in CODERS, reason="no constriction")


def golden(*kinds):
    return pytest.mark.parametrize(
        ("version", "name"),
        [
            pytest.param(version, name, marks=[needs_constriction] * (name == "arithmetic"))
            for version in sorted(DIGESTS)
            for kind in kinds
            for name in DIGESTS[version][kind]
        ],
    )


@golden("steps")
def test_steps_decode(version, name):
    steps = tc.decode(ROOT / version / f"{name}.trj", SOURCE)
    assert digest(steps) == DIGESTS[version]["steps"][name]


@golden("files")
def test_files_come_back(version, name, tmp_path):
    archive, expected = ROOT / version / f"{name}.trj", DIGESTS[version]
    restored = tc.decode_file(archive, tmp_path)
    assert file_digest(restored) == expected["files"][name]
    assert storage_digest(restored) == expected["storage"][name]
    assert reading_digest(tc.Reader(archive)) == expected["readings"][name]


@golden("steps", "files")
def test_the_second_decoder_agrees(version, name):
    if name in SLOW and "SLOW_TESTS" not in os.environ:
        pytest.skip("it takes minutes; SLOW_TESTS=1 runs it")
    data = (ROOT / version / f"{name}.trj").read_bytes()
    learns_policy = "adaptive-policy" in tc.info(data).codecs
    source = tc.Source(SOURCE.mdp, tc.uniform(SOURCE.mdp)) if learns_policy else SOURCE
    blocks = second_decoder.decode_blocks(data, source)
    for block, piece in zip(blocks, tc.Reader(data, SOURCE).pieces(), strict=True):
        assert_same_steps(block, {key: expand(piece.columns[key]) for key in block})


@needs_constriction
def test_constriction_still_writes_the_same_bits():
    released = FOLDER / "arithmetic.trj"
    again = tc.encode(tc.decode(released), SOURCE, "arithmetic")
    assert _first_group(again).payload == _first_group(released).payload


def _first_group(archive):
    return Catalog(archive).block(0).body.groups[0]


def test_every_codec_and_format_has_a_golden_file():
    summaries = [tc.info(path) for path in ROOT.glob("*/*.trj")]
    found = {codec for summary in summaries for codec in summary.codecs}
    assert found == {codec.name for codec in CODECS}
    assert {summary.format for summary in summaries} == set(FORMAT_IDS)
    groups = map(_first_group, FOLDER.glob("learned*.trj"))
    sections = [s for group in groups for s in _sections(group.payload, len(group.columns))]
    assert {Cursor(section).varint() % 7 for section in sections} == set(Form)


def test_no_constant_of_the_format_has_changed():
    assert constants() == DIGESTS["v2"]["constants"]


def test_new_entries_of_a_shared_dictionary_are_numbered_in_order():
    # Decoded values do not show the order, but the contexts of other columns read the numbers.
    assert shared_labels(np.array([-1, 2, -1, 0, -1]), 3).tolist() == [3, 2, 4, 0, 5]


def test_the_rare_inputs_still_come_back():
    for steps, options in rare_branches.in_memory(SOURCE).values():
        assert digest(tc.decode(tc.encode(steps, **options))) == digest(steps)
