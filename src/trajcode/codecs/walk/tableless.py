"""The walks that have no table: role columns as small numbers, and back."""

from typing import NamedTuple

import numpy as np

from trajcode.codecs.learned.reduce import number_rows
from trajcode.codecs.walk import fixed_width
from trajcode.codecs.walk.row_kernels import unpack_palette
from trajcode.codecs.walk.row_map import unsigned
from trajcode.coders import adaptive_mdp
from trajcode.coders.steps import (
    ACTION,
    MAX_ACTIONS,
    MAX_RESULTS,
    MAX_STATES,
    NEXT_STATE,
    RESULT,
    STATE,
    TRUNCATED,
    Alphabets,
)
from trajcode.columns import Array, Steps, row_count
from trajcode.errors import expect
from trajcode.packing.compressors import pack_array, unpack_array
from trajcode.wire import Buffer, Cursor, sized, varint

_PARTS = {"state": STATE, "action": ACTION, "next_state": NEXT_STATE, "truncated": TRUNCATED}
_CODERS = {"adaptive-mdp": adaptive_mdp, "fixed-width": fixed_width}
#: The roles that have a list of values in the notes, and the most that each may have.
_LISTED = {"state": MAX_STATES, "action": MAX_ACTIONS, "reward": MAX_RESULTS // 2, "terminated": 2}
# Whole numbers within so short a range are all listed, which saves finding those that occur.
_SHORT_RANGE = {"state": 4096, "action": 32}


class NumberedSteps(NamedTuple):
    """Steps whose values are replaced by their places in sorted lists."""

    steps: Array
    values: Steps

    @classmethod
    def of(cls, columns: Steps) -> "NumberedSteps | None":
        """None if the coder cannot take these columns, which have a state among them."""
        states = [columns[role] for role in ("state", "next_state") if role in columns]
        if states[0].dtype != states[-1].dtype:
            return None
        if "truncated" in columns and columns["truncated"].view(np.uint8).max() > 1:
            return None  # A bool of other bits would not match its checksum.
        steps, values = np.zeros((5, row_count(columns)), np.uint16), {}
        terminated = np.zeros(steps.shape[1], np.uint16)
        lines = {"action": steps[ACTION], "reward": steps[RESULT], "terminated": terminated}
        for role in filter(columns.__contains__, _LISTED):
            if role == "state":
                found = _number(role, states, [steps[STATE], steps[NEXT_STATE]][: len(states)])
            else:
                found = _number(role, [columns[role]], [lines[role]])
            if found is None:
                return None
            values[role] = found
        steps[RESULT] += steps[RESULT] + terminated
        steps[TRUNCATED] = columns.get("truncated", 0)
        if len(states) == 1:
            steps[NEXT_STATE, :-1] = steps[STATE, 1:] * (1 - terminated[:-1])
        return cls(steps, values) if _alphabets(values, False).fit else None

    def encode(self, coder: str, rows: slice, by_next_state: bool = False) -> tuple[bytes, bytes]:
        """The notes and the bits of these rows."""
        lists = [varint(len(values)) + sized(pack_array(values)) for values in self.values.values()]
        steps = np.ascontiguousarray(self.steps[:, rows])
        bits = _CODERS[coder].encode(steps, _alphabets(self.values, by_next_state))
        return b"".join([varint(by_next_state), *lists]), bits


def decode_steps(coder: str, bits: Buffer, notes: Buffer, columns: Steps) -> None:
    """Fill the columns, which have the roles and types that were coded."""
    cursor, values = Cursor(notes), {}
    by_next_state = bool(cursor.varint(1, "a flag"))
    expect("state" in columns, "a walk with no table has no states")
    for role in filter(columns.__contains__, _LISTED):
        count = cursor.varint(_LISTED[role], "the number of values")
        expect(count > 0, "a column has no values")
        values[role] = unpack_array(cursor.sized(), columns[role].dtype, (count,))
    cursor.finish()
    alphabets = _alphabets(values, by_next_state)
    values |= {"next_state": values["state"], "truncated": np.array([False, True])}
    alike = all(values[role].dtype == column.dtype for role, column in columns.items())
    expect(alike, "its states and next states differ in type")
    (_fill_from_words if coder == "fixed-width" else _fill)(bits, alphabets, values, columns)


def _fill(bits: Buffer, alphabets: Alphabets, values: Steps, columns: Steps) -> None:
    steps = adaptive_mdp.decode(bits, row_count(columns), alphabets)
    places = {role: steps[part] for role, part in _PARTS.items()}
    places |= {"reward": steps[RESULT] >> 1, "terminated": steps[RESULT] & 1}
    for role, column in columns.items():
        values[role].take(places[role], out=column, mode="clip")


def _fill_from_words(bits: Buffer, alphabets: Alphabets, values: Steps, columns: Steps) -> None:
    parts = fixed_width.fields(alphabets)
    width, shift = parts[RESULT]
    fields = {role: parts[part] for role, part in _PARTS.items()}
    fields |= {"reward": (width - 1, shift + 1), "terminated": (1, shift)}
    palettes = {
        role: unsigned(values[role]).take(np.arange(1 << fields[role][0]), mode="clip")
        for role in columns
    }
    for rows, words in fixed_width.decode(bits, row_count(columns), alphabets):
        for role, palette in palettes.items():
            unpack_palette(words, palette, *fields[role], columns[role][rows].view(palette.dtype))


def _alphabets(values: Steps, by_next_state: bool) -> Alphabets:
    states, actions, rewards = (
        len(values.get(role, [0])) for role in ("state", "action", "reward")
    )
    return Alphabets(states, actions, 2 * rewards, by_next_state)


def _number(role: str, columns: list[Array], places: list[Array]) -> Array | None:
    """The columns' values in order, unless they are too many. `places` receive each row's place."""
    dtype = columns[0].dtype
    if dtype.kind in "biu":
        whole = [column.view(np.uint8) if dtype.kind == "b" else column for column in columns]
        low, high = min(column.min() for column in whole), max(column.max() for column in whole)
        if int(high) - int(low) < _SHORT_RANGE.get(role, 2):
            for column, out in zip(whole, places, strict=True):
                np.subtract(column, low, out=out, dtype=np.uint16, casting="unsafe")
            return np.array(range(low, int(high) + 1), whole[0].dtype).view(dtype)
    joined = np.concatenate(columns) if len(columns) > 1 else columns[0]
    numbered = number_rows(joined, _LISTED[role])
    if numbered is None:
        return None
    codes, firsts = numbered
    order = joined[firsts].argsort(kind="stable")
    ranks = order.argsort().astype(np.uint16)
    for some, out in zip(np.split(codes, len(columns)), places, strict=True):
        ranks.take(some, out=out, mode="clip")
    return joined[firsts[order]]
