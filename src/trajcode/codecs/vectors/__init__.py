"""The place of the vectors codec in the order of offers."""

from trajcode.codecs.seam import Offer, Request


def offer(request: Request) -> Offer | None:
    return None
