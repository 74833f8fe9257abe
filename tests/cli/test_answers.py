"""What `verify`, `fit`, `model` and `explore --frontier` print."""

import json
from pathlib import Path

import numpy as np
import pytest

import trajcode as tc


def test_verify_leads_with_the_verdict_and_fits_one_screen(run):
    run("simulate", "gridworld:2", "--policy", "epsilon-greedy:0.1", "--steps", 3000, "-o", "a.npz")
    lines = run("verify", "gridworld:2", "a.npz").stdout.splitlines()
    assert lines[0].startswith("The log does not fit")
    assert lines[1].startswith("  policy: action")
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 100
    assert "gridworld:2 under the uniform policy" in "".join(lines)
    assert "Kraft sum is at most 1" in next(line for line in lines if "Theorem 3.4" in line)


def test_passing_checks_are_behind_all(run):
    words, check = ("verify", "bandit:0.3", "-n", 5), "Every draw decodes to itself"
    assert check not in run(*words).stdout
    assert check in run(*words, "--all").stdout


def test_fit_prints_the_rate_of_an_agent_with_memory(run):
    reward = np.random.default_rng(0).integers(2, size=5000)
    np.savez("a.npz", action=np.r_[0, np.cumsum(1 - reward[:-1]) % 2], reward=reward)
    rate = json.loads(run("fit", "a.npz", "--json").stdout)["log_entropy_rate"]
    assert rate["low"] <= 1 <= rate["high"] < 1.01
    printed = run("fit", "a.npz").stdout
    assert str(tc.entropy_rate("a.npz")) in printed
    assert "depend on more than the state" in printed


def test_the_files_of_a_folder_are_not_run_together(run):
    source = tc.markov_chain([[0, 1], [0, 1]], initial=[1, 0])
    Path("runs").mkdir()
    for number in range(3):
        np.savez(f"runs/{number}.npz", state=source.sample(5, 0)["state"])
    run("encode", "runs")
    assert tc.goodness_of_fit(source, "runs").fits
    assert tc.goodness_of_fit(source, "runs.trj").fits


def test_model_shows_a_time_limit_only_where_it_changes_the_cost(run):
    taxi = json.loads(run("model", "Taxi-v4", "--policy", "uniform", "--json").stdout)
    source = tc.Source(mdp := tc.MDP.from_gymnasium("Taxi-v4"), tc.uniform(mdp))
    sampled = tc.information(source, source.sample(100_000, 0)) / 100_000
    assert taxi["time_limited_rate"] == pytest.approx(sampled, abs=1e-3)
    assert "with time limit" in run("model", "Taxi-v4", "--policy", "uniform").stdout
    assert "with time limit" not in run("model", "FrozenLake-v1", "--policy", "uniform").stdout


def test_explore_finds_the_frontier(run):
    result = run("explore", "riverswim", "--frontier", "--json", "--report", "page.html")
    report = json.loads(result.stdout)
    assert [p["value"] for p in report["points"]] == [p.value for p in tc.frontier(tc.riverswim())]
    assert report["sweeps"]["epsilon"][0]["value"] == pytest.approx(report["points"][0]["value"])
    assert Path("page.html").read_text(encoding="utf-8").count("<img") == 1
    assert "does not go with" in run("explore", "bandit", "--frontier", "--learn", status=2).output
