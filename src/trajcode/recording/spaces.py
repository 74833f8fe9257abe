"""The values of Gymnasium's spaces as columns."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from trajcode.errors import InputError
from trajcode.sequences import exact_array

#: The types of single values that their owner cannot overwrite.
SCALARS = frozenset({bool, int, float, str, *(np.dtype(code).type for code in "?bhilqBHILQefd")})
_ARRAY_SPACES = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
# What Python spends on holding one step, beside its arrays.
_STEP_BYTES = 256


class Leaf(NamedTuple):
    """A part of a space that makes one column."""

    keys: tuple[Any, ...]  # The way to it within a value of the whole space.
    space: spaces.Space[Any]
    shape: tuple[int, ...]

    @property
    def suffix(self) -> str:
        return "".join(f"/{key}" for key in self.keys)


class Splitter:
    """Copies the values of one space. That of a nested space becomes a tuple of its leaves'."""

    def __init__(self, role: str, space: spaces.Space[Any]) -> None:
        self.role, self.leaves = role, list(_leaves(role, space, ()))
        self.nested = [leaf.keys for leaf in self.leaves] != [()]
        if len({leaf.suffix for leaf in self.leaves}) < len(self.leaves):
            raise InputError(f"two parts of the {role}'s space would have the same column name")

    @property
    def is_single_value(self) -> bool:
        return not self.nested and not self.leaves[0].shape

    @property
    def step_bytes(self) -> int:
        return _STEP_BYTES + sum(8 * math.prod(leaf.shape) for leaf in self.leaves)

    def copy(self, value: Any, index: int | None = None) -> Any:
        """With `index`, the value is a batch, and this is the copy of one of its members."""
        if not self.nested:
            return self._copy_leaf(self.leaves[0], value, index)
        return tuple([self._copy_leaf(leaf, value, index) for leaf in self.leaves])

    def has_its_shapes(self, copy: Any) -> bool:
        parts = copy if self.nested else (copy,)
        return all(
            getattr(part, "shape", ()) == leaf.shape
            for part, leaf in zip(parts, self.leaves, strict=True)
        )

    def _copy_leaf(self, leaf: Leaf, value: Any, index: int | None) -> Any:
        try:
            for key in leaf.keys:
                value = value[key]
            if index is not None:
                tupled = isinstance(leaf.space, spaces.Tuple)
                value = [batch[index] for batch in value] if tupled else value[index]
        except (LookupError, TypeError):
            return None if leaf.shape else np.zeros(0)  # Its column refuses this, by name.
        if type(leaf.space) is spaces.Discrete and math.prod(getattr(value, "shape", (0,))) == 1:
            return value.item()  # A tensor does this on any device.
        value = snapshot(self.role + leaf.suffix, value)
        if getattr(value, "shape", ()) == leaf.shape or np.size(value) != math.prod(leaf.shape):
            return value
        return np.reshape(value, leaf.shape)


def snapshot(name: str, value: Any) -> Any:
    """A copy of a value that its owner may go on to overwrite."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, str):
        return str(value)
    return value.copy() if type(value) is np.ndarray else exact_array(name, value).copy()


def describe(space: spaces.Space[Any]) -> dict[str, Any]:
    """The space for JSON. A bound that is the same throughout is one number."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "subspaces": {str(k): describe(s) for k, s in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "subspaces": list(map(describe, space))}
    if isinstance(space, spaces.Text):
        lengths = {"min_length": space.min_length, "max_length": space.max_length}
        return {"type": "Text", **lengths, "charset": space.characters}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    found: dict[str, Any] = {"dtype": str(space.dtype)}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", **found, "start": int(space.start), "n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete):
        found |= {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"type": "MultiDiscrete", **found}
    if isinstance(space, spaces.Box):
        for name, bound in (("low", space.low), ("high", space.high)):
            found[name] = (bound.flat[0] if len(np.unique(bound)) == 1 else bound).tolist()
        return {"type": "Box", **found, "shape": list(space.shape)}
    return {"type": type(space).__name__}


def _leaves(role: str, space: spaces.Space[Any], keys: tuple[Any, ...]) -> Iterator[Leaf]:
    if isinstance(space, spaces.Tuple):
        # A few whole numbers that make a state together, as in Blackjack, are one vector.
        if not keys and len(space) and all(isinstance(part, spaces.Discrete) for part in space):
            yield Leaf(keys, space, (len(space),))
            return
        for place, part in enumerate(space):
            yield from _leaves(role, part, (*keys, place))
    elif isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _leaves(role, part, (*keys, key))
    elif isinstance(space, _ARRAY_SPACES) or (space.dtype is not None and space.dtype.kind == "U"):
        yield Leaf(keys, space, space.shape or ())
    else:
        raise InputError(
            f"{role}{Leaf(keys, space, ()).suffix} is a {type(space).__name__} space, whose values "
            "have no one shape: wrap the environment so that it gives arrays or text in its place"
        )
