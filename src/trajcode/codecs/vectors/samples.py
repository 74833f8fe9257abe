"""Some steps of a piece, as its features see them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trajcode.codecs.vectors.constants import INDICATOR, LAGS, LEAST_VALUE, VALUE_BOUND
from trajcode.codecs.vectors.features import Feature
from trajcode.codecs.vectors.row_layout import as_floats
from trajcode.columns import Array, Columns

_FAR_OUT = 1000


class LaggedSample(NamedTuple):
    """Each is by lag, feature and sampled step."""

    bits: Array
    values: Array
    #: Where a value is no number, or so far out that it would spoil a fit. Its value is then 0.
    odd: Array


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
    sizes = np.abs(values)
    large = np.sort(np.nan_to_num(sizes[0, :, :256], posinf=0), axis=1)
    large = large[:, large.shape[1] * 9 // 10, None]
    bound = np.where(large > 0, np.minimum(large * _FAR_OUT, VALUE_BOUND), VALUE_BOUND)
    odd = ~(sizes < bound)
    values[odd | (sizes < LEAST_VALUE)] = 0
    for number, feature in enumerate(features):
        if feature.grid.kind == INDICATOR:
            values[:, number], odd[:, number] = bits[:, number] == feature.common[0], False
    return LaggedSample(bits, values, odd)


def median(numbers: Array) -> float:
    """The upper one, at a fraction of the cost of NumPy's."""
    return float(np.partition(numbers, len(numbers) // 2)[len(numbers) // 2])
