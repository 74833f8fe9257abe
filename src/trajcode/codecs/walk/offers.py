"""Which walk to offer: on the given model, on a table fitted to the piece, or on none."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from trajcode.codecs.seam import Offer, Request
from trajcode.codecs.walk.numbering import Numbered, as_numbers
from trajcode.codecs.walk.payload import join_group
from trajcode.codecs.walk.ready_tables import ReadyTable, table_of
from trajcode.codecs.walk.survey import Survey, conditional_bits
from trajcode.codecs.walk.table_walk import TableWalk, carried_roles
from trajcode.columns import MAX_BLOCK_STEPS, Array
from trajcode.errors import LimitError
from trajcode.mdp.labels import labels_for
from trajcode.mdp.model import MDP
from trajcode.mdp.source import mdp_of
from trajcode.memo import remembered
from trajcode.roles import STEP_ROLES

if TYPE_CHECKING:
    from trajcode.codecs.walk.memory_check import StepSample
    from trajcode.codecs.walk.tableless import NumberedSteps

# Below this the learned codec is quick enough, and is smaller than a walk with no given model.
_LONG = 1 << 18
# A fitted table is used when it adds at most this share, at about this many bits a row of it.
_TABLE_SHARE, _TABLE_BITS_PER_ROW, _LEAST_TABLE_BITS_PER_ROW = 0.05, 20, 15
# A table with more rows than this share of the steps takes longer to build than to code with.
_MOST_KINDS = 1 / 128
# In a fast file, fewer steps than these are as well packed as coded by a table, or by bit fields.
_LEAST_FAST_STEPS, _LEAST_FIXED_WIDTH_STEPS = 1 << 12, 1 << 16
# A recording may end at any step, so only this share of it is staked on a model paying later.
_STAKE = 0.009
# The given model is the quickest to code with, which is worth this much, and more in a fast file.
_GIVEN_ALLOWANCE, _FAST_ALLOWANCE = 1.005, 2
# Notes that weigh more than this share may hide structure that the learned codec would find.
_NOTES_SHARE = 0.01
# The adaptive walk is tried on so many rows. It has more to learn than the learned codec at first,
# and catches up later.
_TRIAL_ROWS, _TRIAL_ALLOWANCE = 1 << 12, 1.12


def walk_offer(request: Request) -> Offer | None:
    if not request.rows:
        return None
    try:
        given = _given_walk(request)
    except LimitError:
        if request.settings.insists:
            raise
        given = None
    if given is None:
        return _WalkChooser.without_model(request)
    offer = given.offer() if request.settings.insists else _WalkChooser.beside(given, request)
    return offer._replace(mismatches=given.mismatches)


def _given_walk(request: Request) -> TableWalk | None:
    settings = request.settings
    model, coder = settings.model, settings.coder
    # Only the default coder can learn a policy as it goes; the others get a fitted table.
    if model is None or (isinstance(model, MDP) and coder not in (None, "ans")):
        return None
    mdp = mdp_of(model)
    numbered = as_numbers(request.columns(request.free), request.roles, _text_labels(mdp))
    if numbered is None or "action" not in numbered.columns:
        return None
    if not numbered.has_state and mdp.n_states > 1:
        return None
    ready = table_of(model, tuple([role for role in numbered.columns if role != "truncated"]))
    coder = "adaptive-policy" if model is mdp else coder or "ans"
    origin = "embedded" if settings.embed else "detached"
    return TableWalk(request, numbered, ready, coder, origin, mdp.time_limit or 0)


@remembered
def _text_labels(mdp: MDP) -> dict[str, Array | None]:
    labels = {role: labels_for(mdp, role) for role in STEP_ROLES}
    return {r: n if n is not None and n.dtype.kind == "U" else None for r, n in labels.items()}


class _WalkChooser:
    """What is known of a piece's role columns, each fact found only if it is needed."""

    def __init__(self, request: Request, numbered: Numbered) -> None:
        self._request, self._numbered = request, numbered
        self._memory: bool | None = None

    @classmethod
    def without_model(cls, request: Request) -> Offer | None:
        settings = request.settings
        if not settings.coder and request.rows < (_LEAST_FAST_STEPS if settings.fast else _LONG):
            return None
        numbered = as_numbers(request.columns(request.free), request.roles, None)
        return numbered and cls(request, numbered)._own_offer()

    @classmethod
    def beside(cls, given: TableWalk, request: Request) -> Offer:
        """The given model's walk, a better one, or an offer of no columns."""
        choice, history = cls(request, given.numbered), request.history
        refused = given.offer()._replace(columns=())
        if request.settings.fast and given.coder == "adaptive-policy":
            return cls.without_model(request) or refused
        record = 0 if given.ready.fingerprint in history.stored_models else len(given.ready.record)
        horizon = 1 + history.steps_after / request.rows
        bits = given.bits + 8 * max(record - _STAKE * history.size, 0) / horizon
        if request.settings.fast:
            pays = bits < _FAST_ALLOWANCE * choice._own_frequency_bits(given)
            return given.offer() if pays else cls.without_model(request) or refused
        if request.rows >= _LONG and not choice._has_memory(given.bits):
            least, most = choice._bits_without(given)
            unsure = given.note_bits > _NOTES_SHARE * bits
            # Where one block could go either way, trying both costs little.
            clear = least if request.rows <= MAX_BLOCK_STEPS else most
            if not unsure and bits <= _GIVEN_ALLOWANCE * clear:
                return given.offer()
            if unsure or bits > _GIVEN_ALLOWANCE * most:
                if own := choice._own_offer():
                    return own
                if not unsure:
                    return refused
        # A sample cannot show what it costs to learn a model, nor find repeats that lie far apart.
        return given.offer()._replace(bits=lambda: bits, trial=request.blocks())

    def _own_frequency_bits(self, given: TableWalk) -> float:
        return conditional_bits(given.ready.table.graph.source, given.edge_counts)

    def _bits_without(self, given: TableWalk) -> tuple[float, float]:
        """The least and the most that the piece is likely to cost with no model."""
        counts, bits = given.edge_counts[given.edge_counts > 0], self._own_frequency_bits(given)
        if _suits_a_table(len(counts), bits, self._request.rows):
            bits += given.note_bits + _LEAST_TABLE_BITS_PER_ROW * len(counts)
            return bits, bits
        # Each block meets some of the edges. It pays to learn each one's probability, and at most
        # what the model's record pays to say where the edge leads.
        blocks = len(self._request.blocks())
        met = blocks * (1 - (1 - 1 / blocks) ** counts)
        bits += given.note_bits + float((met * (1.5 + 0.5 * np.log2(counts / met))).sum())
        return bits, bits + given.ready.shape_bits * float(met.sum())

    def _own_offer(self) -> Offer | None:
        """A walk that needs no given model, if one suits the piece."""
        request, settings = self._request, self._request.settings
        if not (settings.coder or self._numbered.has_state):
            return None
        most_kinds = request.rows if settings.coder else int(request.rows * _MOST_KINDS)
        try:
            survey = Survey.of(self._numbered.columns, most_kinds, settings.threads)
            suits = survey and _suits_a_table(survey.kinds, survey.bits, request.rows)
        except LimitError:
            return None
        if not (settings.coder or settings.fast):
            if (survey and survey.drifts) or self._has_memory(survey.bits if survey else math.inf):
                return None
            if not suits:
                return self._adaptive_offer()
        if survey is None:
            return self._fixed_width_offer() if request.rows >= _LEAST_FIXED_WIDTH_STEPS else None
        table, coder = ReadyTable(survey.table), settings.coder or "ans"
        return TableWalk(request, self._numbered, table, coder, "fitted").offer()

    def _adaptive_offer(self) -> Offer | None:
        """For a Markov log that is too thinly sampled to pay for a table."""
        # It counts each outcome of each state apart, which is wasteful if they have much in common.
        if not self._sample.has_telling_transitions:
            return None
        middle = self._request.rows // 2
        trial = slice(middle, middle + _TRIAL_ROWS)
        steps, few = map(_numbered_steps, (self._numbered, self._numbered.take(trial)))
        if steps is None or few is None:
            return None
        size, by_next_state = min(
            (sum(map(len, few.encode("adaptive-mdp", slice(None), flag))), flag)
            for flag in (False, True)
        )
        offer = self._tableless_offer("adaptive-mdp", steps, by_next_state)
        return offer._replace(bits=lambda: 8 * size / _TRIAL_ALLOWANCE, trial=[trial])

    def _fixed_width_offer(self) -> Offer | None:
        steps = _numbered_steps(self._numbered)
        return steps and self._tableless_offer("fixed-width", steps, False)

    def _tableless_offer(self, coder: str, steps: "NumberedSteps", by_next_state: bool) -> Offer:
        numbered, roles = self._numbered, carried_roles(self._request, self._numbered)

        def encode(rows: slice, _: int) -> bytes:
            notes, bits = steps.encode(coder, rows, by_next_state)
            return join_group(notes, numbered.take(rows), list(roles.values()), bits)

        return Offer(coder, tuple(roles), encode)

    def _has_memory(self, bits: float) -> bool:
        if self._memory is None:
            self._memory = self._sample.shows_memory(bits / self._request.rows)
        return self._memory

    @cached_property
    def _sample(self) -> "StepSample":
        from trajcode.codecs.walk.memory_check import StepSample

        return StepSample(self._request, self._numbered.columns)


def _numbered_steps(numbered: Numbered) -> "NumberedSteps | None":
    from trajcode.codecs.walk.tableless import NumberedSteps

    return NumberedSteps.of(numbered.columns)


def _suits_a_table(kinds: int, bits: float, rows: int) -> bool:
    return kinds <= _MOST_KINDS * rows and _TABLE_BITS_PER_ROW * kinds <= _TABLE_SHARE * bits
