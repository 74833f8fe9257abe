"""The spaces of a Minari dataset: those that were recorded, or else ones that hold the values."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trajcode.columns import Array, Steps
from trajcode.errors import InputError

Space = dict[str, Any]
_KNOWN_LEAVES = ("Discrete", "Box", "MultiDiscrete", "MultiBinary", "Text")


@dataclass
class _Values:
    """What has been seen of one column."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    ends: list[int] = field(default_factory=list)  # The extremes of whole numbers, or of lengths.
    letters: set[str] = field(default_factory=set)

    def add(self, column: Array) -> None:
        if column.dtype.kind in "UTO":
            texts = set(map(str, column.ravel().tolist()))
            self.ends = [max([1, *self.ends, *map(len, texts)])]
            self.letters.update(*texts)
            return
        if self.dtype.kind not in "UTO":
            self.dtype = np.promote_types(self.dtype, column.dtype)
        if column.dtype.kind in "iu" and not self.shape:
            found = [*self.ends, int(column.min()), int(column.max())]
            self.ends = [min(found), max(found)]

    def space(self) -> Space:
        kind = self.dtype.kind
        if kind in "UTO":
            charset = "".join(sorted(self.letters)) or " "
            return {"type": "Text", "min_length": 0, "max_length": self.ends[0], "charset": charset}
        if kind in "iu" and not self.shape and max(map(abs, self.ends)) < 1 << 62:
            start = min(self.ends[0], 0)
            return {
                "type": "Discrete",
                "dtype": "int64",
                "start": start,
                "n": self.ends[1] - start + 1,
            }
        limits = np.iinfo(self.dtype) if kind in "iu" else None
        low, high = (
            (limits.min, limits.max) if limits else (0, 1) if kind == "b" else (-np.inf, np.inf)
        )
        return {
            "type": "Box",
            "dtype": self.dtype.name,
            "shape": self.shape,
            "low": low,
            "high": high,
        }


class SpaceBuilder:
    """Gives the datasets of a role's columns their paths, and in the end describes their space."""

    def __init__(self, recorded: Space | None) -> None:
        self._recorded = recorded or {}
        self._seen: dict[tuple[str, ...], _Values] = {}

    def datasets(self, parts: Steps) -> Steps:
        """The columns by their paths within the role's group."""
        if self._recorded.get("type") == "Tuple" and "" in parts:
            parts = {f"/{place}": column for place, column in enumerate(parts[""].T)}
        found = {}
        for suffix, stored in parts.items():
            column = _numbers_or_text(stored)
            keys, space, path = tuple(suffix.split("/")[1:]), self._recorded, ""
            self._seen.setdefault(keys, _Values(column.dtype, column.shape[1:])).add(column)
            for key in keys:
                path += f"/_index_{key}" if space.get("type") == "Tuple" else f"/{key}"
                space = _subspace(space, key)
            found[path] = column
        return found

    def space(self) -> Space:
        return self._describe((), self._recorded)

    def _describe(self, keys: tuple[str, ...], recorded: Space) -> Space:
        if keys in self._seen:
            space = recorded if recorded.get("type") in _KNOWN_LEAVES else self._seen[keys].space()
            # Minari wants a bound for every item.
            bounds = ("low", "high") if space["type"] == "Box" else ()
            return space | {
                end: np.full(space["shape"], space[end], object).tolist() for end in bounds
            }
        below = dict.fromkeys(path[len(keys)] for path in self._seen if path[: len(keys)] == keys)
        parts = {key: self._describe((*keys, key), _subspace(recorded, key)) for key in below}
        if recorded.get("type") == "Tuple":
            return {"type": "Tuple", "subspaces": list(parts.values())}
        return {"type": "Dict", "subspaces": parts}


def _numbers_or_text(column: Array) -> Array:
    """Minari has spaces of nothing else."""
    if column.dtype.kind in "biufUTO":
        return column
    if column.dtype.kind == "S":
        with contextlib.suppress(UnicodeError):
            return np.strings.decode(column)
    raise InputError(f"Minari's states and actions are numbers or text, and not {column.dtype}")


def _subspace(space: Space, key: str) -> Space:
    parts = space.get("subspaces", {})
    return (
        {str(k): part for k, part in enumerate(parts)} if isinstance(parts, list) else parts
    ).get(key, {})
