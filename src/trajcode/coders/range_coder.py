"""The two ends of a range coder with a 64-bit interval and 32-bit words."""

from numpy import uint64 as u64

from trajcode.columns import Array
from trajcode.jit import inline


@inline
def put(low: u64, rise: u64, size: u64, words: Array, used: int) -> tuple[u64, u64, int]:
    """Narrow the encoder's interval, and shift a word out of it if it has grown small."""
    low += rise
    if low < rise:
        carry = used - 1
        while words[carry] == 0xFFFFFFFF:
            words[carry] = 0
            carry -= 1
        words[carry] += 1
    if size >> u64(32):
        return low, size, used
    words[used] = low >> u64(32)
    return low << u64(32), size << u64(32), used + 1


@inline
def finish(low: u64, words: Array, used: int) -> int:
    """Write the last word. Gives the number of words."""
    return put(low, u64(0xFFFFFFFF), u64(0), words, used)[2]


@inline
def refill(point: u64, size: u64, words: Array, used: int) -> tuple[u64, u64, int]:
    """Shift a word into the decoder's interval if it has grown small."""
    if size >> u64(32):
        return point, size, used
    return point << u64(32) | u64(words[min(used, len(words) - 1)]), size << u64(32), used + 1
