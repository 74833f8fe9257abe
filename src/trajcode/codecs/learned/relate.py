"""Finding columns that copy earlier ones, or that can share their dictionaries."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.learned.forms import (
    MAX_SHARED_ENTRIES,
    Form,
    Reduced,
    as_plain,
    as_words,
    shared_labels,
    shifted,
)
from trajcode.codecs.learned.reduce import number_rows, row_keys
from trajcode.columns import Array, Column
from trajcode.packing.compressors import pack_array
from trajcode.wire import sized, varint, varints

_PROBES = 24
# How many earlier columns of the same kind are searched.
_REACH = 256
# A shorter row costs little more than saying where it stands.
_MIN_GATHERED_BYTES = 12


class _Original(NamedTuple):
    number: int
    column: Array
    probes: Array


class _Dictionary(NamedTuple):
    number: int
    size: int
    places: dict[Hashable, int]


def relate(columns: Sequence[Column], forms: list[Reduced], given: int, room: int) -> None:
    """Improve the forms after the first `given`, and keep them to `room` variables in all."""
    sources: dict[Hashable, deque[_Original]] = defaultdict(lambda: deque(maxlen=_REACH))
    dictionaries: dict[Hashable, deque[_Dictionary]] = defaultdict(lambda: deque(maxlen=_REACH))
    for number, column in enumerate(columns):
        form = forms[number] if len(forms[number].variables) <= room else as_plain(column)
        if form.entries is not None:
            form = _share(number, form, dictionaries[form.entries.dtype, form.entries.shape[1:]])
        elif (
            room and isinstance(column, np.ndarray) and column.nbytes and not column.dtype.hasobject
        ):
            alike = sources[column.dtype, column.shape]
            # Between variables, the search finds copies by itself.
            modelled = form.form in (Form.NUMBERS, Form.LETTERS)
            modelled |= number < given and column.dtype.kind in "biu"
            if alike or not modelled:
                own = _Original(number, column, _probe(column))
                if alike and number >= given:
                    form = _as_copy(own, alike) or _as_gathered(own, alike[-1]) or form
                if not modelled:
                    alike.append(own)
        forms[number] = form
        room -= len(form.variables)


def _share(number: int, form: Reduced, earlier: deque[_Dictionary]) -> Reduced:
    """Give the entries that an earlier dictionary has the same numbers, so that copies show."""
    entries = form.entries
    if entries is None or not 2 < len(entries) <= MAX_SHARED_ENTRIES or not entries.nbytes:
        return form
    keys = row_keys(entries)
    own = _Dictionary(number, len(keys), {key: place for place, key in enumerate(keys)})
    probes = keys[:: len(keys) // _PROBES + 1]
    overlapping = (d for d in earlier if 2 * sum(key in d.places for key in probes) > len(probes))
    base = next(overlapping, None) if len(own.places) == own.size else None
    if base is None:
        earlier.append(own)
        return form
    places = np.array([base.places.get(key, -1) for key in keys], "<i4")
    head = varints(number - base.number, len(places)) + sized(pack_array(places))
    labels = shared_labels(places, base.size).take(form.variables[0])
    return Reduced(Form.DICTIONARY, [labels], lambda pack: head + pack(entries[places < 0]))


def _probe(column: Array) -> Array:
    """Hashes of the rows after a few chosen rows, of those rows, and of the rows before them."""
    rows = np.arange(1, len(column) - 1, len(column) // _PROBES + 1)
    words = as_words(column[np.concatenate([rows + 1, rows, rows - 1])])
    return (words @ np.arange(1, 2 * words.shape[1], 2)).reshape(3, -1)


def _as_copy(own: _Original, sources: deque[_Original]) -> Reduced | None:
    if len(set(own.probes[1].tolist())) < 3:
        return None
    agreement = (np.array([source.probes for source in sources]) == own.probes[1]).mean(axis=2)
    best, side = divmod(int(agreement.argmax()), 3)
    if agreement[best, side] < 0.4:
        return None
    copied = shifted(sources[best].column, side - 1)
    differs = (as_words(own.column) != as_words(copied)).any(axis=1)
    head = varint(3 * (own.number - sources[best].number) + side)
    flags = differs.astype(np.int32)
    return Reduced(Form.COPY, [flags], lambda pack: head + pack(own.column[differs]))


def _as_gathered(own: _Original, source: _Original) -> Reduced | None:
    """For shuffled transitions, whose next observations are observations of other rows."""
    rows = len(own.column)
    if own.column[:1].nbytes < _MIN_GATHERED_BYTES:
        return None
    words, known = as_words(own.column), as_words(source.column)
    middle = words.shape[1] // 2
    if np.isin(known[:, middle], words[:: rows // 8, middle]).sum() < 3:
        return None
    numbered = number_rows(np.concatenate([known, words]), 2 * rows)
    assert numbered is not None
    codes, firsts = numbered
    origins = firsts[codes[rows:]] + 1
    origins[origins > rows] = 0
    if np.count_nonzero(origins) < 0.4 * rows:
        return None
    head = varint(own.number - source.number)
    return Reduced(Form.GATHER, [origins], lambda pack: head + pack(own.column[origins == 0]))
