"""Columns that only some steps have, such as an environment's infos.

As in Gymnasium's vector infos, the mask `info/_lives` is true at the steps that have `info/lives`.
A file's columns may grow while it is written, so its last block has them all.
"""

from collections.abc import Collection, Iterable

import numpy as np

from trajcode.columns import Array, ColumnSpec, Steps

PREFIX = "info/"


def mask_name(name: str) -> str:
    folder, _, leaf = name.rpartition("/")
    return f"{folder}/_{leaf}"


def blank(spec: ColumnSpec, rows: int) -> Array:
    """What stands in for an absent value: zeros, or empty text."""
    shape = (rows, *spec.shape)
    return np.full(shape, None) if spec.dtype == object else np.zeros(shape, spec.dtype)


def later_columns(present: Collection[str], final: Iterable[ColumnSpec], rows: int) -> Steps:
    """The columns among `final` that were added after a block with the columns `present`."""
    masks = {mask_name(name) for name in present}
    return {
        spec.name: np.ones(rows, bool) if spec.name in masks else blank(spec, rows)
        for spec in final
        if spec.name.startswith(PREFIX) and spec.name not in present
    }
