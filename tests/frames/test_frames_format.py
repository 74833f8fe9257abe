"""The bytes of the frames codec: their specification, and what forged ones can do."""

import numpy as np
import pytest
from archive.test_damage import forge, fuzz, records_of
from golden import frames_inputs
from second_frames import decode_frames

import trajcode as tc
from trajcode.codecs.frames import methods
from trajcode.codecs.registry import codec_named
from trajcode.columns import same_steps
from trajcode.container.catalog import Catalog
from trajcode.container.parts import Part
from trajcode.container.records import MEMBER
from trajcode.wire import Cursor

INPUTS = frames_inputs.in_memory()
ZSTD, DRAWN, CAMERA = range(3)
METHODS = {
    "frames-drawn": [DRAWN],
    "frames-stacked": [DRAWN],
    "frames-types": [DRAWN] * 3,
    "frames-camera": [CAMERA] * 2,
    "frames-depth": [CAMERA],
    "frames-noise": [ZSTD],
    "frames-fast": [ZSTD],
}


def frames_group(data):
    body = Catalog(data).block(0).body
    [group] = [group for group in body.groups if group.codec == codec_named("frames").id]
    return group, [column.spec for column in body.schema]


def methods_of(payload):
    cursor, found = Cursor(payload), []
    while cursor.remaining:
        for _ in range(cursor.varint()):
            cursor.varint()
        body = Cursor(cursor.sized())
        found.append([body.varint() for _ in range(7)][-1])
    return found


@pytest.mark.parametrize("name", METHODS)  # The long input would take it too long.
def test_a_second_decoder_agrees(name, monkeypatch):
    if name == "frames-depth":  # In two pages.
        monkeypatch.setattr(methods, "_CAMERA_PAGE_SAMPLES", 12 * 16 * 19)
    steps, options = INPUTS[name]
    data = tc.encode(steps, **options)
    assert same_steps(tc.decode(data), steps)
    group, specs = frames_group(data)
    assert methods_of(group.payload) == METHODS[name]
    own, rows = [specs[place] for place in group.columns], len(tc.Reader(data))
    action = steps["action"] if group.reads else None
    columns = decode_frames(group.payload, [(s.dtype, s.shape) for s in own], rows, action)
    found = {spec.name: column for spec, column in zip(own, columns, strict=True)}
    assert same_steps(found, {spec.name: steps[spec.name] for spec in own})


@pytest.mark.parametrize("name", METHODS)
def test_forged_frames_do_no_harm(name):
    steps, options = INPUTS[name]
    data = tc.encode({name: column[:40] for name, column in steps.items()}, **options)
    refused = 0

    def use(forged):
        nonlocal refused
        tc.info(forged)
        refused += 1
        tc.decode(forged)
        refused -= 1

    # Nearly every forgery is refused, so one record is a member, which has no checksum of its own.
    member = Part("note", 0, 1, 0, b"\0plain words").pack()
    fuzz(forge([*records_of(data), (MEMBER, member)]), use, 150)
    assert refused > 20


@pytest.mark.parametrize("name", ["frames-stacked", "frames-depth", "frames-noise"])
def test_a_changed_page_is_refused_and_gives_no_other_frames(name):
    steps, options = INPUTS[name]
    data = tc.encode(steps, **options)
    [(kind, block)], payload = records_of(data), bytes(frames_group(data)[0].payload)
    end = block.index(payload) + len(payload)
    for place in range(end - 100, end - 12, 7):
        changed = np.frombuffer(block, np.uint8).copy()
        changed[place] ^= 16
        with pytest.raises(tc.CorruptError):
            tc.decode(forge([(kind, changed.tobytes())]))
