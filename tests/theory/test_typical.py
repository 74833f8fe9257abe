import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from brute_force import all_logs, small_sources
from conftest import CASES
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import trajcode as tc
from trajcode.theory import spectrum
from trajcode.theory.aep import equipartition, guaranteed_n
from trajcode.theory.bounds import length_bounds
from trajcode.theory.episode_costs import episode_entropy

ENVIRONMENTS = json.loads((Path(__file__).parents[1] / "reference/gymnasium.json").read_text())


def coin(chance):
    return tc.Source(tc.bandit([chance]), [[1]])


def by_rounded_costs(source, n, delta):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spectrum, "MAX_ARCS", 0)
        patch.setattr(spectrum, "_LONGEST", {})
        return tc.typical_set(source, n, delta)


def test_reference_values(case):
    for wanted in case["expected"]["typical"]:
        n = wanted["n"]
        bounds = length_bounds(case["source"], n, wanted["delta"])
        assert bounds.typical.size == wanted["size"]
        assert np.exp2(bounds.typical.log2_size) == pytest.approx([wanted["size"]] * 2)
        assert bounds.typical.probability == pytest.approx([wanted["probability"]] * 2, rel=1e-9)
        assert bounds.theorem / n == pytest.approx(wanted["theorem_3_3_bound"], rel=1e-9)
        assert bounds.unconditional / n == pytest.approx(wanted["unconditional_bound"], rel=1e-9)
        assert bounds.premise_met is wanted["premise_holds"]


@given(small_sources(), st.integers(2, 4), st.sampled_from([0.031, 0.23, 0.77]))
def test_both_methods_against_brute_force(source, n, delta):
    p = np.array(list(all_logs(source, n).values()))
    typical = p[abs(np.log2(p) - p @ np.log2(p)) <= n * delta]
    exact, rounded = tc.typical_set(source, n, delta), by_rounded_costs(source, n, delta)
    assert (exact.size, exact.probability.low) == (len(typical), pytest.approx(typical.sum()))
    assert rounded.method == "rounded costs"
    assert rounded.probability.low - 1e-12 <= typical.sum() <= rounded.probability.high + 1e-12
    assert rounded.log2_size.low - 1e-9 <= exact.log2_size.low <= rounded.log2_size.high + 1e-9


@given(small_sources(), st.integers(1, 3))
def test_the_spectrum_against_brute_force(source, n):
    found = spectrum.Spectrum(source, n)
    wanted = np.sort(-np.log2(list(all_logs(source, n).values())))
    assert np.repeat(found.costs, found.counts) == pytest.approx(wanted, abs=1e-9)
    assert found.masses == pytest.approx(np.exp2(-found.costs) * found.counts)


@pytest.mark.parametrize(
    ("n", "method"), [(1000, "exact"), (5000, "rounded costs"), (10**6, "Chebyshev")]
)
def test_a_coin_against_the_binomial_law(n, method):
    delta, wins = 0.02, np.arange(n + 1)
    typical = wins[abs(wins - 0.1 * n) * math.log2(9) <= n * delta]
    chance = binom.pmf(typical, n, 0.1).sum()
    log2_size = np.logaddexp.reduce(binom.logpmf(typical, n, 0.5)) / math.log(2) + n
    found = tc.typical_set(coin(0.1), n, delta)
    assert found.method == method
    assert found.probability == pytest.approx([chance] * 2, abs=3e-3)
    assert found.probability.low - 1e-9 <= chance <= found.probability.high + 1e-9
    assert found.log2_size.low - 1e-6 <= log2_size <= found.log2_size.high + 1e-6


def test_brackets_are_tight_where_the_spectrum_is_too_large():
    laws = ("initial", "transitions", "reward_values", "reward_probs")
    dense = tc.Source(tc.MDP.from_arrays(**{k: CASES[0][k] for k in laws}), CASES[0]["policy"])
    found = tc.typical_set(dense, 200, 0.1)
    assert 0.656 < found.probability.low < found.probability.high < 0.6726
    assert 551.7 < found.log2_size.low < found.log2_size.high < 552.4


def test_a_trajectory_on_the_boundary_is_typical():
    source = tc.Source(tc.bandit([0, 0, 0]), [[0.5, 0.25, 0.25]])
    assert tc.typical_set(source, 3, 0.5).size == 27


@pytest.mark.parametrize("delta", [0, -1, math.nan, math.inf, "0.1"])
def test_a_bad_delta_is_refused(delta):
    with pytest.raises(tc.InputError, match="delta"):
        tc.typical_set(coin(0.5), 5, delta)


def test_reference_limits(case):
    found, wanted = equipartition(case["source"]), case["expected"]
    rate = math.inf if wanted["varentropy_rate"] is None else wanted["varentropy_rate"]
    assert found.holds is wanted["aep_holds"]
    assert found.varentropy_rate == pytest.approx(rate, rel=1e-6, abs=1e-12)
    assert found.rate_variance == pytest.approx(wanted["varentropy_over_n2_limit"], abs=1e-12)
    assert (guaranteed_n(case["source"], 0.1) is not None) is wanted["aep_holds"]


@given(small_sources(max_states=4), st.sampled_from([0.05, 0.4]))
def test_limits_and_the_guaranteed_n_against_the_exact_varentropy(source, delta):
    found, huge = equipartition(source), 10**9
    if not found.holds:
        assert tc.varentropy(source, huge) / huge**2 == pytest.approx(found.rate_variance)
        return
    assert tc.varentropy(source, huge) / huge == pytest.approx(found.varentropy_rate, abs=1e-5)
    first = guaranteed_n(source, delta)
    for n in (first, first + 1, 3 * first):
        assert tc.varentropy(source, n) < n**2 * delta**3


def test_the_guaranteed_n_is_not_far_above_chebyshevs():
    least = tc.varentropy(coin(0.1), 1) / 0.05**3
    assert least < guaranteed_n(coin(0.1), 0.05) < 1.05 * least


@pytest.mark.parametrize("wanted", ENVIRONMENTS["environments"], ids=lambda entry: entry["env"])
def test_reference_episodes(wanted):
    mdp = tc.MDP.from_gymnasium(wanted["env"])
    source = tc.Source(mdp, tc.uniform(mdp))
    assert tc.entropy(source, 10**15) / 10**15 == pytest.approx(wanted["psi_restart"], rel=1e-9)
    for prefix, limit in (("", None), ("limited_", mdp.time_limit))[: 1 + bool(mdp.time_limit)]:
        assert episode_entropy(source, limit) == pytest.approx(
            (wanted[f"{prefix}episode_entropy"], wanted[f"{prefix}episode_length"]), rel=1e-9
        )


@given(small_sources(), st.integers(1, 3))
def test_limited_episodes_against_brute_force(source, limit):
    law = Counter()
    roles = ("state", "action", "reward", "next_state", "terminated")
    for rows, p in all_logs(source, limit, roles).items():
        law[rows[: next((k for k, row in enumerate(rows, 1) if row[-1]), limit)]] += p
    wanted = [sum(-p * math.log2(p) for p in law.values()), sum(p * len(e) for e, p in law.items())]
    assert episode_entropy(source, limit) == pytest.approx(wanted)


def test_episodes_that_may_never_end():
    assert episode_entropy(coin(0.5)) == (math.inf, math.inf)
    stuck = tc.MDP.from_outcomes(
        initial=[1, 0],
        state=[0, 0, 1],
        action=[0, 0, 0],
        probability=[0.5, 0.5, 1],
        next_state=[0, 1, 1],
        terminated=[True, False, False],
    )
    assert episode_entropy(tc.Source(stuck, [[1], [1]])) == (pytest.approx(1), math.inf)
