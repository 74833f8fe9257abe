"""An adaptive coder of yes-or-no answers, for kernels. docs/format-frames.md specifies it.

Each answer has some contexts, and each context a counter. The counters' log-odds are mixed by
learned weights into the chance that drives a binary arithmetic coder. The same calls serve both
directions, so they cannot drift apart.
"""

from typing import Any

import numpy as np

from trajcode.columns import Array
from trajcode.jit import bare_kernel, inline
from trajcode.wire import Buffer

_MULTIPLIER = 0x2545F4914F6CDD1D
_TOP_BYTE = 40  # The coder's interval has 48 bits.
_INTERVAL = (1 << 48) - 1
_COUNTER_BITS = 17
_MOST_COUNT = 255
_MOST_ODDS = 2047
_MIXERS = 128
_FIRST_WEIGHT = 22000

#: All that the coder knows. A counter is its chance less a half (22 bits), then its count (8).
CODER = np.dtype(
    [
        *((name, "i8") for name in ("decoding", "low", "high", "code", "position")),
        ("weights", "i4", (_MIXERS, 4)),
        ("counters", "i4", 1 << _COUNTER_BITS),
    ]
)


def _chances() -> Array:
    """The chance, in 65536ths, for each log-odds from the least up, in 128ths of a bit."""
    levels = np.arange(_MOST_ODDS + 1)
    odds = (128 + levels % 128) << levels // 128
    upper = (odds << 16) // (odds + 128)
    return np.concatenate([65536 - upper[:0:-1], upper]).astype(np.int32)


_CHANCES = _chances()
_LOG_ODDS = (np.searchsorted(_CHANCES, np.arange(4096) * 16 + 8) - _MOST_ODDS).astype(np.int16)
_RATES = ((1 << 17) // (2 * np.arange(_MOST_COUNT + 1) + 3)).astype(np.int32)


def new_encoder(room: int) -> tuple[Array, Array]:
    """A coder, and a stream with room for so many bytes."""
    coders = np.zeros(1, CODER)
    coders["high"], coders["weights"] = _INTERVAL, _FIRST_WEIGHT
    return coders, np.empty(room, np.uint8)


def written(coders: Array, stream: Array) -> bytes | None:
    """What an encoder wrote, or None if its room was too small."""
    size = int(coders["position"][0])
    if size > len(stream):
        return None
    return stream[:size].tobytes() + bytes([coders["high"][0] >> _TOP_BYTE])


def new_decoder(data: Buffer) -> tuple[Array, Array]:
    coders, _ = new_encoder(0)
    coders["decoding"], coders["position"] = True, 6
    coders["code"] = int.from_bytes(bytes(data[:6]).ljust(6, b"\0"))
    return coders, np.frombuffer(bytearray(data), np.uint8)


@inline
def at(index: Any) -> Any:
    """An unsigned index, which spares numba the test for a negative one."""
    return np.uint64(index)


@inline
def signed(number: Any) -> Any:
    """Any integer as a signed one of 64 bits, so that it mixes with others and stays an integer."""
    return np.int64(number)


@inline
def stir(key: Any, value: int) -> int:
    """A hash of one more value. Its high bits are the good ones."""
    bits = np.uint64(key)  # The compiler assumes that signed sums do not overflow.
    return signed(((bits ^ bits >> np.uint64(32)) + np.uint64(value)) * np.uint64(_MULTIPLIER))


@inline
def _counter_of(context: int, place: int) -> Any:
    spread = (np.uint64(context) * np.uint64(4) + np.uint64(place)) * np.uint64(_MULTIPLIER)
    return spread >> np.uint64(64 - _COUNTER_BITS)


@inline
def _count(coder: Any, place: int, answer: int) -> None:
    lean, count = coder.counters[place] >> 8, coder.counters[place] & 255
    lean += ((answer << 22) - (1 << 21) - answer - lean) * _RATES[at(count)] >> 16
    coder.counters[place] = lean << 8 | min(count + 1, _MOST_COUNT)


@inline
def _log_odds(coder: Any, place: int) -> int:
    return _LOG_ODDS[at((coder.counters[place] >> 18) + 2048)]


@inline
def _code(coder: Any, stream: Array, chance: int, answer: int) -> int:
    low, high = coder.low, coder.high
    middle = low + (high - low >> 16) * chance
    if coder.decoding:
        answer = int(coder.code <= middle)
    low, high = (low, middle) if answer else (middle + 1, high)
    while (low ^ high) >> _TOP_BYTE == 0:
        inside = coder.position < len(stream)
        if coder.decoding:
            coder.code = coder.code << 8 & _INTERVAL | (stream[at(coder.position)] if inside else 0)
        elif inside:
            stream[at(coder.position)] = low >> _TOP_BYTE
        coder.position += 1
        low, high = low << 8 & _INTERVAL, high << 8 & _INTERVAL | 255
    coder.low, coder.high = low, high
    return answer


@inline
def ask_plainly(coder: Any, stream: Array, answer: int, context: int) -> int:
    """Write an answer, or read one, with the chance of a single counter."""
    place = _counter_of(context, 0)
    answer = _code(coder, stream, max((coder.counters[place] >> 14) + 32768, 1), answer)
    _count(coder, place, answer)
    return answer


@bare_kernel
def _ask(coder: Any, stream: Array, answer: int, mixer: int, contexts: tuple[int, ...]) -> int:
    a, b = _counter_of(contexts[0], 0), _counter_of(contexts[1], 1)
    c, d = _counter_of(contexts[2], 2), _counter_of(contexts[3], 3)
    odds = _log_odds(coder, a), _log_odds(coder, b), _log_odds(coder, c), _log_odds(coder, d)
    total = 0
    for k in range(4):
        total += coder.weights[at(mixer), k] * odds[k]
    chance = _CHANCES[at(min(max(total >> 16, -_MOST_ODDS), _MOST_ODDS) + _MOST_ODDS)]
    answer = _code(coder, stream, chance, answer)
    error = (answer << 16) - chance
    for k in range(4):
        coder.weights[at(mixer), k] += odds[k] * error + (1 << 14) >> 15
    _count(coder, a, answer)
    _count(coder, b, answer)
    _count(coder, c, answer)
    _count(coder, d, answer)
    return answer


@inline
def ask(coder: Any, stream: Array, answer: bool, mixer: int, contexts: tuple[int, ...]) -> int:
    """Write an answer, or read one, with the mixed chance of the counters of four contexts."""
    # The conversions leave one signature to compile, whatever constants the caller gives.
    return _ask(coder, stream, signed(answer), signed(mixer), contexts)
