"""The model codec: the role columns of each step are one edge of a walk on a model's graph."""

from trajcode.codecs.seam import Offer, Request, Stored
from trajcode.columns import Columns, Steps
from trajcode.container.schema import Schema
from trajcode.wire import Buffer, Cursor


def offer(request: Request) -> Offer | None:
    if not any(request.roles.get(role) in request.free for role in ("state", "action")):
        return None
    from trajcode.codecs.walk.offers import walk_offer

    return walk_offer(request)


def decode(stored: Stored, out: Steps) -> Columns:
    from trajcode.codecs.walk.payload import decode_group

    return decode_group(stored, out)


def column_bytes(payload: Buffer, schema: Schema) -> dict[str, int]:
    """Only the dictionary of a column of text is its own."""
    cursor = Cursor(payload)
    cursor.sized()
    return {column.spec.name: len(cursor.sized()) for column in schema}
