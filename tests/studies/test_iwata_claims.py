import dataclasses
import math

import numpy as np
import pytest

import trajcode as tc
from trajcode.studies.iwata_claims import log_claim, source_claims
from trajcode.studies.log_input import read_log
from trajcode.studies.log_questions import priced_steps
from trajcode.theory.log_types import LogType


def on_log(source, steps):
    return log_claim(priced_steps(source, read_log(steps)))


def verdicts(source):
    return [claim.verdict for claim in source_claims(source, 200, 0)]


def test_the_theorems_hold(case):
    assert verdicts(case["source"]) == ["holds", "holds", "shown", "shown"]


def test_the_bound_fails_on_draws_from_another_source(taxi, monkeypatch):
    assert verdicts(taxi) == ["holds", "holds", "shown", "shown"]
    monkeypatch.setattr(taxi, "trajectory", tc.Source(taxi.mdp, tc.uniform(taxi.mdp)).trajectory)
    assert verdicts(taxi)[0] == "fails"


def test_the_identity_fails_if_a_divergence_is_left_out(lake, monkeypatch):
    whole = LogType.divergence.fget

    def partial(counts):
        return dataclasses.replace(whole(counts), total=whole(counts).policy)

    monkeypatch.setattr(LogType, "divergence", property(partial))
    assert verdicts(lake)[1] == "fails"


def test_what_is_too_large_is_skipped():
    mdp = tc.random_mdp(4000)
    claims = source_claims(tc.Source(mdp, tc.uniform(mdp)), 20_000, 0)
    assert [claim.verdict for claim in claims] == ["skipped", "holds", "skipped", "skipped"]


@pytest.mark.parametrize(
    "dropped", [(), ("truncated",), ("terminated",), ("reward",), ("truncated", "next_state")]
)
def test_a_log_with_truncations_is_typical_of_its_own_source(lake, dropped):
    steps = lake.sample(50_000, seed=0)
    assert steps["truncated"].any()
    claim = on_log(lake, {role: steps[role] for role in steps if role not in dropped})
    assert claim.note.startswith("typical")


def test_an_atypical_log_is_reported_and_not_failed(taxi):
    steps = tc.Source(taxi.mdp, tc.epsilon_greedy(tc.optimal_q(taxi.mdp), 0.15)).sample(50_000, 0)
    claim = on_log(taxi, steps)
    assert (claim.verdict, claim.note[:8]) == ("shown", "atypical")
    assert claim.bound < claim.measured < math.inf
    for state in (999, (steps["state"][5] + 250) % 500):
        broken = {**steps, "state": np.where(np.arange(50_000) == 5, state, steps["state"])}
        claim = on_log(taxi, broken)
        assert (claim.verdict, claim.measured) == ("shown", math.inf)
