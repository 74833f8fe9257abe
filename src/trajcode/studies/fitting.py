"""How well a log supports the source fitted to it."""

from dataclasses import dataclass

import numpy as np

from trajcode.columns import Steps, take_rows
from trajcode.mdp.labels import to_indices
from trajcode.mdp.source import Source
from trajcode.studies.spending import file_bits
from trajcode.theory.complexity import stochastic_complexity
from trajcode.theory.information import step_information

# Past these, the estimate is low by several per cent.
_THIN_UNSEEN_SHARE = 0.02
_THIN_STEPS_PER_PARAMETER = 20


@dataclass(frozen=True)
class FitReport:
    steps: int
    left_out_rows: int  # Those with a cell missing.
    states: int
    actions: int
    parameters: int
    entropy_rate: float  # ψ of the fitted source.
    estimated_bits_per_step: float  # −log₂ p of the log under it.
    coded_bits_per_step: float  # The same columns as a file with no model given.
    unseen_share: float  # Good–Turing: the chance that one more step would be of a new kind.
    thin: bool


def judge_fit(source: Source, columns: Steps) -> FitReport:
    """`columns` are the log's, from `labels.role_columns`."""
    indices = to_indices(source.mdp, columns)
    row = source.graph(indices).find_rows(indices)
    indices, row = _as_fitted(indices, row >= 0), row[row >= 0]
    bits = step_information(source, indices)
    steps, seen = len(bits), np.bincount(row)
    states = len(np.unique(source.mdp.state))
    parameters = len(source.mdp.state) - states + int(np.count_nonzero(source.mdp.initial)) - 1
    # Where rows do not show the next state, each move from a row is a kind of its own.
    if "next_state" not in indices:
        moves = row[:-1] * (source.mdp.n_states + 1) + indices["state"][1:] + 1
        seen = np.unique(moves, return_counts=True)[1]
    unseen = int(np.count_nonzero(seen == 1)) / steps
    return FitReport(
        steps=steps,
        left_out_rows=len(columns["state"]) - steps,
        states=states,
        actions=len(np.unique(source.mdp.action)),
        parameters=parameters,
        entropy_rate=stochastic_complexity(source).total,
        estimated_bits_per_step=float(bits.sum()) / steps,
        coded_bits_per_step=file_bits(columns) / steps,
        unseen_share=unseen,
        thin=unseen > _THIN_UNSEEN_SHARE or steps < _THIN_STEPS_PER_PARAMETER * parameters,
    )


def _as_fitted(indices: Steps, is_step: np.ndarray) -> Steps:
    """Drop the rows that the fit left out. An episode ends before each, and at a break."""
    ends = indices.get("truncated", False) | np.append(~is_step[1:], False)
    if "next_state" in indices:
        ends[:-1] |= indices["next_state"][:-1] != indices["state"][1:]
    return take_rows({**indices, "truncated": ends}, is_step)
