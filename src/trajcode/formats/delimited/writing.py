"""Steps from anywhere as a clean file."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from trajcode.columns import Array, Categorical, Steps, row_count, take_rows
from trajcode.errors import InputError
from trajcode.formats.delimited.layout import LITERAL, Field, Spelling, Style
from trajcode.formats.delimited.rendering import render_rows
from trajcode.formats.delimited.values import categorical
from trajcode.formats.text_files import inner_suffix, write_text
from trajcode.parallel import ordered_map

_BATCH_BYTES = 1 << 22
# Whatever the reader could take for a separator, padding, a comment, a list or a blank line.
_NEEDS_QUOTES = re.compile(r'[",;| \t\r\n]|^[#(\[\ufeff]|^sep=|^$', re.IGNORECASE)
_NOT_FINITE = ((np.isnan, b"nan"), (np.isposinf, b"inf"), (np.isneginf, b"-inf"))


def write(path: Path, chunks: Iterable[Steps], threads: int) -> None:
    """Write a header and a line a step, with tabs if the suffix is .tsv or .tab."""
    separator = "\t" if inner_suffix(path) in (".tsv", ".tab") else ","
    chunks = iter(chunks)
    first = next(chunks, {})
    batches = _batches(itertools.chain([first], chunks), list(first))
    rows = ordered_map(partial(_lines, between=separator.encode()), batches, threads)
    try:
        header = f"{separator.join(map(_cell, first))}\n".encode() if first else b""
        write_text(path, itertools.chain([header], rows))
    except UnicodeError as error:
        raise InputError(f"CSV files are written as UTF-8, but {error}") from None


def _batches(chunks: Iterable[Steps], names: list[str]) -> Iterator[Steps]:
    for chunk in chunks:
        if chunk.keys() != set(names):
            raise InputError("the columns change from step to step, which CSV cannot hold")
        chunk = {name: _writable(name, chunk[name]) for name in names}
        size = _BATCH_BYTES // max(sum(map(_row_bytes, chunk.values())), 1) + 1
        for start in range(0, row_count(chunk), size):
            yield take_rows(chunk, slice(start, start + size))


def _writable(name: str, column: Array) -> Array:
    """The column, if it is one of numbers, flags or text that would be read back alike."""
    kind = column.dtype.kind
    if kind == "u" and column.max(initial=0) >= 2**63:
        column, kind = column.astype(str), "U"
    if kind in "OT" and all(isinstance(value, str) for value in column.ravel().tolist()):
        kind = "U"
    elif kind == "O" and any(value is None for value in column.flat):
        raise InputError(f"CSV cannot hold the missing values of column {name!r}; Parquet can")
    numbers = kind in "biuf" and column.itemsize <= 8 and all(column.shape[1:])
    if column.ndim > (2 if numbers else 1 if kind == "U" else 0):
        raise InputError(
            f"column {name!r} holds {column.dtype} of shape {column.shape[1:]} a step, which CSV"
            f" cannot give back: write {'.parquet' if kind in 'OT' else '.npz'} instead"
        )
    return column


def _row_bytes(column: Array) -> int:
    if column.dtype.kind in "OT":
        return 8 + max(map(len, column.tolist()), default=0)
    return max(column.itemsize, 8) * math.prod(column.shape[1:])


def _lines(steps: Steps, between: bytes) -> memoryview:
    ends = [between] * (len(steps) - 1) + [b"\n"]
    return render_rows(list(map(_field, steps.values(), ends)), between[0])


def _field(column: Array, end: bytes) -> Field:
    kind = column.dtype.kind
    if kind in "UTO":
        texts = categorical(column.tolist())
        cells = np.array(list(map(_cell, texts.values.tolist())), "T")
        return Field.plain(Categorical(texts.codes, cells), Spelling(Style(), b"", end))
    if kind != "b" or column.ndim > 1:
        column = column.astype(np.float64 if kind == "f" else np.int64, copy=False)
    frames = [(b"", end)]
    which = np.zeros(column.shape, np.int32).reshape(len(column), -1)
    if column.ndim > 1:
        frames = [(b'"[', b", "), (b"", b", "), (b"", b']"' + end), (b'"[', b']"' + end)]
        which[:, 1:] = 1
        which[:, -1] = 2 if column.shape[1] > 1 else 3
    spellings = [Spelling(Style(decimals=int(kind == "f")), *frame) for frame in frames]
    if kind == "f" and not np.isfinite(column).all():
        for test, word in _NOT_FINITE:
            which[test(column).reshape(which.shape)] += len(spellings)
            spellings += [Spelling(Style(LITERAL), start + word, stop) for start, stop in frames]
    return Field(column, spellings, which)


def _cell(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
