"""What a walk would cost: on the given model, or on a table fitted to the piece."""

import functools
from collections.abc import Callable

from trajcode.codecs.seam import Offer, OfferedModel, Request
from trajcode.codecs.walk.numbering import Numbered, as_numbers
from trajcode.codecs.walk.payload import encode_group
from trajcode.codecs.walk.ready_tables import ReadyTable, table_of
from trajcode.codecs.walk.survey import Survey
from trajcode.columns import MAX_BLOCK_STEPS, take_rows
from trajcode.container.block import Mismatches, ModelReference
from trajcode.errors import LimitError
from trajcode.mdp.labels import labels_for
from trajcode.mdp.model import MDP
from trajcode.mdp.source import mdp_of
from trajcode.parallel import map_all
from trajcode.roles import STEP_ROLES

# A piece with fewer whole blocks than this gets walks of half a block, so that threads have work.
_LEAST_WALKS = 4
# Below this the adaptive coder is quick enough, and is smaller.
_LEAST_FITTED_STEPS = 1 << 18
# A fitted table is used when it adds at most this share, at about this many bits a row.
_TABLE_SHARE, _TABLE_BITS_PER_ROW = 0.05, 20
# A recording may end at any step, so only this share of it is staked on a model paying later.
_STAKE = 0.009


def walk_offer(request: Request) -> Offer | None:
    if not request.rows:
        return None
    try:
        if given := _by_given_model(request):
            return given
    except LimitError:
        if request.settings.insists:
            raise
    try:
        numbered = as_numbers(request.columns(request.free), request.roles, None)
    except LimitError:
        return None
    coder, survey = request.settings.coder, _survey(request, numbered)
    if numbered is None or survey is None or not (coder or _suits_a_table(survey)):
        return None
    walk = _offer(request, numbered, ReadyTable(survey.table), coder or "ans", "fitted", 0)[0]
    return walk._replace(mismatches=None)


def _by_given_model(request: Request) -> Offer | None:
    settings, history = request.settings, request.history
    model, coder = settings.model, settings.coder
    # Only the default coder can learn a policy as it goes; the others get a fitted table.
    if model is None or (isinstance(model, MDP) and coder not in (None, "ans")):
        return None
    mdp = mdp_of(model)
    labels = {role: labels_for(mdp, role) for role in STEP_ROLES}
    text = {r: n if n is not None and n.dtype.kind == "U" else None for r, n in labels.items()}
    numbered = as_numbers(request.columns(request.free), request.roles, text)
    if numbered is None or "action" not in numbered.columns:
        return None
    if not numbered.has_state and mdp.n_states > 1:
        return None
    ready = table_of(model, tuple([role for role in numbered.columns if role != "truncated"]))
    codec = "adaptive-policy" if model is mdp else coder or "ans"
    origin = "embedded" if settings.embed else "detached"
    walk, size = _offer(request, numbered, ready, codec, origin, mdp.time_limit or 0)
    coded = size()  # A model that is too wide for these columns is refused here.
    if settings.insists:
        return walk
    cost = 0 if ready.fingerprint in history.stored_models else len(ready.record)
    horizon = 1 + history.steps_after / request.rows
    bits = 8 * (coded + max(cost - _STAKE * history.size, 0) / horizon)
    survey = _survey(request, numbered)
    if survey is not None and survey.is_steady and bits <= 1.005 * survey.least_learned_bits:
        return walk
    if survey is not None and _suits_a_table(survey):
        fitted, fitted_size = _offer(
            request, numbered, ReadyTable(survey.table), "ans", "fitted", 0
        )
        assert fitted.model is not None
        smaller = 8 * (fitted_size() + len(fitted.model.record())) < bits
        return fitted._replace(mismatches=walk.mismatches) if smaller else walk
    return walk._replace(bits=lambda: bits)


def _offer(
    request: Request,
    numbered: Numbered,
    ready: ReadyTable,
    codec: str,
    origin: str,
    time_limit: int,
) -> tuple[Offer, Callable[[], int]]:
    """The offer, and a function that codes the piece and gives its bytes."""
    carried = [role for role in numbered.columns if role != "state" or numbered.has_state]
    role_of = {request.roles[role]: role for role in carried}
    names = tuple([name for name in request.free if name in role_of])
    least = min(-(-2 * request.rows // MAX_BLOCK_STEPS), _LEAST_WALKS)
    least = 1 if codec == "adaptive-policy" else least

    @functools.cache
    def encode(start: int, stop: int) -> tuple[bytes, Mismatches]:
        some = numbered._replace(columns=take_rows(numbered.columns, slice(start, stop)))
        return encode_group(ready, codec, some, [role_of[name] for name in names], time_limit)

    def blocks() -> list[tuple[bytes, Mismatches]]:
        threads = request.settings.threads
        return map_all(lambda rows: encode(rows.start, rows.stop), request.blocks(least), threads)

    offer = Offer(
        codec,
        names,
        lambda rows, _: encode(rows.start, rows.stop)[0],
        model=OfferedModel(ModelReference(origin, ready.fingerprint), lambda: ready.record),
        mismatches=lambda: Mismatches(
            *map(sum, zip(*[found for _, found in blocks()], strict=True))
        ),
        least_blocks=least,
    )
    return offer, lambda: sum(len(payload) for payload, _ in blocks())


def _survey(request: Request, numbered: Numbered | None) -> Survey | None:
    """The count of distinct rows, where it could change how the piece is coded."""
    named = request.settings.coder is not None
    if numbered is None or not (
        named or (request.rows >= _LEAST_FITTED_STEPS and numbered.has_state)
    ):
        return None
    most_kinds = request.rows if named else request.rows // 128
    return Survey.of(numbered.columns, most_kinds, request.settings.threads)


def _suits_a_table(survey: Survey) -> bool:
    return _TABLE_BITS_PER_ROW * survey.kinds <= _TABLE_SHARE * survey.bits and survey.is_steady
