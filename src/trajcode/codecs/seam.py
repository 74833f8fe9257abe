"""What a codec is: how it is asked for an offer, and what it is given to decode.

A codec is a module with these functions. Importing it must be quick, so it imports its kernels
inside them.

- `offer(request) -> Offer | None` says which columns of a piece it would take, and at what cost.
- `decode(stored, out) -> Columns` gives all the rows of a group. It may write a column straight
  into the array of that name in `out`. The seam checksums the result and keeps it for later reads.
- Or else `open_group(stored) -> OpenGroup`, for a codec that decodes some rows without the rest.
  Such a codec checksums the values that it decodes by itself.
- Optionally `column_bytes(payload, schema)` gives the bytes that belong to single columns, by name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from trajcode.columns import Array, Columns, Steps, row_count, rows_per_block
from trajcode.container.block import Mismatches, ModelReference
from trajcode.container.groups import Group
from trajcode.container.schema import Schema
from trajcode.episodes import episode_starts
from trajcode.errors import InputError, ModelError
from trajcode.roles import Roles
from trajcode.wire import Buffer

if TYPE_CHECKING:
    from trajcode.mdp.source import Model

CODERS = ("ans", "arithmetic", "huffman")
#: Some rows of a block: a run with both ends given, or an array of their numbers in any order.
Rows = slice | Array


@dataclass(frozen=True)
class Settings:
    """What the user asked of an encoder."""

    model: "Model | None" = None
    coder: str | None = None
    embed: bool = True
    threads: int = 1
    #: Whether speed and random access count for more than size.
    fast: bool = False

    def __post_init__(self) -> None:
        if self.model is not None:
            from trajcode.mdp.source import Model

            if not isinstance(self.model, Model):
                raise ModelError(f"a model is a Source or an MDP, not {type(self.model).__name__}")
        if self.coder is not None and self.coder not in CODERS:
            raise InputError(f"{self.coder!r} is not a coder; they are {', '.join(CODERS)}")

    @property
    def insists(self) -> bool:
        """Whether the model is to be used even where learning would be smaller."""
        return self.coder is not None or not self.embed


@dataclass
class History:
    """What the file has before a piece, and what is likely to follow it."""

    stored_models: set[bytes] = field(default_factory=set)  # Their fingerprints.
    size: int = 0
    steps_after: int = 0


class OfferedModel(NamedTuple):
    """The model that a group is coded with. `record` is asked for only if it must be stored."""

    reference: ModelReference
    record: Callable[[], bytes]


class Offer(NamedTuple):
    """A codec's terms for some columns of a piece."""

    codec: str
    #: An offer of none only reports its `mismatches`.
    columns: tuple[str, ...]
    #: Takes the rows of one block and a number of threads, and gives the group's payload.
    encode: Callable[[slice, int], bytes]
    #: Estimates the bits of the whole piece. None means that the offer is surely the best.
    bits: Callable[[], float] | None = None
    reads: tuple[str, ...] = ()
    model: OfferedModel | None = None
    #: What the given model finds in the piece, if it applies. It counts even if the offer does not.
    mismatches: Callable[[], Mismatches] | None = None
    #: The fewest blocks that it would have the piece cut into.
    least_blocks: int = 1
    #: If `bits` are those of just these rows, each coded as a block, the rival is tried on them.
    trial: Sequence[slice] = ()


class Route(Protocol):
    """The offers that were taken for a piece."""

    @property
    def offers(self) -> list[Offer]: ...

    @property
    def model(self) -> OfferedModel | None: ...

    @property
    def mismatches(self) -> Mismatches | None: ...

    def blocks(self) -> list[slice]:
        """The rows of each block that the piece is cut into."""

    def encode(self, rows: slice, threads: int) -> list[Group]:
        """The groups of the block that has these rows of the piece."""


@dataclass
class Request:
    """A piece of a log, as a codec is shown it."""

    piece: Columns
    roles: Roles
    settings: Settings
    #: Finds the route of another request, for a codec that hands its columns on in another form.
    choose_route: Callable[["Request"], Route]
    history: History = field(default_factory=History)
    #: Whether the piece must stay one block.
    whole: bool = False
    #: The columns that no codec has taken yet.
    free: Sequence[str] = ()
    #: The columns that an offer may read, unless it takes them itself.
    readable: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.rows = row_count(self.piece)
        self._fewest_blocks = 0

    @cached_property
    def episode_starts(self) -> Array:
        return episode_starts(self.piece, self.roles)

    def columns(self, names: Sequence[str], rows: Rows | None = None) -> Columns:
        return {n: self.piece[n] if rows is None else self.piece[n][rows] for n in names}

    def blocks(self, least: int = 1) -> list[slice]:
        """The rows of each block, if the piece is cut into at least so many."""
        if not self._fewest_blocks and not self.whole:
            self._fewest_blocks = -(-self.rows // rows_per_block(self.piece))
        count = 1 if self.whole else max(self._fewest_blocks, least)
        return [slice(k * self.rows // count, (k + 1) * self.rows // count) for k in range(count)]

    def sample(self, rows: int, runs: int = 8) -> list[slice]:
        """About so many rows, in runs spread over the piece; or all of it, if it has no more."""
        if rows >= self.rows:
            return [slice(0, self.rows)]
        length = max(rows // runs, 1)
        starts = (k * (self.rows - length) // max(runs - 1, 1) for k in range(runs))
        return [slice(start, start + length) for start in starts]


class ModelAccess(NamedTuple):
    """The ways to get at a block's model."""

    reference: ModelReference
    given: "Model | None"  # The user's, which a detached block needs.
    record: Callable[[], bytes]  # The payload of the stored one.


class Stored(NamedTuple):
    """One group of a block, as its codec is given it."""

    codec: str
    payload: Buffer
    schema: Schema  # Of its own columns.
    rows: int
    reads: Schema
    #: Gives some rows of some of the columns that it reads.
    read: Callable[[Rows, Sequence[str]], Columns]
    model: ModelAccess | None
    threads: int

    def given(self, rows: Rows | None = None) -> Columns:
        """The columns that it reads."""
        names = [column.spec.name for column in self.reads]
        return self.read(slice(0, self.rows) if rows is None else rows, names) if names else {}


class OpenGroup(Protocol):
    """A group that is ready to be read, any number of times and from any thread."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds now."""

    def read(self, rows: Rows, names: Sequence[str], out: Steps) -> Columns:
        """At least these columns. They may be views of what it keeps, or the arrays in `out`."""
