"""The errors that bad input raises."""

import importlib
import numbers
from collections.abc import Iterable
from types import ModuleType


class TrajcodeError(Exception):
    """The root of every error that bad input raises."""


class InputError(TrajcodeError, ValueError):
    """An argument, a table of steps or a user's file cannot be used as it is."""


class ModelError(InputError):
    """A model or a policy is invalid, or is not the one that a file was written with."""


class ImpossibleStepError(InputError):
    """A trajectory has probability zero under the source."""


class LimitError(InputError):
    """A request is past a stated limit."""


class CorruptError(TrajcodeError):
    """Coded data is damaged, cut short, or not of a kind that this release reads."""


class MissingExtraError(TrajcodeError, ImportError):
    """An optional dependency is not installed."""


def some_of(names: Iterable[str], most: int = 30) -> str:
    """A list for a message: the first names, and how many more there are."""
    every = list(names)
    return ", ".join(every[:most]) + f" and {len(every) - most:,} more" * (len(every) > most)


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}: "
            f'run pip install ".[{extra}]" in a clone of trajcode'
        ) from error


def whole_number(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """Check a count that a user gave."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise LimitError(f"{name} is {int(value):,}; the limit is {most:,}")
    return int(value)


def number_between(name: str, value: object, low: float, high: float) -> float:
    """Check a real parameter that a user gave. Both ends are allowed."""
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def expect(condition: object, what: str) -> None:
    """Check something that an archive stores."""
    if not condition:
        raise CorruptError(f"the data is damaged: {what}")
