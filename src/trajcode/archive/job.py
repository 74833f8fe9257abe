"""The ways to code one piece of a log: by the given model, by a fitted one, or adaptively."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajcode.archive.block import Body
from trajcode.archive.block_codec import Route, encode_block
from trajcode.archive.models import Model, ReadyTable, table_of
from trajcode.archive.role_columns import Numbered, as_numbers
from trajcode.codes.survey import Survey
from trajcode.columns import MAX_BLOCK_STEPS, row_count, rows_per_block, take_rows
from trajcode.episodes import episode_starts
from trajcode.errors import InputError, LimitError, ModelError
from trajcode.formats.contents import Piece
from trajcode.mdp.labels import labels_for
from trajcode.mdp.model import MDP
from trajcode.mdp.source import Source, mdp_of
from trajcode.parallel import map_all
from trajcode.roles import STEP_ROLES

CODERS = ("ans", "arithmetic", "huffman")

# A piece with fewer whole blocks than this gets walks of half a block, so that threads have work.
_LEAST_WALKS = 4
# Below this the adaptive coder is quick enough, and is smaller.
_LEAST_FITTED_STEPS = 1 << 18
# A fitted table is used when it adds at most this share, at about this many bits a row.
_TABLE_SHARE, _TABLE_BITS_PER_ROW = 0.05, 20


class Coded(NamedTuple):
    """A block that has not yet been given its place in a file."""

    steps: int
    later_starts: int
    body: Body


class Plan(NamedTuple):
    route: Route | None
    blocks: list[Coded]

    @property
    def size(self) -> int:
        return sum(block.body.size for block in self.blocks)


@dataclass(frozen=True)
class Settings:
    model: Model | None = None
    coder: str | None = None
    embed: bool = True
    threads: int = 1

    def __post_init__(self) -> None:
        if self.model is not None and not isinstance(self.model, Source | MDP):
            raise ModelError(f"a model is a Source or an MDP, not {type(self.model).__name__}")
        if self.coder is not None and self.coder not in CODERS:
            raise InputError(f"{self.coder!r} is not a coder; they are {', '.join(CODERS)}")

    @property
    def insists(self) -> bool:
        """Whether the model is to be used even where learning would be smaller."""
        return self.coder is not None or not self.embed


class Job:
    """One piece, and the ways to code it. It knows nothing of other pieces."""

    def __init__(self, piece: Piece, file_format: str, settings: Settings) -> None:
        self.piece, self._format, self._settings = piece, file_format, settings
        self.steps = row_count(piece.columns)
        #: The piece as the given model codes it, if there is one and it applies.
        self.given = None
        try:
            self.given = self._by_model()
        except LimitError:
            if settings.insists:
                raise
        self.learned = None if self.given else self.learn()

    def _by_model(self) -> Plan | None:
        model, coder = self._settings.model, self._settings.coder
        # Only the default coder can learn a policy as it goes; the others get a fitted table.
        if model is None or (isinstance(model, MDP) and coder not in (None, "ans")):
            return None
        mdp = mdp_of(model)
        labels = {role: labels_for(mdp, role) for role in STEP_ROLES}
        text = {r: n if n is not None and n.dtype.kind == "U" else None for r, n in labels.items()}
        numbered = as_numbers(self.piece.columns, self.piece.roles, text) if self.steps else None
        if numbered is None or "action" not in numbered.columns:
            return None
        if not numbered.has_state and mdp.n_states > 1:
            return None
        self._numbered = numbered
        route = Route(
            table_of(model, tuple([role for role in numbered.columns if role != "truncated"])),
            "adaptive-policy" if model is mdp else coder or "ans",
            "embedded" if self._settings.embed else "detached",
            mdp.time_limit or 0,
        )
        return self._code(route)

    @cached_property
    def _numbered(self) -> Numbered | None:
        try:
            return as_numbers(self.piece.columns, self.piece.roles, None)
        except LimitError:
            return None

    @cached_property
    def survey(self) -> Survey | None:
        """The count of distinct rows, where it could change how the piece is coded."""
        named = self._settings.coder is not None
        if self.steps < (1 if named else _LEAST_FITTED_STEPS) or self._numbered is None:
            return None
        if not named and not self._numbered.has_state:
            return None
        most_kinds = self.steps if named else self.steps // 128
        return Survey.of(self._numbered.columns, most_kinds, self._settings.threads)

    def learn(self) -> Plan:
        """The piece coded with no help from a given model."""
        coder, survey = self._settings.coder, self.survey
        if survey is not None and (coder or _suits_a_table(survey)):
            return self._code(Route(ReadyTable(survey.table), coder or "ans", "fitted"))
        return self._code(None)

    def _code(self, route: Route | None) -> Plan:
        piece, numbered = self.piece, self._numbered if route else None
        count = max(-(-self.steps // rows_per_block(piece.columns)), 1)
        if piece.layout:
            count = 1
        elif route and route.codec != "adaptive-policy":
            count = max(count, min(-(-2 * self.steps // MAX_BLOCK_STEPS), _LEAST_WALKS))
        threads = self._settings.threads

        def code(number: int) -> Coded:
            part, numbers = piece, numbered
            if count > 1:
                rows = slice(number * self.steps // count, (number + 1) * self.steps // count)
                part = replace(piece, columns=take_rows(piece.columns, rows))
                numbers = numbered and numbered._replace(columns=take_rows(numbered.columns, rows))
            body = encode_block(part, self._format, route, numbers, threads if count == 1 else 1)
            starts = episode_starts(part.columns, part.roles)
            return Coded(len(starts), int(np.count_nonzero(starts[1:])), body)

        return Plan(route, map_all(code, range(count), threads))


def _suits_a_table(survey: Survey) -> bool:
    return _TABLE_BITS_PER_ROW * survey.kinds <= _TABLE_SHARE * survey.bits and survey.is_steady
