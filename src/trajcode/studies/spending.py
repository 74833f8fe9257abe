"""What the encoder really spends on a log."""

from collections.abc import Callable, Iterable
from typing import Any

from trajcode.archive.encoder import Encoder
from trajcode.archive.reader import Reader
from trajcode.codecs.seam import Settings
from trajcode.columns import Steps, row_count, same_steps
from trajcode.container.sink import Sink
from trajcode.errors import CorruptError, InputError
from trajcode.formats.contents import Piece
from trajcode.mdp.labels import role_columns
from trajcode.mdp.logs import Log
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Source
from trajcode.theory.abstraction import Abstraction


def spent_bits(steps: Steps, model: Source | MDP | None = None) -> float:
    """Bits a step of the log's detached file, framing included, once it has been decoded back."""
    if row_count(steps) == 0:
        raise InputError("a log with no steps has no bits a step")
    return _file_bits(lambda: [steps], row_count(steps), model) / row_count(steps)


def log_file_bits(log: Log, model: Source | None = None) -> int:
    return _file_bits(log.pieces, len(log), model)


def _file_bits(
    pieces: Callable[[], Iterable[Steps]], count: int, model: Source | MDP | None
) -> int:
    """The bits of the whole file. Only one piece is in memory at a time."""
    parts: list[bytes] = []
    sink, done = Sink(parts.append), 0
    encoder = Encoder(sink, "arrays", Settings(model, embed=model is None), None)
    for steps in pieces():
        done += row_count(steps)
        encoder.add([Piece(dict(steps), steps_after=count - done)])
    sink.close()
    data, done = b"".join(parts), 0
    reader = Reader(data, model, threads=1)
    for steps in pieces():
        if not same_steps(reader.read(done, done := done + row_count(steps)), steps):
            raise CorruptError("the log's file did not decode to the log")
    return 8 * len(data)


def abstraction_saving(abstraction: Abstraction, mdp: MDP, steps: Any) -> float:
    """The bits a step saved by storing a log's clusters in place of its states.

    `abstraction` is a result of `state_abstraction`, and `steps` is a log of `mdp`.

    An abstract log need not be Markov, so both files learn their model. The saving can be negative.
    """
    if not isinstance(abstraction, Abstraction):
        raise InputError(f"pass a result of state_abstraction, not {type(abstraction).__name__}")
    return spent_bits(role_columns(steps)) - spent_bits(abstraction.abstract_steps(mdp, steps))
