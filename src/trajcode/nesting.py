"""Nested mappings as flat ones, whose names are joined with a slash."""

from collections.abc import Mapping
from typing import Any

from trajcode.errors import InputError

_MAX_DEPTH = 32


def flattened(table: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """`{"state": {"image": x}}` as `{"state/image": x}`."""
    if not any(isinstance(value, Mapping) for value in table.values()):
        return table
    flat: dict[Any, Any] = {}

    def add(name: Any, value: Any, depth: int) -> None:
        if isinstance(value, Mapping) and isinstance(name, str):
            if depth > _MAX_DEPTH:
                raise InputError(f"a mapping is nested more than {_MAX_DEPTH} deep, or in itself")
            for key, inner in value.items():
                add(f"{name}/{key}", inner, depth + 1)
        elif name in flat:
            raise InputError(f"two columns are both named {name!r}")
        else:
            flat[name] = value

    for name, value in table.items():
        add(name, value, 1)
    return flat
