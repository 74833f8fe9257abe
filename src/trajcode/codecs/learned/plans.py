"""How one variable, a whole number for each row, is predicted from the others."""

from enum import IntEnum
from typing import NamedTuple

from trajcode.errors import CorruptError, expect
from trajcode.wire import Cursor, signed_varint, varint, varints

#: Variables stay within this size, so that the spread of their differences fits 31 bits.
MAX_VALUE = 1 << 29
MAX_VARIABLES = 1 << 12
MAX_CELLS = 1 << 26
#: The variables of a block that may use LZP, and those that may have a history.
MAX_LZP_VARIABLES, MAX_HISTORIES = 1 << 9, 16
#: How many rows back a tap or a history may reach.
MAX_LAG = 63
MAX_HISTORY_TAPS = 8
MAX_TAPS = 7
MAX_CONTEXTS = 7
#: Half of the smallest table is more lines than one symbol can claim.
MIN_TABLE_BITS = 9
#: The lines of 64 bytes that the tables of one block may have in all.
MAX_TABLE_LINES = 1 << 23
#: The observations over which a counter may average. Fewer follow drift faster.
MEMORIES = (12, 40, 150, 511)
# A tap's first byte has room for a short lag. One view's number says that a longer lag follows.
_SHORT_LAG, _LONG_LAG_FOLLOWS = 3, 3
_HAS_HISTORY = 1 << 13


class Transform(IntEnum):
    """What is coded for a value, given a guess at it."""

    VALUE = 0
    DIFFERENCE = 1  # the value less the guess
    EXCEPTION = 2  # one symbol if the guess is right, or else the value


class View(IntEnum):
    """What a context sees of a variable."""

    VALUE = 0
    CHANGE = 1  # the value less the guess
    AGE = 2  # the rows since the guess was last wrong


class Tap(NamedTuple):
    """One input of a context, as a digital filter's tap is one delayed input.

    It is a view of a variable, `lag` rows back, without its lowest `shift` bits.
    """

    variable: int
    lag: int = 0
    view: View = View.VALUE
    shift: int = 0


Context = tuple[Tap, ...]


class RowHistory(NamedTuple):
    """A string of what some taps have read in each row, whose last rows are contexts, as in PPM."""

    taps: Context
    #: For each context of the plan, how many rows of the string it reads.
    orders: tuple[int, ...]
    #: If not 0, the last context is a match model: it reads the symbol that came after an earlier
    #: place where so many rows of the string were the same.
    match_order: int


class Plan(NamedTuple):
    """The guess is `reference` plus `step`. Symbols run from 0 to `top`, 0 standing for `low`.

    With no contexts, the symbols are packed plainly.
    """

    reference: Tap
    step: int = 0
    transform: Transform = Transform.VALUE
    low: int = 0
    top: int = 0
    contexts: tuple[Context, ...] = ()
    #: How many pages of the symbols met in the first context are offered one by one.
    pages: int = 0
    #: Once 2^lzp symbols have repeated earlier ones, one answer says whether the next does too,
    #: as in LZP (Lempel-Ziv prediction). 0 is never.
    lzp: int = 0
    #: Whether a well-worn counter of the first context is believed without mixing.
    skips_mixing: bool = False
    memory: int = len(MEMORIES) - 1
    table_bits: int = MIN_TABLE_BITS
    history: RowHistory | None = None

    @classmethod
    def default(cls, variable: int) -> "Plan":
        return cls(Tap(variable, 1))

    @property
    def taps(self) -> list[Tap]:
        return list(dict.fromkeys(tap for context in self.contexts for tap in context))

    @property
    def all_taps(self) -> list[Tap]:
        """The taps of its contexts and of its history."""
        return list(dict.fromkeys([*self.taps, *(self.history.taps if self.history else ())]))


def write_plan(plan: Plan, variable: int) -> bytes:
    guessing = (plan.reference, plan.step) != (Tap(variable, 1), 0)
    parts = [varint(len(plan.contexts) << 3 | guessing << 2 | plan.transform)]
    if guessing:
        parts += [_write_tap(plan.reference, variable), signed_varint(plan.step)]
    parts += [signed_varint(plan.low), varint(plan.top)]
    if plan.contexts:
        taps, size = plan.taps, plan.table_bits - MIN_TABLE_BITS
        options = plan.lzp << 9 | size << 5 | plan.memory << 3 | plan.skips_mixing << 2 | plan.pages
        options |= _HAS_HISTORY if plan.history else 0
        masks = [sum(1 << taps.index(tap) for tap in context) for context in plan.contexts]
        parts += [varints(options, *masks), *(_write_tap(tap, variable) for tap in taps)]
        if history := plan.history:
            parts += [varints(*history.orders, history.match_order, len(history.taps))]
            parts += [_write_tap(tap, variable) for tap in history.taps]
    return b"".join(parts)


def read_plan(cursor: Cursor, variable: int, variables: int) -> Plan:
    head = cursor.varint(MAX_CONTEXTS << 3 | 7, "a plan")
    reference, step = Tap(variable, 1), 0
    if head & 4:
        reference, step = _read_tap(cursor, variable, variables), cursor.signed_varint()
    low, top = cursor.signed_varint(), cursor.varint(2**31 - 1, "a symbol")
    if head & 3 == 3 or reference[2:] != (View.VALUE, 0) or max(abs(low), abs(step)) >= 2**31:
        raise CorruptError("the data is damaged: a plan is not valid")
    plan = Plan(reference, step, Transform(head & 3), low, top)
    if head < 8:
        return plan
    options = cursor.varint(2 * _HAS_HISTORY - 1, "a plan's options")
    masks = [cursor.varint(2**MAX_TAPS - 1, "a context") for _ in range(head >> 3)]
    taps = [_read_tap(cursor, variable, variables) for _ in range(max(masks).bit_length())]
    return plan._replace(
        contexts=tuple(
            tuple(tap for bit, tap in enumerate(taps) if mask >> bit & 1) for mask in masks
        ),
        pages=options & 3,
        skips_mixing=bool(options & 4),
        memory=options >> 3 & 3,
        table_bits=MIN_TABLE_BITS + (options >> 5 & 15),
        lzp=options >> 9 & 15,
        history=_read_history(cursor, len(masks), variable, variables)
        if options & _HAS_HISTORY
        else None,
    )


def _read_history(cursor: Cursor, contexts: int, variable: int, variables: int) -> RowHistory:
    *orders, match_order = [cursor.varint(MAX_LAG, "an order") for _ in range(contexts + 1)]
    count = cursor.varint(MAX_HISTORY_TAPS, "the length of a history's row")
    taps = tuple(_read_tap(cursor, variable, variables) for _ in range(count))
    expect(contexts > 1 or not match_order, "a match model is a plan's first context")
    return RowHistory(taps, tuple(orders), match_order)


def _write_tap(tap: Tap, variable: int) -> bytes:
    long = tap.lag > _SHORT_LAG
    assert not (long and tap.view), "only values have long lags"
    code = _LONG_LAG_FOLLOWS << 2 if long else tap.view << 2 | tap.lag
    code |= (tap.variable - variable) << 5 | bool(tap.shift) << 4
    return signed_varint(code) + varints(*filter(None, (tap.shift, tap.lag * long)))


def _read_tap(cursor: Cursor, variable: int, variables: int) -> Tap:
    code = cursor.signed_varint()
    shift = cursor.varint(31, "a shift") if code & 16 else 0
    source, lag, view = variable + (code >> 5), code & 3, code >> 2 & 3
    if view == _LONG_LAG_FOLLOWS:
        lag, view = cursor.varint(MAX_LAG, "a lag"), View.VALUE
    if not 0 <= source < (variables if lag else variable):
        raise CorruptError("the data is damaged: a plan reads a cell that is not known yet")
    return Tap(source, lag, View(view), shift)
