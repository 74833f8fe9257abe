"""Choosing a codec for each column of a piece. No other module compares codecs."""

import functools
import graphlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trajcode.codecs.checksum import checksum
from trajcode.codecs.registry import CODECS, Codec, codec_named
from trajcode.codecs.seam import Offer, OfferedModel, Request
from trajcode.container.block import Mismatches
from trajcode.container.groups import Group
from trajcode.parallel import map_all


@dataclass
class ChosenRoute:
    """The offers that were taken for a piece, each after those whose columns it reads."""

    request: Request
    offers: list[Offer]
    mismatches: Mismatches | None  # None if no given model applies.

    @property
    def model(self) -> OfferedModel | None:
        return next((offer.model for offer in self.offers if offer.model), None)

    def blocks(self) -> list[slice]:
        return self.request.blocks(max([offer.least_blocks for offer in self.offers], default=1))

    def encode(self, rows: slice, threads: int) -> list[Group]:
        piece, groups = self.request.piece, []
        names = list(piece)
        place_of = dict(zip(names, range(len(names)), strict=True)).__getitem__
        for offer in self.offers:
            codec, payload = codec_named(offer.codec), offer.encode(rows, threads)
            own = tuple(sorted(map(place_of, offer.columns)))
            reads = tuple(sorted(map(place_of, offer.reads)))
            if codec.checksummed:
                payload += checksum([piece[names[place]][rows] for place in own])
            groups.append(Group(codec.id, own, reads, payload))
        return groups


def choose_route(request: Request) -> ChosenRoute:
    """Ask each codec in turn. An offer is taken if it beats the last codec on the same columns.

    With `fast`, a codec offers only what suits speed, so nothing is compared.
    """
    *special, general = _modules(*CODECS)
    request.free = request.readable = list(request.piece)
    taken: list[Offer] = []
    mismatches = None
    for module in special if request.free else ():
        offer = module.offer(request)
        if offer is None:
            continue
        mismatches = offer.mismatches() if offer.mismatches else mismatches
        if offer.columns and offer.bits and not request.settings.fast:
            offer = _smaller(offer, offer.bits, request, general.offer)
        if offer is not None and offer.columns:
            taken.append(offer)
            own = set(offer.columns)
            request.free = [name for name in request.free if name not in own]
            if not request.free:
                break
            readable = {*_settled(taken), *request.free}
            request.readable = [name for name in request.piece if name in readable]
    if request.free:
        taken.append(general.offer(request))
    return ChosenRoute(request, _in_reading_order(taken), mismatches)


@functools.cache
def _modules(*codecs: Codec) -> list[Any]:
    return list(dict.fromkeys(codec.load() for codec in codecs))


def _smaller(
    offer: Offer, bits: Callable[[], float], request: Request, general: Callable[[Request], Offer]
) -> Offer | None:
    """The offer if it beats the general codec; else that codec's, if it is for all that is left."""
    free = set(request.free)
    readable = [name for name in request.readable if name not in free]
    rival = general(replace(request, free=offer.columns, readable=readable))
    if offer.trial:
        threads = request.settings.threads
        rival_bits: float = 8 * sum(map(len, _map_blocks(rival.encode, offer.trial, threads)))
    else:
        assert rival.bits is not None
        rival_bits = rival.bits()
    if bits() < rival_bits:
        return offer
    return rival if len(offer.columns) == len(free) else None


def _map_blocks(
    encode: Callable[[slice, int], bytes], blocks: Sequence[slice], threads: int
) -> list[bytes]:
    inner = threads if len(blocks) == 1 else 1
    return map_all(lambda rows: encode(rows, inner), blocks, threads)


def _settled(taken: list[Offer]) -> list[str]:
    """The taken columns that depend on no free one, so that any later offer may read them."""
    settled: dict[str, None] = {}
    for offer in _in_reading_order(taken):
        if all(name in settled for name in offer.reads):
            settled.update(dict.fromkeys(offer.columns))
    return list(settled)


def _in_reading_order(offers: list[Offer]) -> list[Offer]:
    if not any(offer.reads for offer in offers):
        return offers
    owner = {name: place for place, offer in enumerate(offers) for name in offer.columns}
    needs = {
        k: sorted({owner[n] for n in offer.reads if n in owner}) for k, offer in enumerate(offers)
    }
    return [offers[place] for place in graphlib.TopologicalSorter(needs).static_order()]
