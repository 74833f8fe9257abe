"""A table, for kernels, of what last came after each key. docs/format-frames.md specifies it."""

from typing import Any

import numpy as np

from trajcode.codecs.frames.answers import at, stir
from trajcode.columns import Array
from trajcode.jit import inline

# A guess is a value (32 bits), how sure it is (3), and a check of the key that it belongs to (24).
VALUE = (1 << 32) - 1
SUREST = 7
_FACTORS = (
    0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9,
    0x3F58476D1CE4E5B9, 0x14D049BB133111EB,
)  # fmt: skip


@inline
def key_of(key: int, values: tuple[int, ...]) -> int:
    """A hash of more values. It is a sum, so that the processor can work on all of them at once."""
    total = np.uint64(key)
    for place in range(len(values)):
        total += np.uint64(values[place]) * np.uint64(_FACTORS[place])
    return stir(total, 1)


@inline
def place_of(guesses: Array, key: int) -> Any:
    return at(key >> 40 & len(guesses) - 1)


@inline
def recall(guesses: Array, key: int) -> int:
    """The sureness and the value of a key's guess, or 0 if it has none."""
    guess = guesses[place_of(guesses, key)]
    return guess & (1 << 35) - 1 if guess >> 35 == key >> 16 & 0xFFFFFF else 0


@inline
def learn(guesses: Array, key: int, guess: int, value: int) -> None:
    sureness = guess >> 32
    if guess & VALUE == value:
        sureness = min(sureness + 1, SUREST)
    elif sureness > 2:
        sureness, value = 2, guess & VALUE
    else:
        sureness = 1
    guesses[place_of(guesses, key)] = (key >> 16 & 0xFFFFFF) << 35 | sureness << 32 | value


@inline
def vote(guess: int, value: int) -> int:
    """From 0 to 7: whether there is a guess, whether it is this value, and how sure it is."""
    sureness = guess >> 32
    if guess & VALUE == value:
        return 0x76655430 >> 4 * sureness & 7
    return 0x22222110 >> 4 * sureness & 7


@inline
def is_fresh(options: tuple[int, ...], rank: int) -> bool:
    """Whether an option is a guess, and one that no earlier option has made."""
    fresh = options[at(rank)] >> 32 > 0
    for earlier in range(rank):
        other = options[at(earlier)]
        fresh &= (other >> 32 == 0) | ((other ^ options[at(rank)]) & VALUE != 0)
    return fresh
