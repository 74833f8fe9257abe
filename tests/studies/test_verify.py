import base64
import json
import re
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from bitarray import bitarray
from brute_force import small_sources
from conftest import CODERS
from hypothesis import given, settings
from hypothesis import strategies as st

import trajcode as tc
from trajcode.studies import verify as module
from trajcode.studies.log_cost import log_cost
from trajcode.studies.log_input import read_log
from trajcode.studies.log_questions import priced_steps

COIN = tc.Source(tc.bandit([0.1]), [[1]])


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(module, "FULL", module.Effort(steps_drawn=5000, most_draws=60))


def with_verdict(result, verdict):
    return [claim for claim in result.claims if claim.verdict == verdict]


def test_nothing_fails_on_the_reference_sources(case):
    result = tc.verify(case["source"], [2, 9], 0.11)
    assert result.ok, with_verdict(result, "fails")
    assert (result.claims[0].verdict == "holds") is case["expected"]["aep_holds"]
    assert len([m for m in result.measurements if m.n == 2]) == 5 + ("arithmetic" in CODERS)


@settings(max_examples=8)
@given(small_sources(max_states=2), st.sampled_from([1, 2, 40]), st.integers(0, 99))
def test_nothing_fails_on_small_sources(source, n, seed):
    assert with_verdict(tc.verify(source, n, 0.05, seed=seed), "fails") == []


def test_draws_that_miss_a_rare_cheap_branch_do_not_fail_a_code():
    mdp = tc.MDP.from_arrays(
        initial=[0.99, 0.01],
        transitions=[[[1, 0]], [[0, 1]]],
        reward_values=[0, 1],
        reward_probs=[[[0.5, 0.5]], [[1, 0]]],
    )
    codes = {"Huffman": tc.HuffmanCode}
    results = [tc.verify(tc.Source(mdp, [[1], [1]]), 30, codes=codes, seed=s) for s in range(3)]
    assert any(result.measurements[0].standard_error < 1e-12 for result in results)
    assert all(result.ok for result in results)


def test_a_premise_that_is_not_met_is_no_failure():
    result = tc.verify(COIN, 100, 0.05)
    (unmet,) = with_verdict(result, "premise not met")
    assert result.ok
    assert (unmet.code, round(unmet.measured, 3), round(unmet.bound, 3)) == (
        "typical set",
        0.811,
        0.589,
    )
    assert "would work" in next(c for c in result.claims if c.code == "Huffman, whole").note


class Padded(tc.HuffmanCode):
    def encode_path(self, path):
        return super().encode_path(path) + bitarray(self.n)


class Wasteful(tc.ANSCode):
    def encode_path(self, path):
        return super().encode_path(path) + bitarray(400)


class Lossy(tc.HuffmanCode):
    def encode_path(self, path):
        return super().encode_path(np.sort(path))


class Clipped(tc.HuffmanCode):
    def encode_path(self, path):
        return super().encode_path(path)[: self.n // 4]


class Posing(tc.OneToOneCode):
    prefix_free = True


class Overfull(tc.HuffmanCode):
    def kraft_sum(self):
        return 1 + Fraction(1, 2**100)


@pytest.mark.parametrize(
    ("code", "n", "failed"),
    [
        (Padded, 4, "= expectation"),
        (Padded, 50, "≤ expectation"),
        (Wasteful, 50, "Mean length ≤ (H"),
        (Lossy, 50, "decodes to itself"),
        (Clipped, 50, "decodes to itself"),
        (Posing, 4, "Kraft sum"),
        (Posing, 4, "begins another"),
        (Posing, 50, "Source coding"),
        (Overfull, 50, "Kraft sum"),
    ],
)
def test_a_broken_code_fails(code, n, failed):
    result = tc.verify(COIN, n, codes={"broken": code})
    assert not result.ok
    assert any(failed in claim.statement for claim in with_verdict(result, "fails"))


def test_a_small_waste_shows_against_the_expectation():
    class Stretched(tc.HuffmanCode):
        def encode_path(self, path):
            return super().encode_path(path) + bitarray(self.n // 10)

    fair = tc.Source(tc.bandit([0.5]), [[1]])
    (failed,) = with_verdict(tc.verify(fair, 100, codes={"broken": Stretched}), "fails")
    assert (failed.measured, failed.bound) == (pytest.approx(1.1), pytest.approx(1))


def test_without_an_n_what_is_slow_is_skipped_by_name(monkeypatch):
    monkeypatch.setattr(module, "QUICK", module.Effort(200, 2, code_edges=1, entropy_work=1e5))
    mdp = tc.riverswim(300)
    result = tc.verify(tc.Source(mdp, tc.uniform(mdp)))
    skipped = {(claim.n, claim.code): claim.note for claim in with_verdict(result, "skipped")}
    assert (result.ok, result.measurements) == (True, [])
    assert "name an n" in skipped[result.bounds[0].typical.n, "arithmetic"]
    assert "mixes too slowly" in skipped[1000, None]


def test_a_bracket_that_rules_nothing_out_proves_no_claim():
    mdp = tc.random_mdp(5)
    result = tc.verify(tc.Source(mdp, tc.uniform(mdp)), 50, 1e-9, codes={})
    assert result.bounds[0].typical.probability == (0, 1)
    assert next(c for c in result.claims if "share of draws" in c.statement).verdict == "shown"


def test_the_share_of_draws_is_set_against_the_theory_and_not_itself():
    mdp = tc.random_mdp(3)
    result = tc.verify(tc.Source(mdp, tc.uniform(mdp)), 60, codes={})
    references = [claim.bound for claim in result.claims if "share of draws" in claim.statement]
    assert references == list(result.bounds[0].typical.probability)


def test_the_premise_is_decided_by_all_that_the_claim_knows(lake):
    effort, codes = (
        module.Effort(2000, 2, table_work=0),
        {"typical": partial(tc.TypicalSetCode, delta=0.3)},
    )
    assert tc.verify(lake, 60, 0.3, codes={}, effort=effort).bounds[0].premise_met is None
    result = tc.verify(lake, 60, 0.3, codes=codes, effort=effort)
    assert result.bounds[0].premise_met
    assert next(c for c in result.claims if "Theorem 3.3" in c.statement).verdict == "holds"


def test_a_huge_n_checks_the_theory_alone():
    result = tc.verify(COIN, 10**12)
    assert (result.ok, result.measurements, result.bounds[0].premise_met) == (True, [], True)


@pytest.mark.parametrize("n", [0, [], "10", 2.5, [3, None]])
def test_a_bad_n_is_refused(n):
    with pytest.raises(tc.InputError, match="n must be"):
        tc.verify(COIN, n)


def test_a_trajectorys_terms_are_its_information_split(case):
    source = case["source"]
    steps = source.trajectory(500, 0)
    state, action, reward = steps["state"], steps["action"], steps["reward"]
    kind = np.searchsorted(case["reward_values"], reward)
    wanted = [
        np.array(case["policy"])[state, action],
        np.array(case["reward_probs"])[state, action, kind],
        [
            case["initial"][state[0]],
            *np.array(case["transitions"])[state[:-1], action[:-1], state[1:]],
        ],
    ]
    cost = log_cost(priced_steps(source, read_log(steps)), 0.1)
    assert cost.terms == pytest.approx(-np.log2(wanted).mean(axis=1), abs=1e-9)
    assert cost.reference == tc.entropy(source, 500) / 500


@pytest.mark.parametrize("dropped", [(), ("truncated",), ("reward",), ("truncated", "next_state")])
def test_a_log_with_time_limits_is_typical(taxi, dropped):
    source = tc.Source(taxi.mdp, tc.uniform(taxi.mdp))
    steps = {role: v for role, v in source.sample(20_000, 0).items() if role not in dropped}
    cost = log_cost(priced_steps(source, read_log(steps)), 0.001)
    assert (cost.typical, cost.impossible_steps) == (True, 0)
    assert cost.information * 20_000 == pytest.approx(tc.information(source, steps))
    assert cost.file_bytes == len(tc.encode(steps, source, embed=False))


def test_an_atypical_or_impossible_log_is_reported_and_not_failed():
    steps = tc.Source(tc.bandit([0.5]), [[1]]).trajectory(400, 0)
    atypical = tc.verify(COIN, 2, steps=steps, codes={})
    steps["action"][7] = 3
    impossible = tc.verify(COIN, 2, steps=steps, codes={})
    assert (atypical.ok, atypical.log.typical, atypical.log.impossible_steps) == (True, False, 0)
    assert (impossible.ok, impossible.log.typical, impossible.log.impossible_steps) == (
        True,
        False,
        1,
    )


def test_the_command_with_a_log(run):
    np.savez("run.npz", **{f"my_{k}": v for k, v in COIN.trajectory(999, 0).items()})
    words = ["verify", "bandit:0.1", "run.npz", "-n", 3, "-n", 20]
    words += [f"--role={role}=my_{role}" for role in ("state", "action", "reward")]
    report = json.loads(run(*words, "--json").stdout)
    assert (report["ok"], report["log"]["steps"]) == (True, 999)
    assert {m["n"] for m in report["measurements"]} == {3, 20}
    assert f"{report['log']['file_rate']:.4f} bits a step" in run(*words).stdout


def test_json_holds_a_set_too_large_to_print(run):
    wide = "bandit:" + ",".join(["0.5"] * 32)
    report = json.loads(run("verify", wide, "-n", 2500, "--json").stdout)
    assert report["bounds"][0]["typical"]["log2_size"] == {"low": 15000, "high": 15000}


def test_the_command_fails_with_a_claim(run, monkeypatch):
    monkeypatch.setattr(module, "standard_codes", lambda *_: {"broken": Lossy})
    assert "fails    Every draw" in run("verify", "bandit:0.3", "-n", 50, status=1).stdout


def test_the_report_stands_alone(run):
    run("verify", "bandit:0.1", "-n", 4, "--report", "out.html")
    page = Path("out.html").read_text(encoding="utf-8")
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(images) == page.count("src=") == 5
    assert all(b"<path" in base64.b64decode(image) for image in images)
    assert "exists" in run("verify", "bandit:0.1", "--report", "out.html", status=1).stderr
