"""The infos of steps as columns. A key may come and go."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from trajcode.columns import Array, ColumnSpec, Steps
from trajcode.errors import InputError
from trajcode.optional_columns import PREFIX, blank, mask_name
from trajcode.recording.spaces import snapshot
from trajcode.sequences import exact_array

_MAX_KEYS = 4096
_MAX_DEPTH = 16
_TEXT = np.dtype("T")


class InfoColumns:
    """`keys` names the columns that are wanted, and None all. `earlier` are the file's."""

    def __init__(self, keys: frozenset[str] | None, earlier: Iterable[ColumnSpec]) -> None:
        self._keys = keys
        specs = {spec.name: spec for spec in earlier if spec.name.startswith(PREFIX)}
        self._masked = {name for name in specs if mask_name(name) in specs}
        masks = set(map(mask_name, self._masked))
        self._specs = {name: spec for name, spec in specs.items() if name not in masks}
        self._fitting: dict[tuple[Any, ...], bool] = {}
        self._warned: set[str] = set()
        #: Whether steps have infos to keep, or columns of earlier ones to go on with.
        self.active = keys != frozenset() or bool(specs)

    def copy(self, info: Mapping[Any, Any]) -> dict[str, Any]:
        """The wanted values, by the names of their columns."""
        kept = {}
        for name, value in self._wanted(PREFIX, info, self._keys is None):
            try:
                value = snapshot(name, value)
            except InputError:
                value = np.array(None)
            form = (
                (name, value.dtype, value.shape)
                if type(value) is np.ndarray
                else (name, type(value))
            )
            if (fits := self._fitting.get(form)) is None:
                fits = self._fitting[form] = self._admit(name, value)
            if fits:
                kept[name] = value
        return kept

    def columns(self, infos: list[dict[str, Any]], written: Collection[str]) -> Steps:
        """`written` are the columns of the steps before these, which lack any key that is new."""
        columns: Steps = {}
        for name, spec in list(self._specs.items()):
            present = np.array([name in info for info in infos])
            values = _array(name, [info[name] for info in infos if name in info], spec)
            if not present.all() or (written and name not in written):
                self._masked.add(name)
            columns[name] = blank(spec._replace(dtype=values.dtype), len(infos))
            columns[name][present] = values
            if name in self._masked:
                columns[mask_name(name)] = present
        return columns

    def _wanted(
        self, prefix: str, info: Mapping[Any, Any], every: bool
    ) -> Iterator[tuple[str, Any]]:
        for key, value in info.items():
            name = f"{prefix}{key}"
            chosen = every or name in (self._keys or ())
            if isinstance(value, Mapping) and name.count("/") < _MAX_DEPTH:
                yield from self._wanted(f"{name}/", value, chosen)
            elif chosen and value is not None:
                yield name, value

    def _admit(self, name: str, value: Any) -> bool:
        """Whether the key's column can hold values of this form. The first one settles it."""
        array = np.asarray(value)
        spec = ColumnSpec(name, _TEXT if array.dtype.kind == "U" else array.dtype, array.shape)
        known = self._specs.get(name, spec)
        kinds = {known.dtype.kind, spec.dtype.kind}
        fits = known.shape == spec.shape and (kinds <= set("biuf") or kinds <= set("UT"))
        if name not in self._specs:
            taken = mask_name(name) in self._specs or name in map(mask_name, self._specs)
            fits = fits and not taken and len(self._specs) < _MAX_KEYS
        if fits:
            self._specs[name] = known
        elif name not in self._warned:
            self._warned.add(name)
            logging.getLogger("trajcode").warning(
                f"{name} is recorded only at the steps where it is text, or numbers of the shape "
                "that it first had."
            )
        return fits


def checked_keys(wanted: Any) -> frozenset[str]:
    keys = () if wanted is False else wanted
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        raise InputError(f"infos must be True, False or a list of keys, not {wanted!r}")
    return frozenset(f"{PREFIX}{key}" for key in keys)


def info_of(infos: Any, index: int) -> Mapping[Any, Any]:
    """One environment's share of a vector environment's infos, in either of their two forms."""
    if not isinstance(infos, Mapping):
        return infos[index]
    return {
        key: info_of(batch, index) if isinstance(batch, Mapping) else batch[index]
        for key, batch in infos.items()
        if not (str(key)[:1] == "_" and key[1:] in infos)
        and (f"_{key}" not in infos or infos[f"_{key}"][index])
        and (isinstance(batch, Mapping | list | tuple) or np.ndim(batch))
    }


def _array(name: str, values: list[Any], spec: ColumnSpec) -> Array:
    if not values:
        return blank(spec, 0)
    return np.array(values, _TEXT) if spec.dtype.kind in "UT" else exact_array(name, values)
