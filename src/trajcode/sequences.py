"""Lists and other sequences as arrays that hold every value exactly."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trajcode.errors import InputError

# Values whose kinds are in one family can be compared after NumPy has given them one type.
_FAMILIES = ("biufc", "UT", "S", "M", "m", "V")


def exact_array(name: str, column: Any) -> NDArray[Any]:
    """The column as an array. NumPy would round, strip, unmask or spell values without a word."""
    leaves, types = _leaves(column)
    if any(issubclass(kind, np.ma.MaskedArray) for kind in types):
        raise InputError(f"column {name!r} is masked: pass its data and its mask as two columns")
    if types and types <= {str, bytes, type(None)}:
        return _text_array(name, column, leaves, types)
    array = _rectangular(name, column)
    if array.dtype.hasobject or (leaves[:1] and leaves[0] is column):
        return array
    if types == {int} and array.dtype.kind == "f" and min(leaves) >= 0:
        return _rectangular(name, column, np.uint64)  # As seeds and hashes need.
    if len(types) == 1 and (types <= {float, bool} or array.dtype.kind in "iu"):
        return array
    groups = defaultdict(list)
    for leaf in leaves:
        groups[getattr(leaf, "dtype", type(leaf))].append(leaf)
    for kind, group in groups.items():
        if kind != array.dtype and not _holds(array.dtype, group):
            found = " and ".join(sorted(getattr(key, "__name__", str(key)) for key in groups))
            raise InputError(
                f"column {name!r} has values of type {found} that no one NumPy type holds exactly"
            )
    return array


def _leaves(column: Any) -> tuple[Sequence[Any], set[type]]:
    """The single values and the arrays within nested sequences, and their types."""
    leaves, types = [column], {type(column)}
    for _ in range(64):  # NumPy refuses anything deeper, and a list may hold itself.
        nested = {t for t in types if issubclass(t, Sequence) and not issubclass(t, str | bytes)}
        if not nested:
            break
        leaves = [item for leaf in leaves for item in (leaf if type(leaf) in nested else (leaf,))]
        types = set(map(type, leaves))
    return leaves, types


def _rectangular(name: str, column: Any, dtype: Any = None) -> NDArray[Any]:
    try:
        return np.asarray(column, dtype)
    except ValueError as error:
        raise InputError(f"column {name!r} has rows of different shapes") from error
    except (TypeError, OverflowError, RuntimeError) as error:
        raise InputError(f"column {name!r} cannot be made an array: {error}") from error


def _text_array(name: str, column: Any, leaves: Sequence[Any], types: set[type]) -> NDArray[Any]:
    """Strings of one width, unless that would strip NULs or waste much memory on one long cell."""
    if types in ({str}, {bytes}):
        lengths = list(map(len, leaves))
        compact = max(lengths) * len(leaves) <= (1 << 24) + 16 * sum(lengths)
        if compact and not any(leaf[-1:] in ("\0", b"\0") for leaf in leaves):
            return _rectangular(name, column)
    array = _rectangular(name, column, object)
    if array.size != len(leaves):
        raise InputError(f"column {name!r} has rows of different shapes")
    return array


def _holds(dtype: np.dtype[Any], values: list[Any]) -> bool:
    """Whether values of one type come back from an array of another."""
    with np.errstate(all="ignore"):
        if isinstance(values[0], int | str | bytes):
            return np.array(values, dtype).tolist() == values
        own = np.concatenate([np.ravel(value) for value in values])
        if not any(own.dtype.kind in kinds and dtype.kind in kinds for kinds in _FAMILIES):
            return False
        back = own.astype(dtype)
        back = (back if own.dtype.kind == "c" else back.real).astype(own.dtype)
        return bool(np.all((back == own) | (own != own)))
