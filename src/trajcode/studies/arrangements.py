"""The ways to lay a log out for a general compressor."""

import numpy as np

from trajcode.columns import Array, Steps

# A column with more features than this, such as an image, stays in one piece.
_MOST_FEATURES = 64
# The rows on which the kind of a column is judged.
_SAMPLE_ROWS = 256
_LEAST_PIXELS = 1024

DISCRETE, CONTINUOUS, FRAMES = "discrete", "continuous", "frames"


def kind_of(steps: Steps) -> str:
    """The kind of data that a log is mostly made of, which decides who its strongest peers are."""
    columns = [column[:: len(column) // _SAMPLE_ROWS + 1] for column in steps.values()]
    if any(c.ndim > 2 and c[:1].size >= _LEAST_PIXELS for c in columns):
        return FRAMES
    floats = (c for c in columns if c.dtype.kind == "f" and c.size)
    return CONTINUOUS if any(len(np.unique(c)) > len(c) // 2 for c in floats) else DISCRETE


def without_copies(steps: Steps) -> Steps:
    """The log as a careful user would store it: no next states, and one frame of each stack.

    This drops each episode's last observation, for which a peer is therefore not charged.
    """
    bare: Steps = {}
    for name, column in steps.items():
        if any(_follows(column, earlier) for earlier in steps.values() if earlier is not column):
            continue
        for axis in (1, column.ndim - 1) if column.ndim > 3 else ():
            stack = np.moveaxis(column, axis, 1)
            if stack.shape[1] > 1 and _follows(stack[:, 1:], stack[:, :-1]):
                column = stack[:, -1]
                break
        bare[name] = column
    return bare


def _follows(later: Array, earlier: Array) -> bool:
    """Whether most rows of one column are the next rows of the other, but not its own rows."""
    if (later.shape, later.dtype) != (earlier.shape, earlier.dtype) or later.dtype.hasobject:
        return False
    rows = np.arange(0, len(later) - 1, len(later) // _SAMPLE_ROWS + 1)
    ahead, level = (sum(map(np.array_equal, later[rows], earlier[rows + k])) for k in (1, 0))
    return ahead > max(0.8 * len(rows), level)


def features(steps: Steps) -> list[Array]:
    """The columns as contiguous arrays of plain numbers, short vectors split by feature."""
    numbers, dictionaries = _without_text(steps)
    return _split(numbers) + dictionaries


def as_they_are(steps: Steps) -> list[Array]:
    return [
        _joined(column.ravel().tolist()) if column.dtype.hasobject else np.ascontiguousarray(column)
        for column in steps.values()
    ]


def _split(columns: list[Array]) -> list[Array]:
    found = []
    for column in columns:
        table = column.reshape(len(column), -1)
        parts = table.T if table.shape[1] <= _MOST_FEATURES else [table]
        found += [np.ascontiguousarray(p, p.dtype.newbyteorder("=")) for p in parts]
    return found


def _without_text(steps: Steps) -> tuple[list[Array], list[Array]]:
    """The columns with text of any length as numbers, and the texts that those stand for."""
    columns, dictionaries = [], []
    for column in steps.values():
        if column.dtype.hasobject:
            known: dict[object, int] = {}
            codes = [known.setdefault(cell, len(known)) for cell in column.ravel().tolist()]
            column = np.reshape(codes, column.shape)
            dictionaries.append(_joined(list(known)))
        columns.append(column)
    return columns, dictionaries


def _joined(cells: list[object]) -> Array:
    parts = (c if isinstance(c, bytes) else str(c).encode("utf-8", "surrogatepass") for c in cells)
    return np.frombuffer(b"\0".join(parts), np.uint8)


def narrow_columns(steps: Steps) -> list[Array]:
    """Each feature in the fewest bytes, and then the dictionaries that this took."""
    columns, dictionaries = _narrowed(steps)
    return columns + dictionaries


def packed_rows(steps: Steps) -> list[Array]:
    """The narrow features of each step side by side."""
    columns, dictionaries = _narrowed(steps)
    return [np.hstack([c.view(np.uint8).reshape(len(c), -1) for c in columns]), *dictionaries]


def _narrowed(steps: Steps) -> tuple[list[Array], list[Array]]:
    numbers, dictionaries = _without_text(steps)
    columns = []
    for feature in _split(numbers):
        if feature.ndim == 1 and feature.dtype.kind in "iu" and 0 <= feature.min() < 1 << 32:
            feature = feature.astype(np.min_scalar_type(feature.max()))
        if feature.ndim == 1 and feature.itemsize > 2:
            values, codes = np.unique(feature.view(f"V{feature.itemsize}"), return_inverse=True)
            if len(values) <= min(len(feature) // 8, 1 << 16) and feature.dtype.kind != "u":
                feature = codes.astype(np.min_scalar_type(len(values)))
                dictionaries.append(values)
        columns.append(feature)
    return columns, dictionaries
