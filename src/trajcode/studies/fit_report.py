"""How well a log supports the source fitted to it."""

from dataclasses import dataclass

import numpy as np

from trajcode import sparse
from trajcode.errors import InputError
from trajcode.mdp.labels import indices_of
from trajcode.mdp.logs import Log
from trajcode.mdp.source import Source
from trajcode.studies.spending import log_file_bits
from trajcode.theory.complexity import stochastic_complexity
from trajcode.theory.pricing import price
from trajcode.theory.rate_estimate import EntropyRate, estimate_rate

# Past these, the fitted source's entropy is low by several per cent.
_THIN_UNSEEN_SHARE = 0.02
_THIN_STEPS_PER_PARAMETER = 20


@dataclass(frozen=True)
class FitReport:
    steps: int
    left_out_rows: int  # Those with a cell missing.
    states: int
    actions: int
    parameters: int
    log_entropy_rate: EntropyRate | None  # Of whatever drew the log; None for a single step.
    entropy_rate: float  # ψ of the fitted source.
    estimated_bits_per_step: float  # −log₂ p of the log under it.
    coded_bits_per_step: float  # The same columns as a file with no model given.
    unseen_share: float  # Good–Turing: the chance that one more step would be of a new kind.
    thin: bool


def judge_fit(source: Source, log: Log) -> FitReport:
    kinds, mdp = indices_of(source.mdp, log.kinds), source.mdp
    fitted = log.only(source.view(kinds).find_rows(kinds) >= 0)
    if len(fitted) == 0:
        raise InputError("the log has no complete steps")
    steps, (bits, unseen) = len(fitted), _cost_and_novelty(source, fitted)
    states = len(np.unique(mdp.state))
    parameters = len(mdp.state) - states + int(np.count_nonzero(mdp.initial)) - 1
    return FitReport(
        steps=steps,
        left_out_rows=len(log) - steps,
        states=states,
        actions=len(np.unique(mdp.action)),
        parameters=parameters,
        log_entropy_rate=estimate_rate(fitted) if steps > 1 else None,
        entropy_rate=stochastic_complexity(source).total,
        estimated_bits_per_step=bits / steps,
        coded_bits_per_step=log_file_bits(log) / steps,
        unseen_share=unseen,
        thin=unseen > _THIN_UNSEEN_SHARE or steps < _THIN_STEPS_PER_PARAMETER * parameters,
    )


def _cost_and_novelty(source: Source, log: Log) -> tuple[float, float]:
    """The log's bits, and the share of its steps whose outcome was seen only once."""
    priced = price(source, log, lenient=True)
    outcome = {"next_state": priced.following, **priced.steps}
    outcome.pop("truncated", None)
    seen = np.bincount(sparse.group_rows(list(outcome.values()))[1], priced.times)
    return priced.information, int(np.count_nonzero(seen == 1)) / len(log)
