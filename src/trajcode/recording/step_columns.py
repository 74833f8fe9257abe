"""From the values that a wrapper gathers, step by step, to the columns of a recording."""

from collections.abc import Collection
from typing import Any

import numpy as np

from trajcode.columns import Array, Steps, fits_exactly
from trajcode.recording.infos import InfoColumns
from trajcode.recording.spaces import Splitter
from trajcode.sequences import exact_array

#: A step is this many entries of a flat list: far cheaper to add to than arrays or tuples.
FIELDS = ("state", "action", "reward", "next_state", "terminated", "truncated", "episode")
# A field takes its usual type if that changes no value.
_USUAL_TYPES = {
    "reward": np.dtype(float),
    "terminated": np.dtype(bool),
    "truncated": np.dtype(bool),
}


def form_of(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """The types and shapes of a step's values. The writer takes all steps of a form, or none."""
    return tuple(
        [
            (v.dtype, v.shape)
            if type(v) is np.ndarray
            else form_of(v)
            if type(v) is tuple
            else type(v)
            for v in values
        ]
    )


class StepColumns:
    """The fields of a step are FIELDS, then `env` in a vector environment, then any info."""

    def __init__(
        self, states: Splitter, actions: Splitter, infos: InfoColumns, vector: bool
    ) -> None:
        self.states, self.actions, self.infos = states, actions, infos
        self._fields = (*FIELDS, "env") if vector else FIELDS
        self.width = len(self._fields) + infos.active

    def of(
        self,
        entries: list[Any],
        count: int,
        forms: Collection[tuple[Any, ...]],
        written: Collection[str],
    ) -> Steps:
        """The first `count` steps, which have some of these forms. `written` names the file's."""
        splitters = {"state": self.states, "action": self.actions, "next_state": self.states}
        columns, end = {}, count * self.width
        for place, name in enumerate(self._fields):
            values, splitter = entries[place : end : self.width], splitters.get(name)
            if splitter and splitter.nested:
                for k, leaf in enumerate(splitter.leaves):
                    parts, types = (
                        [value[k] for value in values],
                        {form[place][k] for form in forms},
                    )
                    columns[name + leaf.suffix] = _column(name + leaf.suffix, parts, types)
            else:
                columns[name] = _column(name, values, {form[place] for form in forms})
        if self.infos.active:
            columns |= self.infos.columns(entries[self.width - 1 : end : self.width], written)
        return columns


def _column(name: str, values: list[Any], types: set[Any]) -> Array:
    """Knowing the values' types spares a pass over them, which is much of a wrapper's cost."""
    if types == {bool}:
        column = np.frombuffer(bytearray(values), bool)
    elif types == {str}:
        column = np.array(values, "T")
    elif types == {float}:
        column = np.fromiter(values, float, len(values))
    elif types and types <= {int, np.int64}:
        try:
            column = np.fromiter(values, np.int64, len(values))
        except OverflowError:
            column = exact_array(name, values)
    else:
        column = exact_array(name, values)
    usual = _USUAL_TYPES.get(name, column.dtype)
    if usual != column.dtype and column.dtype.kind in "biuf" and fits_exactly(column, usual):
        return column.astype(usual)
    return column
