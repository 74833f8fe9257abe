"""What the tests of the binary formats share."""

import contextlib
import copy
import itertools
import json
from collections import Counter

import numpy as np

import trajcode as tc
from trajcode.formats.contents import Member, Piece
from trajcode.formats.registry import format_of, load_format


def round_trip(path):
    """The file as it comes back, and a reader of its archive."""
    archive = tc.encode_file(path)
    return tc.decode_file(archive, path.with_name(f"back-{path.name}")), tc.Reader(archive)


def assert_same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.names:
        for field in expected.dtype.names:
            assert_same(found[field], expected[field])
    elif expected.dtype.kind in "TO":
        assert repr(found.tolist()) == repr(expected.tolist())
    else:
        assert found.tobytes() == expected.tobytes()


def contents(path):
    parts = list(load_format(format_of(path)).read(path, 1))
    members = [part for part in parts if isinstance(part, Member)]
    assert max(Counter(member.name for member in members).values()) == 1
    return [part for part in parts if isinstance(part, Piece)], {m.name: m.value for m in members}


def restore_forged(path, folder):
    """Restore with each member and column dropped or changed in turn. Counts the refusals."""
    pieces, members = contents(path)
    cases = [
        (pieces, {**members, name: forged})
        for name in members
        for forged in _forgeries(members[name])
    ]
    cases += [(pieces, {k: v for k, v in members.items() if k != name}) for name in members]
    cases += [(pieces * 2, members), ([], members)]
    for name, column in pieces[0].columns.items():
        others = {key: value for key, value in pieces[0].columns.items() if key != name}
        for forged in (others, {**others, name: np.zeros((len(column), 3, 2), "S2")}):
            cases.append(([Piece(forged, pieces[0].layout)], members))
    accepted = 0
    for number, (forged_pieces, forged_members) in enumerate(cases):
        with contextlib.suppress(tc.CorruptError):
            load_format(format_of(path)).restore(
                folder / f"forged{number}", forged_pieces, forged_members, 1
            )
            accepted += 1
    return len(cases) - accepted


def _forgeries(value):
    if not isinstance(value, bytes):
        return [b"x", np.zeros((2, 2, 2), "S1"), np.atleast_1d(value)[:-1], np.full_like(value, 99)]
    forged = [np.arange(3), value[: len(value) // 2], value[::-1]]
    if value[:1] == b"[":
        tree = json.loads(value)
        values = itertools.cycle([None, -1, 2**62, "../x", [], 1.5, [0, 0]])
        forged += [_replaced(tree, place, next(values)) for place in _places(tree)]
    return forged


def _places(tree, above=()):
    children = (
        tree.items()
        if isinstance(tree, dict)
        else enumerate(tree)
        if isinstance(tree, list)
        else ()
    )
    for key, child in children:
        yield (*above, key)
        yield from _places(child, (*above, key))


def _replaced(tree, place, value):
    inner = tree = copy.deepcopy(tree)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    return json.dumps(tree).encode()


def shrink_blocks(monkeypatch, size=256):
    """Make small files take the paths of large ones."""
    monkeypatch.setattr("trajcode.columns.BLOCK_BYTES", size)
    for module in ("step_arrays", "pools", "npz", "spool", "minari"):
        monkeypatch.setattr(f"trajcode.formats.{module}.BLOCK_BYTES", size)
