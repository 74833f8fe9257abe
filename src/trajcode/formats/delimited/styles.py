"""Finding the styles in which a column's numbers were printed."""

import re
from collections.abc import Iterator

import numpy as np

from trajcode.columns import Array
from trajcode.formats.delimited.decimals import spell
from trajcode.formats.delimited.layout import (
    LITERAL,
    MOST,
    PLACES,
    SHORTEST,
    SHORTEST_SINGLE,
    SIGNIFICANT,
    Spelling,
    Style,
    is_valid,
)
from trajcode.formats.delimited.texts import Texts

_PARTS = re.compile(rb"( *)([-+]?)(\d*)([.,]?)(\d*)(?:([eE])([-+]?)(\d+))?")
_PADDED = re.compile(rb" |[-+]?0\d")
_MOST_STYLES = 24
_SAMPLE, _LARGE_SAMPLE = 96, 8192
_EXAMPLES = 8
_SHORT_LIST = 16


def spread(count: int, most: int) -> Array:
    """Up to `most` indices below `count`, placed so as not to fall in step with any period."""
    if count <= most:
        return np.arange(count)
    return np.arange(most) * 2654435761 % 2**32 * count >> 32


def fit_styles(cores: Texts, values: Array, readable: Array) -> tuple[list[Style], Array]:
    """Styles, and the one that gives each core from its value: 0, a literal, where none does.

    `readable` is (cells, values in a cell). Values that prove to be single-precision numbers are
    changed to those, which have half as many bits to store.
    """
    styles, chosen = {Style(LITERAL): 0}, np.zeros(len(cores), np.int32)
    # The sample is large so that a column and its lagged copy are seldom judged differently.
    singles = _printed_from_singles(values[spread(len(values), _LARGE_SAMPLE)])
    # Each place in a short list may have a style of its own.
    lanes = readable.shape[1] if readable.shape[1] <= _SHORT_LIST else 1
    for lane in range(lanes):
        pending = np.flatnonzero(readable.ravel()[lane::lanes]) * lanes + lane
        for style, fitted in _fit(cores, values, pending, singles):
            chosen[fitted] = styles.setdefault(style, len(styles))
    return list(styles), chosen


def _fit(
    cores: Texts, values: Array, pending: Array, singles: bool
) -> Iterator[tuple[Style, Array]]:
    """Again and again, the style that explains most of what is left, and the cores that it does."""
    for _ in range(_MOST_STYLES):
        sample = pending[spread(len(pending), _SAMPLE)]
        best = _best_style(cores[sample], values[sample]) if len(sample) else None
        if best is None:
            return
        twins = [best._replace(kind=SHORTEST_SINGLE)] if singles and best.kind == SHORTEST else []
        for style in (*twins, best):
            every = len(pending) == len(cores)
            tried = as_stored(values if every else values[pending], style)
            fits = _fits(cores if every else cores[pending], tried, style)
            if style.kind == SHORTEST_SINGLE:
                values[pending[fits]] = tried[fits]
            yield style, pending[fits]
            pending = pending[~fits]


def as_stored(values: Array, style: Style) -> Array:
    if style.kind != SHORTEST_SINGLE:
        return values
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _spelled(values: Array, style: Style) -> Texts:
    return spell(values, [Spelling(style, b"", b"")], np.zeros(len(values), np.int32))


def _fits(cores: Texts, values: Array, style: Style) -> Array:
    return _spelled(values, style).equals(cores)


def _best_style(cores: Texts, values: Array) -> Style | None:
    texts = cores.tolist()
    examples = [texts[i] for i in spread(len(texts), _EXAMPLES)] + [max(texts, key=len)]
    examples += [text for text in texts if b"e" in text.lower()][:2]
    examples += [text for text in texts if _PADDED.match(text)][:2]
    best, most, tried = None, 0, set()
    for style in _guesses(examples):
        if style in tried or not is_valid(style):
            continue
        tried.add(style)
        count = _fits(cores, values, style).sum()
        if count > most:
            best, most = style, count
        if most == len(cores):
            break
    return best


def _printed_from_singles(values: Array) -> bool:
    """Whether the values of eight or nine digits, which seldom are by chance, name singles."""
    if values.dtype.kind != "f" or len(values) < _SAMPLE:
        return False
    style = Style(small=0, large=0)
    texts = _spelled(np.abs(values), style)
    telling = np.isin(texts.ends - texts.starts - len(".e+00"), (8, 9))
    single = style._replace(kind=SHORTEST_SINGLE)
    fits = _fits(texts, as_stored(np.abs(values), single), single)
    return bool(telling.mean() > 0.1 and fits[telling].mean() > 0.9)


def _guesses(examples: list[bytes]) -> Iterator[Style]:
    """Styles that may have printed the examples, the likeliest first."""
    parts = [match.groups(b"") for text in examples if (match := _PARTS.fullmatch(text))]
    shared = Style(comma=int(any(point == b"," for _, _, _, point, *_ in parts)))
    for *_, letter, sign, power in parts:
        if letter:
            shared = shared._replace(
                capital_e=int(letter == b"E"),
                exponent_digits=len(power) if power.startswith(b"0") else min(len(power), 2),
                exponent_plus=int(sign != b""),
            )
    yield shared
    yield shared._replace(decimals=1)
    for part in parts:
        padding, sign, integers, point, decimals, letter, _, _ = part
        base = shared._replace(
            width=len(b"".join(part)) if padding else 0,
            plus=int(sign == b"+"),
            integers=len(integers) if integers[:1] in (b"", b"0") else 1,
            bare_point=int(bool(point) and not decimals),
        )
        if letter:
            shapes = [base._replace(small=0, large=0, mantissa_decimals=len(decimals))]
            shapes += [base._replace(small=0, large=0)]
            shapes += [base._replace(decimals=1, small=3, large=7, mantissa_decimals=1)]  # Java
        else:
            shapes = [base._replace(decimals=len(decimals), small=MOST.small, large=MOST.large)]
            shapes += [
                base._replace(decimals=n, small=MOST.small, large=MOST.large) for n in (0, 1)
            ]
        shapes = [base, base._replace(decimals=1), *shapes]
        digits = len((integers + decimals).lstrip(b"0"))
        if digits > 15:  # So many digits need not be the shortest that name the double.
            rounded = [
                shape._replace(kind=SIGNIFICANT, precision=min(digits, 19)) for shape in shapes
            ]
            shapes += [*rounded, shapes[2]._replace(kind=PLACES, precision=len(decimals))]
        yield from shapes
