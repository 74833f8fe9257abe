"""Which features repeat others, which move together, and where the chain of steps restarts."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.codecs.vectors.features import Feature
from trajcode.codecs.vectors.row_layout import as_floats
from trajcode.codecs.vectors.samples import LaggedSample, bits_of, sample_steps
from trajcode.columns import Array

_PROBES = 48
_SIGN_STEPS = 512


def find_copies(sample: LaggedSample, lag: int) -> Array:
    """For each feature, another whose bits it mostly has `lag` steps later, or else -1.

    Within a step, that is an earlier feature. Features vote in the steps where they change.
    """
    now, then = sample.bits[0], sample.bits[lag]
    own = np.arange(len(now))
    votes = np.full((len(now), min(_PROBES, now.shape[1])), -1)
    for probe in range(votes.shape[1]):
        known, first = np.unique(then[:, probe], return_index=True)
        place = np.minimum(np.searchsorted(known, now[:, probe]), len(known) - 1)
        found = (known[place] == now[:, probe]) & (now[:, probe] != sample.bits[1, :, probe])
        votes[:, probe] = np.where(found & (first[place] != own), first[place], -1)
    support = (votes[:, :, None] == votes[:, None, :]).sum(axis=2) * (votes >= 0)
    voted = votes[own, support.argmax(axis=1)]
    # A feature that seldom changes is likely to copy in the way that its neighbours do.
    shifts = Counter((voted - own)[voted >= 0].tolist()).most_common(2)
    sources, best = np.full(len(now), -1), np.full(len(now), 0.5)
    for others in (voted, *(own + shift for shift, _ in shifts)):
        valid = (others >= 0) & (others < (len(now) if lag else own))
        rate = (now == then[np.where(valid, others, 0)]).mean(axis=1) * valid
        sources, best = np.where(rate > best, others, sources), np.maximum(rate, best)
    return np.where(best >= (now == sample.bits[1]).mean(axis=1), sources, -1)


def roughness(sample: LaggedSample) -> Array:
    """How far each feature moves in a step, for its spread."""
    now, before = sample.values[:2]
    spread = np.median(np.abs(now - np.roll(now, 1, axis=1)), axis=1)
    return np.median(np.abs(now - before), axis=1) / (spread + 1e-300)


def find_restarts(
    request: Request, features: Sequence[Feature], sample: LaggedSample, leaders: Array
) -> Array:
    """The rows that do not follow from the one before.

    These are where a copy of the last step fails, or else where an episode begins with a jump.
    """
    moving = (sample.bits[0] != sample.bits[1]).mean(axis=1) * (leaders >= 0)
    if moving.max() > 0.5:
        copy, leader = (
            bits_of(as_floats(request.piece[feature.column])[:, feature.element])
            for feature in (features[moving.argmax()], features[leaders[moving.argmax()]])
        )
        return np.flatnonzero(copy[1:] != leader[:-1]) + 1
    starts = np.flatnonzero(request.episode_starts)[1:]
    if not len(starts):
        return starts
    at_starts = sample_steps(request.piece, features, starts[:: len(starts) // 256 + 1])
    # Second differences show a jump even in a feature that moves quickly.
    jumps, usual = (np.abs(np.diff(s.values, 2, axis=0)[0]) for s in (at_starts, sample))
    changed = (np.median(jumps, axis=1) > 2 * np.median(usual, axis=1)).any()
    return starts if changed else starts[:0]


class Affinities:
    """Finds the features that move with one, by how often their signs agree."""

    def __init__(self, sample: LaggedSample) -> None:
        now, before = sample.values[:2, :, :_SIGN_STEPS]
        middle = np.median(now, axis=1, keepdims=True)
        signs = np.zeros((3, len(now), _SIGN_STEPS), bool)
        signs[..., : now.shape[1]] = now > before, now > middle, before > middle
        self._steps = now.shape[1]
        self._signs = np.packbits(signs, axis=2).view(np.uint64).transpose(2, 0, 1).copy()

    def closest(self, number: int, among: Array, count: int) -> Array:
        """So many of these features, of which some are simply its neighbours."""
        differing = np.bitwise_count(self._signs ^ self._signs[:, :1, number, None])
        scores = np.abs(differing.sum(axis=0, dtype=np.int16) - self._steps // 2).max(axis=0)[among]
        scores[np.abs(among - number) <= count // 8] = _SIGN_STEPS
        return np.sort(among[np.argsort(-scores, kind="stable")[:count]])
