"""The features of a piece, in the order in which each helps most to predict the next."""

from typing import NamedTuple

import numpy as np

from trajcode.codecs.seam import Request
from trajcode.codecs.vectors.constants import BINARY, INDICATOR, READ
from trajcode.codecs.vectors.features import Feature, Grid
from trajcode.codecs.vectors.relations import find_copies, find_restarts, roughness
from trajcode.codecs.vectors.row_layout import as_floats
from trajcode.codecs.vectors.samples import bits_of, sample_steps
from trajcode.codecs.vectors.screening import Screened
from trajcode.columns import Array, Column, ColumnSpec
from trajcode.roles import role_parts

# The stages of a step. A feature that copies the step before is most often this step's state.
INPUT, CARRIED, STATE, ACTION, OUTCOME, REWARD = range(6)
_STAGE_OF_ROLE = {"action": ACTION, "next_state": OUTCOME, "reward": REWARD}
_SAMPLE_STEPS = 256
_MOST_INDICATORS = 8


class Ordering(NamedTuple):
    features: list[Feature]
    stages: Array
    #: For each feature, the one that it copies from the step before, or -1.
    leaders: Array
    restarts: Array


def order_features(request: Request, screened: Screened) -> tuple[Ordering, Ordering]:
    """Two orders. The likelier comes first, with velocities before the positions they move."""
    piece = request.piece
    own = [
        Feature(name, element, Grid(BINARY))
        for name in screened.continuous
        for element in range(as_floats(piece[name][:1]).shape[1])
    ]
    steps = np.random.default_rng(0).integers(2, request.rows, _SAMPLE_STEPS)
    sample = sample_steps(piece, own, steps)
    widths = np.array([ColumnSpec.of("", piece[f.column]).dtype.itemsize for f in own])
    leaders = find_copies(sample, 1)
    leaders[widths != widths[leaders]] = -1
    restarts = find_restarts(request, own, sample, leaders)

    by_role = {n: s for role, s in _STAGE_OF_ROLE.items() for n in role_parts(request.roles, role)}
    stages = np.array([by_role.get(feature.column, STATE) for feature in own])
    # Rewards tell of the next state. If a row does not hold it, they wait for the next row.
    waits = (stages == STATE).any() and (leaders < 0).mean() > 0.75 and OUTCOME not in stages
    led = leaders[leaders >= 0]
    stages[led] = np.where(stages[led] == STATE, OUTCOME, stages[led])
    stages[leaders >= 0] = CARRIED
    for number in np.flatnonzero(stages == REWARD):
        own[number].delay = int(waits and number not in led)

    inputs = [f for name in screened.inputs for f in _input_features(name, piece[name][steps])]

    def ordered(ranks: Array) -> Ordering:
        order = np.lexsort((ranks, -widths, stages))  # Wide floats go before their roundings.
        places = np.append(np.argsort(order) + len(inputs), -1)
        return Ordering(
            inputs + [own[number] for number in order],
            np.concatenate([np.full(len(inputs), INPUT), stages[order]]),
            np.concatenate([np.full(len(inputs), -1), places[leaders[order]]]),
            restarts,
        )

    rough = roughness(sample)
    return ordered(-rough), ordered(rough)


def _input_features(name: str, column: Column) -> list[Feature]:
    """Each item as a number, and if it has few values, as indicators of them."""
    features = []
    is_text = ColumnSpec.of(name, column).dtype.kind in "UST"
    for element, items in enumerate(as_floats(column).T):
        values = np.unique(bits_of(items)).tolist()
        if len(values) > 1 and not is_text:
            features.append(Feature(name, element, Grid(READ)))
        if len(values) <= _MOST_INDICATORS:
            wanted = values[1:] if is_text else values[2:]
            features += [Feature(name, element, Grid(INDICATOR), common=(v,)) for v in wanted]
    return features
