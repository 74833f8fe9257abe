"""Finding the values in lines of JSON, and the keys that lead to each."""

import json
from typing import NamedTuple

import numpy as np

from trajcode.columns import MAX_BLOCK_STEPS, Array
from trajcode.formats.delimited.cells import i64
from trajcode.formats.delimited.texts import Texts
from trajcode.jit import bare_kernel, inline

#: The bits of a token's kind. A batch's own list does not count as one.
STRING, LISTED = 1, 2
#: The path of a value that is no column's, such as one past the limit on paths.
NO_PATH = -1

_MOST_PATHS, _DEEPEST = 1 << 14, 64
_LF, _CR, _TAB, _SPACE, _QUOTE, _ESCAPE, _COMMA, _COLON = b'\n\r\t "\\,:'
_OPEN_OBJECT, _OPEN_LIST, _CLOSE_LIST = b"{[]"
_BOM = (0xEF, 0xBB, 0xBF)
_BEGINS_WORD = np.array([byte in b"-0123456789tfnNI" for byte in range(256)])
_IN_WORD = np.array([byte in b"+-." or bytes([byte]).isalnum() for byte in range(256)])
_VALUE, _KEY, _AFTER_KEY, _AFTER_VALUE = range(4)  # What may come next.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
u64 = np.uint64


class Tokens(NamedTuple):
    """The numbers, strings, flags and nulls of some lines, in order."""

    texts: Texts
    paths: Array
    rows: Array
    kinds: Array
    keys: Array  # For each path: the path above it, and the bounds of its last key.
    #: For each line that holds steps: where it starts, its first row, and its number from 0.
    lines: Array
    row_count: int
    size: int  # The bytes that were taken: whole lines.
    line_count: int
    bad_lines: int  # Those that are neither JSON nor blank.
    first_bad_line: int

    def name(self, path: int) -> str:
        """The path's keys, joined by `/`. It is empty for a line that is a list."""
        keys = []
        while path > 0:
            path, start, end = self.keys[path].tolist()
            keys.append(unescaped(self.texts.pool[start:end].tobytes().decode(errors="replace")))
        return "/".join(reversed(keys))


def unescaped(text: str) -> str:
    """What stands between a string's quotes, as the string. A bad escape is left as it is."""
    if "\\" not in text:
        return text
    try:
        return str(json.loads(f'"{text}"', strict=False).encode(errors="replace").decode())
    except ValueError:
        return text


def scan(pool: Array, size: int, batches: bool, last: bool) -> Tokens:
    """The tokens of as many whole lines of `pool[:size]` as fit a block."""
    most = size // 2 + 1
    starts, ends, rows = np.empty((3, most), np.int32)
    paths, kinds = np.empty(most, np.int16), np.empty(most, np.uint8)
    lines = np.empty((min(most, MAX_BLOCK_STEPS), 3), np.int32)
    keys, slots = np.zeros((_MOST_PATHS, 3), np.int32), np.zeros((4 * _MOST_PATHS, 2), np.uint64)
    stack, counts = np.empty((_DEEPEST, 2), np.int32), np.zeros(7, np.int64)
    tokens = starts, ends, paths, rows, kinds
    _scan(pool, size, batches, last, *tokens, lines, keys, slots, stack, counts)
    found, step_lines, *totals = counts.tolist()
    texts, own = Texts(pool, starts[:found], ends[:found]), slice(found)
    return Tokens(texts, paths[own], rows[own], kinds[own], keys, lines[:step_lines], *totals)


@inline
def _path_of(text: Array, start: int, end: int, above: int, keys: Array, slots: Array) -> int:
    """The number of the path that this key ends. `keys[0, 0]` counts the paths."""
    key = u64(above + 1) * _MIXER
    for at in range(start, end):
        key = (key ^ text[u64(at)]) * _MIXER
        key ^= key >> u64(32)
    mask = u64(len(slots) - 1)
    slot = key & mask
    while slots[slot, 1] and slots[slot, 0] != key:
        slot = slot + u64(1) & mask
    if not slots[slot, 1]:
        path = keys[0, 0] + 1
        if path == len(keys) or above == NO_PATH:
            return NO_PATH
        keys[0, 0], keys[path, 0], keys[path, 1], keys[path, 2] = path, above, start, end
        slots[slot, 0], slots[slot, 1] = key, path
    return i64(slots[slot, 1])


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR)


@inline
def _closing_quote(text: Array, at: int, size: int) -> int:
    """Where a string ends, or else its line."""
    while at < size and text[u64(at)] != _QUOTE and not _ends_line(text[u64(at)]):
        at += 1 + (text[u64(at)] == _ESCAPE and not _ends_line(text[u64(at + 1)]))
    return min(at, size)


@bare_kernel
def _scan(
    text: Array,
    size: int,
    batches: bool,
    last: bool,
    starts: Array,
    ends: Array,
    paths: Array,
    rows: Array,
    kinds: Array,
    lines: Array,
    keys: Array,
    slots: Array,
    stack: Array,
    counts: Array,
) -> None:
    at = found = step_lines = row = line = bad = first_bad = i64(0)
    while at < size and step_lines < len(lines):
        begin, before = at, found
        if text[u64(at)] == _BOM[0] and text[u64(at + 1)] == _BOM[1]:
            at = min(at + len(_BOM), size)
        # `item` counts within the list at depth 2, which in a batch has an item for each step.
        depth = lists = path = item = items = i64(0)
        state, sound, opened = i64(_VALUE), True, False
        while at < size and sound and not _ends_line(text[u64(at)]):
            byte, start = text[u64(at)], at
            at += 1
            if (byte == _SPACE) | (byte == _TAB):
                continue
            if byte == _QUOTE:
                at = _closing_quote(text, at, size)
                sound = at < size and text[u64(at)] == _QUOTE
                at += sound
                if sound and state == _KEY:
                    path = _path_of(text, start + 1, at - 1, stack[depth - 1, 1], keys, slots)
                    state = _AFTER_KEY
                    continue
            elif _BEGINS_WORD[byte]:
                while at < size and _IN_WORD[text[u64(at)]]:
                    at += 1
            elif byte == _COLON:
                sound, state = state == _AFTER_KEY, _VALUE
                continue
            elif byte == _COMMA:
                sound = state == _AFTER_VALUE
                if depth and stack[depth - 1, 0] == _CLOSE_LIST:
                    state, path, item = _VALUE, stack[depth - 1, 1], item + (depth == 2)
                elif depth:
                    state = _KEY
                continue
            elif (byte == _OPEN_OBJECT) | (byte == _OPEN_LIST):
                sound = state == _VALUE and depth < len(stack)
                if sound:
                    stack[depth, 0], stack[depth, 1] = byte + 2, path  # The bracket that closes it.
                    depth, lists, opened = depth + 1, lists + (byte == _OPEN_LIST), True
                    state, item = _VALUE if byte == _OPEN_LIST else _KEY, item * (depth > 2)
                continue
            else:
                sound = depth > 0 and byte == stack[depth - 1, 0] and state != _AFTER_KEY
                sound = sound and (state != _VALUE or byte == _CLOSE_LIST)
                depth, lists, state = depth - 1, lists - (byte == _CLOSE_LIST), _AFTER_VALUE
                continue
            sound = sound and state == _VALUE and depth > 0
            if sound:
                in_batch = batches and depth > 1 and stack[1, 0] == _CLOSE_LIST
                starts[found], ends[found], rows[found] = start, at, row + item * in_batch
                paths[found] = path if in_batch or not batches else NO_PATH
                kinds[found] = STRING * (byte == _QUOTE) | LISTED * (lists > in_batch)
                found, state = found + 1, _AFTER_VALUE
                items = max(items, (item + 1) * in_batch)
        while at < size and not _ends_line(text[u64(at)]):
            at += 1
        steps = items if batches else i64(opened)
        sound = sound and depth == 0 and steps <= MAX_BLOCK_STEPS
        if (at == size and not last) or (sound and row + steps > MAX_BLOCK_STEPS):
            at, found = begin, before
            break
        if sound and steps:
            lines[step_lines, 0], lines[step_lines, 1], lines[step_lines, 2] = begin, row, line
            step_lines, row = step_lines + 1, row + steps
        else:
            found, first_bad, bad = before, first_bad if bad else line, bad + (not sound)
        while at < size and _ends_line(text[u64(at)]):
            at, line = at + 1, line + (text[u64(at)] == _LF)
    counts[0], counts[1], counts[2], counts[3] = found, step_lines, row, at
    counts[4], counts[5], counts[6] = line, bad, first_bad
