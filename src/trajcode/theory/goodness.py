"""Whether a log fits a source: one p-value, and the parts of the model that are at odds with it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trajcode import sparse
from trajcode.columns import Array
from trajcode.roles import TRAJECTORY_ROLES
from trajcode.theory.choices import Choice, choices
from trajcode.theory.deviance import cell_deviance, tail_chance
from trajcode.theory.memory_search import Past, Recall
from trajcode.theory.pricing import PricedLog

#: A log fits unless its p-value is below this.
LEVEL = 1e-3
PARTS = ("policy", "rewards", "transitions", "starts", "endings", "memory")
# Each choice has three tests, which share its level. The sum over all cells is best against many
# small errors, the worst cell against one, and the learner where the counts are thin.
_SUM_SHARE, _CELL_SHARE, _LEARNER_SHARE = 0.8, 0.1, 0.1
_MOST_MISFITS = 5
_CERTAIN = 1 - 1e-12
_NOUNS = {"next_state": "next state", "following": "next state", "start": "first state"}


@dataclass(frozen=True)
class Misfit:
    """Something that the log holds more or less often than the model expects.

    `state` and `action` are the log's own labels, or None where they do not apply. A misfit of
    memory has no counts.
    """

    part: str
    state: Any
    action: Any
    seen: int | None
    expected: float | None
    description: str


@dataclass(frozen=True)
class GoodnessOfFit:
    """The verdict on a log. `print` gives it in words."""

    p_value: float
    fits: bool  # At level 0.001.
    steps: int
    impossible_steps: int
    parts: dict[str, float]  # The p-value of each part that the log could have contradicted.
    wrong: list[str]  # The parts that are enough to reject the model.
    misfits: list[Misfit]  # Those parts' worst, with the worst first.

    @property
    def verdict(self) -> str:
        if self.impossible_steps:
            count = f"{self.impossible_steps:,} of its {self.steps:,} steps cannot happen"
            return f"The log does not fit the model: {count}."
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        answer = "fits" if self.fits else "does not fit"
        chance = f"p = {self.p_value:.2g}" if self.p_value > 1e-12 else "p < 1e-12"
        return f"The log {answer} the model ({chance} on {steps})."

    def __str__(self) -> str:
        return "\n".join([self.verdict, *(f"  {m.part}: {m.description}" for m in self.misfits)])


class _Trial(NamedTuple):
    p_value: float
    misfits: list[tuple[float, Misfit]]  # With their deviances.


def judge(priced: PricedLog) -> GoodnessOfFit:
    past = Past({r: priced.steps[r] for r in TRAJECTORY_ROLES if r in priced.steps}, priced.kind)
    trials: dict[str, list[_Trial]] = defaultdict(list)
    certain: set[str] = set()  # Parts that left nothing to chance, and so use up none of the level.
    for choice in choices(priced):
        if not choice.made.any():
            continue
        if (choice.chance[choice.made] > _CERTAIN).all():
            certain.add(choice.part)
            continue
        places = past.sample(choice.made & (choice.chance > 0))
        kind = priced.kind[places]
        recall = past.search(places, choice.context[kind], choice.value[kind], choice.chance[kind])
        trials[choice.part].append(_count_trial(priced, choice, recall.plain_gain))
        if recall.cues:
            trials["memory"].append(_memory_trial(choice, recall))
    if priced.start_bits == math.inf:
        state = _label(priced, "state", priced.own[priced.kind[0]])
        text = f"the log begins in state {state!r}, where no episode can"
        trials["starts"].append(_Trial(0, [(math.inf, Misfit("starts", state, None, 1, 0, text))]))

    parts = {part: _joint([t.p_value for t in trials[part]]) for part in PARTS if trials[part]}
    impossible = priced.impossible_steps
    p_value = 0.0 if impossible else _joint(list(parts.values()))
    wrong = [part for part, p in parts.items() if _joint([p] * len(parts)) < LEVEL]
    parts = {part: parts.get(part, 1.0) for part in PARTS if part in {*parts, *certain}}
    # Each wrong part names its worst misfit before any names a second.
    ranked = [
        (place, -deviance, misfit)
        for part in wrong
        for place, (deviance, misfit) in enumerate(_worst_first(trials[part]))
    ]
    misfits = [misfit for *_, misfit in sorted(ranked, key=lambda entry: entry[:2])]
    kept = misfits[: max(_MOST_MISFITS, len(wrong))]
    return GoodnessOfFit(
        p_value, p_value >= LEVEL, len(priced.kind), impossible, parts, wrong, kept
    )


def _worst_first(trials: list[_Trial]) -> list[tuple[float, Misfit]]:
    found = [entry for trial in trials if trial.p_value < LEVEL for entry in trial.misfits]
    return sorted(found, key=lambda entry: -entry[0])


def _joint(p_values: list[float]) -> float:
    """Šidák's p-value for the least of several."""
    least = min(p_values, default=1.0)
    return -math.expm1(len(p_values) * math.log1p(-least)) + 0.0 if least < 1 else 1.0


def _count_trial(priced: PricedLog, choice: Choice, learner_gain: float) -> _Trial:
    kinds = np.flatnonzero(choice.made)
    cells = [choice.context[kinds], choice.value[kinds], choice.chance[kinds] > 0]
    first, cell = sparse.group_rows(cells)
    kind, seen = kinds[first], np.bincount(cell, priced.times[kinds])
    visits = np.bincount(choice.context[kind], seen, choice.contexts)
    expected = visits[choice.context[kind]] * choice.chance[kind]
    deviance = cell_deviance(seen, expected)
    # A cell that was never seen adds twice its mean.
    total = deviance.sum() + 2 * (seen.sum() - expected.sum())
    p_value = min(
        tail_chance(total, choice.moments(visits)) / _SUM_SHARE,
        2 * choice.cells * math.exp(-deviance.max() / 2) / _CELL_SHARE,
        math.exp(-max(learner_gain, 0)) / _LEARNER_SHARE,
        1.0,
    )
    worst = np.lexsort((-seen, -deviance))[:_MOST_MISFITS]
    if np.isinf(total):
        worst = worst[np.isinf(deviance[worst])]
    return _Trial(
        p_value,
        [(deviance[k], _misfit(priced, choice, kind[k], int(seen[k]), expected[k])) for k in worst],
    )


def _misfit(priced: PricedLog, choice: Choice, kind: int, seen: int, expected: float) -> Misfit:
    own, role = priced.own[kind], choice.role
    state, action = _label(priced, "state", own), _label(priced, "action", own)
    if role in ("following", "start"):
        value = _label(priced, "state", priced.successor[kind])
    else:
        value = _label(priced, role, own)
    event = f"{_NOUNS.get(role, role)} {value!r}"
    if role == "terminated":
        event = "the episode ending" if value else "the episode going on"
    if role == "start":
        state, action, place = value, None, ""
    elif role == "action" or action is None:
        place = f" in state {state!r}"
    else:
        place = f" after state {state!r} and action {action!r}"
    wanted = f"{expected:,.1f}" if expected >= 1 else f"{expected:.2g}"
    model = f"expects {wanted}" if expected else "rules it out"
    text = f"{event}{place} has a count of {seen:,}; the model {model}"
    return Misfit(choice.part, state, action, seen, float(expected), text)


def _memory_trial(choice: Choice, recall: Recall) -> _Trial:
    noun, lag = _NOUNS.get(choice.role, choice.role), max(cue.lag for cue in recall.cues)
    noun = "ending" if noun == "terminated" else noun
    used = [role for role in TRAJECTORY_ROLES if any(cue.role == role for cue in recall.cues)]
    roles = " and ".join(used).replace(" and ", ", ", max(len(used) - 2, 0))
    if lag == 1:
        when = "of the step before"
    else:
        when = f"{lag} steps before" if len(recall.cues) == 1 else f"of the {lag} steps before"
    misfit = Misfit("memory", None, None, None, None, f"the {noun} depends on the {roles} {when}")
    return _Trial(math.exp(-max(recall.gain, 0)), [(2 * recall.gain, misfit)])


def _label(priced: PricedLog, role: str, kind: Array | int) -> Any:
    return priced.log.kinds[role][kind].item() if role in priced.log.kinds else None
