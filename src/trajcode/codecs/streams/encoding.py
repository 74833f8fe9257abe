"""Putting a piece's steps in the order of its streams, and finding a route for them."""

import itertools
import math
from dataclasses import replace

import numpy as np

from trajcode.codecs.seam import Offer, Request, Route, Settings
from trajcode.codecs.streams.payload import MAX_STEPS, NUMBERS, StepRun, StreamsPayload, Turns
from trajcode.columns import (
    Array,
    Categorical,
    Columns,
    ColumnSpec,
    comparable,
    row_count,
    take_rows,
)
from trajcode.episodes import changes
from trajcode.parallel import map_all
from trajcode.roles import Roles
from trajcode.stream_finding.continuity import roughness
from trajcode.streams import (
    Shape,
    has_each_step,
    has_streams,
    merged,
    steps_in_row,
    stream_columns,
    stream_numbers,
    stream_order,
    without_streams,
)

# Rows in runs of one stream as long as this gain nothing from another order.
_LONG_RUN = 1 << 12
_SAMPLE_BYTES = 1 << 22


def offer(request: Request) -> Offer | None:
    piece, roles, settings = request.piece, request.roles, request.settings
    # A fast file is read at random, which rows that are spread over many pages would slow down.
    if not has_streams(roles) or not request.rows or (settings.fast and settings.model is None):
        return None
    axes, blocks = steps_in_row(piece, roles), request.blocks()
    width = math.prod(axes)
    if not 0 < width * max(rows.stop - rows.start for rows in blocks) <= MAX_STEPS:
        return None
    if not axes and not _gains_from_order(request):
        return None

    # A block depends on no other, so steps move only within their block.
    turns, numbers = {}, {}
    for rows in blocks:
        marks = request.columns(stream_columns(roles), rows)
        turns[rows.start] = _turns(marks, roles, axes)
        if turns[rows.start] is None:
            numbers[rows.start] = stream_numbers(marks, roles).astype(NUMBERS.dtype)

    def order(rows: slice) -> Array:
        found, steps = turns[rows.start], width * (rows.stop - rows.start)
        within = found.order(steps) if found else stream_order(numbers[rows.start])
        return within + width * rows.start if rows.start else within

    moved = {name: merged(c, axes) for name, c in piece.items() if has_each_step(c, axes)}
    if not all(found and found.period == 1 for found in turns.values()):
        places = np.concatenate(list(map(order, blocks)))
        moved = {
            name: column[places] if isinstance(column, Categorical) else column.take(places, axis=0)
            for name, column in moved.items()
        }
    route = _inner_route(request, moved, width)
    # Each run would number the values of a categorical column in its own way.
    is_categorical = any(ColumnSpec.of(*item).categorical for item in moved.items())
    cuts = [] if is_categorical else [rows.start for rows in route.blocks()]

    def encode(rows: slice, threads: int) -> bytes:
        staying: Columns = {} if turns[rows.start] else {NUMBERS.name: numbers[rows.start]}
        staying |= request.columns([name for name in piece if name not in moved], rows)
        low, high = width * rows.start, width * rows.stop
        runs = list(itertools.pairwise([low, *(cut for cut in cuts if low < cut < high), high]))
        inner = threads if len(runs) == 1 else 1
        coded = map_all(
            lambda r: StepRun(r[1] - r[0], route.encode(slice(*r), inner)), runs, threads
        )
        plain = Settings(threads=threads, fast=settings.fast)
        others = request.choose_route(Request(staying, {}, plain, request.choose_route, whole=True))
        groups = others.encode(slice(0, row_count(staying)), threads)
        return StreamsPayload(axes, turns[rows.start], groups, list(coded)).pack()

    mismatches = route.mismatches
    return Offer(
        "streams",
        tuple(piece),
        encode,
        model=route.model,
        mismatches=None if mismatches is None else lambda: mismatches,
    )


def _inner_route(request: Request, moved: Columns, width: int) -> Route:
    roles = {key: name for key, name in without_streams(request.roles).items() if name in moved}
    history = replace(request.history, steps_after=width * request.history.steps_after)
    whole = request.whole and width == 1
    return request.choose_route(
        Request(moved, roles, request.settings, request.choose_route, history, whole)
    )


def _turns(marks: Columns, roles: Roles, axes: Shape) -> Turns | None:
    """How the streams of these rows take turns, if they do so regularly."""
    rows, width = row_count(marks), math.prod(axes)
    if "stream_row" in roles:
        return Turns(math.prod(axes[1:]), width)
    if axes:
        return Turns(width, rows * width)
    ids = [comparable(column).reshape(rows, -1) for column in marks.values()]
    like_first = np.logical_and.reduce([(c[1:] == c[:1]).all(axis=1) for c in ids])
    period = int(like_first.argmax()) + 1 if like_first.any() else rows
    if not all(np.array_equal(c[period:], c[:-period]) for c in ids):
        return None
    one_round = stream_numbers(take_rows(marks, slice(0, period)), roles)
    return Turns(period, rows) if one_round.max() == period - 1 else None


def _gains_from_order(request: Request) -> bool:
    """False if the rows are nearly in order, or agents see nearly the same at one time."""
    piece, roles = request.piece, request.roles
    runs = 1 + max(np.count_nonzero(changes(piece[name])) for name in stream_columns(roles))
    if runs * _LONG_RUN < request.rows or runs == 1:
        return False
    if "state" not in roles or request.settings.model is not None:
        return True
    row_bytes = max(ColumnSpec.of("", piece[roles["state"]]).row_bytes, 1)
    first = take_rows(piece, slice(0, min(max(_SAMPLE_BYTES // row_bytes, 64), 1 << 13)))
    order = stream_order(numbers := stream_numbers(first, roles))
    follows = np.diff(numbers[order]) == 0
    earlier = order[:-1][follows]
    if not len(earlier):
        return request.rows > row_count(first)
    state = {"state": roles["state"]}
    in_stream = roughness(first, state, earlier, order[1:][follows])
    return roughness(first, state, earlier, earlier + 1) >= 0.75 * in_stream
