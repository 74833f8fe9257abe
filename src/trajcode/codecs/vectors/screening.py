"""Telling continuous columns from discrete ones, quickly and with no kernels."""

import math
from typing import NamedTuple

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.codecs.vectors.constants import MAX_FEATURES
from trajcode.codecs.vectors.row_layout import as_floats, can_code, can_read
from trajcode.columns import HIDDEN, Array, ColumnSpec
from trajcode.roles import role_parts

# Shorter logs do not repay the parameters, nor the wait for the kernels.
_LEAST_ROWS, _LEAST_VALUES = 200, 1500
# Each feature takes its time to fit, however few its values.
_LEAST_WIDE_ROWS = 600
_GLANCE_ROWS, _GLANCE_ITEMS = 256, 64
_FEW_VALUES = 16
_SAMPLE_ROWS, _SAMPLE_VALUES = 1 << 16, 1 << 20
_MOST_ITEMS = MAX_FEATURES * 3 // 4
_MOST_INPUT_ITEMS = 32


class Screened(NamedTuple):
    continuous: list[str]
    #: Other columns that may help to predict them, the likeliest first.
    inputs: list[str]
    #: Whether rows recur so often that learning contexts may do better than predicting.
    recurring: bool = False


def screen(request: Request) -> Screened:
    continuous, rounded, recurring, items = [], [], False, 0
    for name in request.free if request.rows >= _LEAST_ROWS else ():
        column = request.piece[name]
        if not isinstance(column, np.ndarray) or not can_code(ColumnSpec.of(name, column)):
            continue
        if items + column[0].size > _MOST_ITEMS or _looks_discrete(column):
            continue
        count = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // column[0].size, _LEAST_ROWS))
        sample = np.concatenate([as_floats(column[rows]) for rows in request.sample(count)])
        share = _distinct_share(sample)
        if share > 0.25 or _moves_smoothly(sample):
            continuous.append(name)
            recurring, items = recurring or share < 0.75, items + column[0].size
        elif _is_rounded(sample):
            rounded.append(name)
            items += column[0].size
    if items * request.rows < _LEAST_VALUES or request.rows < min(items / 4, _LEAST_WIDE_ROWS):
        return Screened([], [])
    if continuous and rounded:  # Among measurements, these are likely to be measurements too.
        continuous, recurring = continuous + rounded, True
    return Screened(continuous, _inputs(request, set(continuous)), recurring)


def _looks_discrete(column: Array) -> bool:
    """Whether each item is a whole number, or has few values, in rows from all over."""
    glance = as_floats(column[np.linspace(0, len(column) - 1, _GLANCE_ROWS).astype(np.intp)])
    glance = np.sort(glance[:, :: -(-glance.shape[1] // _GLANCE_ITEMS)], axis=0)
    with np.errstate(invalid="ignore"):
        few = (glance[1:] > glance[:-1]).sum(axis=0) < _FEW_VALUES
        whole = ((glance == np.rint(glance)) | np.isnan(glance)).all(axis=0)
    return bool((few | whole).all())


def _distinct_share(sample: Array) -> float:
    bits = sample.view(f"<u{sample.itemsize}")
    mixers = np.random.default_rng(0).integers(1 << 63, size=bits.shape[1], dtype=np.uint64) | 1
    keys = np.sort(np.einsum("ij,j->i", bits, mixers, dtype=np.uint64))
    return np.count_nonzero(keys[1:] != keys[:-1]) / len(keys)


def _moves_smoothly(sample: Array) -> bool:
    """Whether values mostly move to near ones, as measurements do, and neither jump nor rest."""
    ranks = np.unique(sample[:, 0], return_inverse=True)[1]
    moves = np.abs(np.diff(ranks))
    return bool(
        np.count_nonzero(moves) > len(moves) / 10 and np.median(moves[moves > 0]) < ranks.std() / 4
    )


def _is_rounded(sample: Array) -> bool:
    """Whether the distinct values are mostly evenly spaced."""
    with np.errstate(all="ignore"):
        gaps = np.diff(np.unique(sample[np.isfinite(sample[:, 0]), 0]))
        return len(gaps) > 0 and bool(np.median(gaps) < 1.5 * gaps.min())


def _inputs(request: Request, taken: set[str]) -> list[str]:
    actions, states = (role_parts(request.roles, role) for role in ("action", "state"))
    # Under `fast`, each column that is read makes a random row dearer.
    others = [] if request.settings.fast else [n for n in request.piece if n[:1] != HIDDEN]
    marks = {*request.roles.values()} - {*actions, *states}
    readable, inputs, items = {*request.readable} - taken - marks, [], 0
    for name in dict.fromkeys([*actions, *others]):
        spec = ColumnSpec.of(name, request.piece[name])
        if (
            name in readable
            and can_read(spec)
            and items + math.prod(spec.shape) <= _MOST_INPUT_ITEMS
        ):
            inputs.append(name)
            items += math.prod(spec.shape)
    return inputs
