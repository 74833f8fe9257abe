"""The default coder of archives, as a code of trajectories."""

from bitarray import bitarray

from trajcode.coders.rans import MAX_LANES, RansCoder
from trajcode.coders.walks import PRECISION
from trajcode.codes.contract import LengthBound
from trajcode.codes.rounded import UNBROKEN, RoundedCode
from trajcode.columns import Array
from trajcode.mdp.source import Source

# The most bytes before the words: two counts, then each lane's state, node, step and deadline.
_SPAN_BYTES, _LANE_BYTES = 9, 18
# The coder opens no lane for fewer steps than this, however rare they are.
_LANE_STEPS = 512


class ANSCode(RoundedCode):
    """The bytes of the rANS coder. They say where they end, so they form a prefix code.

    `source` is the model with its policy, and `n` is the number of steps in a trajectory.
    """

    def __init__(self, source: Source, n: int) -> None:
        super().__init__(source, n)
        self._coder = RansCoder(self._graph)

    def encode_path(self, path: Array) -> bitarray:
        bits = bitarray(endian="big")
        bits.frombytes(self._coder.encode(self._walk(path), UNBROKEN))
        return bits

    def decode_path(self, bits: bitarray) -> Array:
        whole_bytes = bits.tobytes()[: len(bits) // 8]
        return self._path(self._coder.decode_prefix(whole_bytes, self._walk_steps, UNBROKEN)[0])

    def length_bound(self) -> LengthBound:
        lanes = min(1 + self.n // _LANE_STEPS, MAX_LANES)
        header = 8 * (_SPAN_BYTES + lanes * _LANE_BYTES)
        return self._bound(overhead=header, least_quotient=1 << 31 - PRECISION)
