"""One dtype for values whose own dtypes differ between episodes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from trajcode.columns import Array

_WIDEST = [np.dtype(code) for code in ("<i8", "<u8", "<f8")]
_TEXT = np.dtype("T")


def shared_dtype(
    dtypes: set[np.dtype[Any]], arrays: Callable[[], Iterable[Array]], or_text: bool = False
) -> np.dtype[Any] | None:
    """A dtype that holds all the arrays exactly, if there is one. They have these dtypes."""
    kinds, choices = {dtype.kind for dtype in dtypes}, []
    if kinds <= set("biu"):
        choices = [d for d in (np.result_type(*dtypes), *_WIDEST) if d.kind != "f"]
    elif kinds <= set("biuf") or kinds == {"S"}:
        choices = [np.result_type(*dtypes)]
    if or_text and kinds <= set("iufO"):
        choices.append(_TEXT)
    return next((d for d in choices if all(_survives(array, d) for array in arrays())), None)


def widened(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype == object and dtype == _TEXT:
        return np.array([cell.decode() for cell in array.flat], dtype).reshape(array.shape)
    return array.astype(dtype, copy=False)


def narrowed(array: Array, dtype: np.dtype[Any]) -> Array:
    """Undo `widened`."""
    if array.dtype == _TEXT and dtype.kind == "O":
        return np.array([cell.encode() for cell in array.flat], object).reshape(array.shape)
    return array.astype(dtype, copy=False)


def _survives(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether the values mean the same in the dtype, and come back with the same bits."""
    try:
        with np.errstate(all="ignore"):
            wide = widened(array, dtype)
            back = narrowed(wide, array.dtype)
    except (TypeError, ValueError, OverflowError):
        return False
    if dtype.kind in "iu" and not (wide == array).all():
        return False
    return (
        back.tolist() == array.tolist()
        if array.dtype == object
        else back.tobytes() == array.tobytes()
    )
