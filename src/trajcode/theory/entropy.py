"""The mean and the variance of −log₂ p(K^n), exactly, for any n.

The cost of the last t steps is built up a step at a time until it grows in a settled way, and the
rest is extrapolated. Where that is slower than squaring the dense chain, the chain is squared.
"""

import math

import numpy as np

from trajcode import sparse
from trajcode.columns import Array
from trajcode.errors import LimitError, whole_number
from trajcode.mdp.source import Source, require_source
from trajcode.memo import remembered
from trajcode.theory.chain import chain_of
from trajcode.theory.costs import Moments, Stretch, WithRestarts, first_step, last_step, one_step

MAX_N = 10**18
#: Up to this many reachable states, no chain mixes too slowly.
MAX_DENSE_STATES = 4000

# Work is counted in visits to an edge, which take some nanoseconds each.
_MAX_WORK = 2e10
_STEP_OVERHEAD = 10_000
_DENSE_TERMS_A_VISIT = 30
_TOLERANCE = 1e-12
_ROUNDING = 2e-15
_NEVER = 1e-40
# After this share of the work allowed, the sums must be on course to settle within the rest.
_TRIAL = 1 / 16


def entropy(source: Source, n: int) -> float:
    """H(K^n): the bits of n states, actions and rewards together."""
    return moments(require_source(source, "entropy"), n)[0]


def varentropy(source: Source, n: int) -> float:
    """The variance of −log₂ p(K^n), in bits squared."""
    return moments(require_source(source, "varentropy"), n)[1]


def moments(source: Source, n: int, max_work: float = math.inf) -> tuple[float, float]:
    """The entropy and the varentropy, for the price of either."""
    n = whole_number("n", n, 0, MAX_N)
    known = _known(source)
    if n not in known:
        known[n] = _moments(source, n, max_work)
    return known[n]


@remembered
def _known(_: Source) -> dict[int, tuple[float, float]]:
    return {}


def _moments(source: Source, n: int, max_work: float) -> tuple[float, float]:
    if n == 0:
        return 0.0, 0.0
    graph, states = source.graph(), np.flatnonzero(source.reachable)
    initial, count = source.mdp.initial[states], len(states)
    cost, chain, excess = one_step(graph)
    cost, later = (Moments(m.mean[states], m.variance[states]) for m in (cost, last_step(graph)))
    chain, excess = chain.among(states), excess.among(states)

    work = count**3 * math.log2(n) / _DENSE_TERMS_A_VISIT
    can_square = count <= MAX_DENSE_STATES and work <= max_work
    work = work if can_square else min(_MAX_WORK, max_work)
    patience = int(work / (chain.moves.nnz + 5 * count + _STEP_OVERHEAD))
    classes = chain_of(source).closed_class[states]
    later, left = _iterate(Stretch(cost, chain, excess), later, initial, classes, n - 1, patience)
    if left and not can_square:
        raise LimitError(
            f"this chain of {count:,} states mixes too slowly for the entropy of {n:,} steps; "
            f"up to {patience:,} would work"
        )
    if left:
        later = _square(cost, chain, excess, later, initial, left)
    return first_step(initial, later)


def _iterate(
    step: Stretch, later: Moments, initial: Array, classes: Array, steps: int, patience: int
) -> tuple[Moments, int]:
    """Put steps before `later` until they or the patience run out. Also gives the steps left.

    If a window of steps adds the same to all states of a closed class, so does each further window,
    because the chain only averages. Windows of every length are tried, so periods do no harm.
    """
    recurrent = np.flatnonzero(classes >= 0)
    members = recurrent[np.argsort(classes[recurrent])]
    firsts = sparse.offsets(classes[recurrent], 0)[:-1]
    lingering: Array | None = (classes < 0).astype(np.float64)
    anchor, window, transient_steps = later, 0, 0
    # The ln of how far the sums were from settled as this window began, and the one before.
    distance = earlier = math.inf
    for done in range(1, min(steps, patience) + 1):
        later, window = step.before(later, initial @ later.mean), window + 1
        if lingering is not None:
            lingering, transient_steps = step.chain @ lingering, done
            gap, settled = lingering.max() / _NEVER, False
            if gap <= 1:
                lingering, distance, earlier = None, math.inf, math.inf
        else:
            rise, gap = _class_rises(anchor, later, window, members, firsts)
            settled = gap <= 1
        if window == 1:
            earlier, distance = distance, math.log(max(gap, 1))
        if settled:
            # The leap spoils the transient states, so it leaves steps enough to forget them.
            windows = max(steps - done - transient_steps, 0) // window
            rises = zip(later, rise, strict=True)
            later = Moments(*(moment + windows * each[classes] for moment, each in rises))
            for _ in range(steps - done - windows * window):
                later = step.before(later, initial @ later.mean)
            return later, 0
        if 2 * window >= done:
            too_slow = distance * window > 2 * (earlier - distance) * patience
            if steps > patience and done > _TRIAL * patience and too_slow:
                return later, steps - done
            anchor, window = later, 0
    return later, max(steps - patience, 0)


def _class_rises(
    before: Moments, after: Moments, window: int, members: Array, firsts: Array
) -> tuple[Moments, float]:
    """What a window added to each closed class, and how much that varies, in tolerances."""
    rises, uneven = [], 0.0
    for old, new, scale in zip(before, after, (0, window * np.ptp(after.mean) ** 2), strict=True):
        rise = (new - old)[members]
        low, high = np.minimum.reduceat(rise, firsts), np.maximum.reduceat(rise, firsts)
        tolerance = _TOLERANCE * np.abs(high) + _ROUNDING * (new.max() + scale) + _NEVER
        uneven = max(uneven, ((high - low) / tolerance).max())
        rises.append(np.maximum(low + high, 0) / 2)
    return Moments(*rises), uneven


def _square(
    cost: Moments,
    sparse_chain: WithRestarts,
    sparse_excess: WithRestarts,
    later: Moments,
    initial: Array,
    steps: int,
) -> Moments:
    """Put the steps before `later` in stretches of 1, 2, 4 and so on."""
    chain, excess = sparse_chain.dense(), sparse_excess.dense()
    while True:
        stretch = Stretch(cost, chain, excess)
        if steps & 1:
            later = stretch.before(later, initial @ later.mean)
        steps >>= 1
        if steps == 0:
            return later
        centre = initial @ cost.mean
        centred = (cost.mean - centre)[:, None]
        cost = stretch.before(cost, centre)
        excess = excess @ chain + chain @ (excess + centred * chain)
        chain, ahead = chain @ chain, chain @ centred
        # Rounding in the rows' sums would double with each squaring.
        chain /= chain.sum(axis=1, keepdims=True)
        excess -= ahead * chain
        excess -= excess.sum(axis=1, keepdims=True) * chain
        # Subnormal numbers are slow to multiply.
        negligible = chain < 1e-140
        chain[negligible] = excess[negligible] = 0
