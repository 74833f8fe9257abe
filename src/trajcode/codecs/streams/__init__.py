"""The place of the streams codec in the order of offers."""

from trajcode.codecs.seam import Offer, Request


def offer(request: Request) -> Offer | None:
    return None
