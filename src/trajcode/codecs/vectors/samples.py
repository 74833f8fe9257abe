"""Some steps of a piece, as its features see them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.vectors.constants import INDICATOR, LAGS, LEAST_VALUE, VALUE_BOUND
from trajcode.codecs.vectors.features import Feature
from trajcode.codecs.vectors.row_layout import as_floats
from trajcode.columns import Array, Columns


class LaggedSample(NamedTuple):
    """Both are by lag, feature and sampled step."""

    bits: Array
    values: Array


def bits_of(items: Array) -> Array:
    return items.view(f"<u{items.itemsize}").astype(np.uint64)


def sample_steps(piece: Columns, features: Sequence[Feature], steps: Array) -> LaggedSample:
    bits = np.empty((LAGS, len(features), len(steps)), np.uint64)
    values = np.empty(bits.shape)
    by_column: dict[tuple[str, int], list[int]] = {}
    for number, feature in enumerate(features):
        by_column.setdefault((feature.column, feature.delay), []).append(number)
    for (name, delay), numbers in by_column.items():
        elements = [features[number].element for number in numbers]
        for lag in range(LAGS):
            items = as_floats(piece[name][np.maximum(steps - lag - delay, 0)]).T[elements]
            bits[lag, numbers], values[lag, numbers] = bits_of(items), items
    values[~((np.abs(values) >= LEAST_VALUE) & (np.abs(values) < VALUE_BOUND))] = 0
    for number, feature in enumerate(features):
        if feature.grid.kind == INDICATOR:
            values[:, number] = bits[:, number] == feature.common[0]
    return LaggedSample(bits, values)


def median(numbers: Array) -> float:
    """The upper one, at a fraction of the cost of NumPy's."""
    return float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])
