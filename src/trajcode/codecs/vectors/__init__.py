"""The codec of continuous values: it predicts each from those before, and codes what it missed."""

import functools

import numpy as np

from trajcode.codecs.seam import Offer, OpenGroup, Request, Stored
from trajcode.codecs.vectors.screening import screen
from trajcode.container.schema import Schema
from trajcode.errors import expect
from trajcode.wire import Buffer, Cursor

# An offer that saves less than this share of what pcodec takes must prove itself to the route.
_SURE_SAVING = 0.06
_SURE_ROWS = 4096


def offer(request: Request) -> Offer | None:
    screened = screen(request)
    if not screened.continuous:
        return None
    from trajcode.codecs.vectors.encoding import encode_block
    from trajcode.codecs.vectors.fitting import fit_features

    fitted = fit_features(request, screened)
    if fitted is None:
        return None
    features, layout, restarts, saving = fitted
    fast = request.settings.fast

    def code(rows: slice, threads: int) -> bytes:
        within = restarts[slice(*np.searchsorted(restarts, [rows.start + 1, rows.stop]))]
        columns = request.columns(layout.names, rows)
        return encode_block(features, layout, columns, within - rows.start, fast, threads)

    first = request.blocks()[0]
    first_block = functools.cache(lambda: code(first, request.settings.threads))
    sure = fast or (saving > _SURE_SAVING and request.rows > _SURE_ROWS and not screened.recurring)
    return Offer(
        "vectors",
        tuple(layout.own),
        lambda rows, threads: code(rows, threads) if sure or rows != first else first_block(),
        None if sure else lambda: 8 * len(first_block()) * request.rows / first.stop,
        tuple(layout.reads),
    )


def open_group(stored: Stored) -> OpenGroup:
    from trajcode.codecs.vectors.decoding import OpenVectors

    return OpenVectors(stored)


def column_bytes(payload: Buffer, schema: Schema) -> dict[str, int]:
    cursor = Cursor(payload)
    shares = {column.spec.name: cursor.varint() for column in schema}
    expect(sum(shares.values()) <= len(payload), "columns have more bytes than their group")
    return shares
