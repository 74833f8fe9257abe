import json
import math
import runpy
from pathlib import Path

import pytest
from scipy.special import rel_entr

import trajcode as tc
from trajcode.mdp.q_learning import q_learning
from trajcode.studies import explore, spending
from trajcode.studies.explore import follow_learning, sweep
from trajcode.theory.abstraction import same_best_actions, state_abstraction


def test_a_sweep_of_a_bandit_in_closed_form():
    greedy, half = sweep(tc.bandit([0, 1]), "epsilon", [0, 0.5], discount=0.9, steps=50_000)
    assert (greedy.psi.total, greedy.expected_return) == (0, pytest.approx(10))
    assert greedy.slope.total == math.inf
    assert half.psi.total == pytest.approx(2 - 0.75 * math.log2(3))
    assert half.slope.total == pytest.approx(math.log2(3) / 2)
    assert half.expected_return == pytest.approx(7.5)
    assert half.log_bits == pytest.approx(half.psi.total, abs=0.04)


@pytest.mark.parametrize("parameter", ["beta", "epsilon"])
def test_a_learning_run_is_measured_on_its_own_log(lake, parameter):
    mdp, schedule = lake.mdp, {parameter: (1, 0.3)}
    (point,) = follow_learning(mdp, 20_000, 1, **schedule)
    run = q_learning(mdp, 20_000, **schedule, seed=0)
    ideal = (tc.softmax if parameter == "beta" else tc.epsilon_greedy)(tc.optimal_q(mdp), 0.3)
    gaps = rel_entr(ideal, run.policy).sum(axis=1) / math.log(2)
    assert (point.parameter, point.divergence) == (
        0.3,
        pytest.approx(gaps[run.steps["state"]].mean()),
    )
    assert point.log2_share == pytest.approx(20_000 * (point.psi.total - math.log2(64 * 4 * 2)))
    assert point.psi == tc.stochastic_complexity(tc.Source(mdp, run.policy))
    assert point.log_bits == 8 * len(tc.encode(run.steps, mdp, embed=False)) / 20_000


def test_the_divergence_vanishes_once_q_is_learned_whatever_the_schedule():
    mdp = tc.random_mdp(3, 2, 30)
    run = follow_learning(mdp, 60_000, 3, epsilon=(1, 0.5), rate=(0.005, 0), discount=0.3)
    assert [point.divergence for point in run[1:]] == [0, 0]
    source = tc.Source(mdp, tc.uniform(mdp))
    assert [point.radius for point in run] == [tc.paper_radius(source, p.step) for p in run]


def test_the_divergence_is_finite_where_softmax_rounds_to_zero():
    # The first arm that is tried pays, and so the other is never tried.
    mdp = tc.MDP.from_arrays(initial=[1], transitions=[[[1], [1]]], rewards=[[1, 1]])
    (point,) = follow_learning(mdp, 1000, 1, beta=5000, rate=1, discount=0)
    assert point.divergence == pytest.approx(0.5 * 5000 / math.log(2) - 1)


def test_bits_count_only_if_they_decode(taxi, monkeypatch):
    monkeypatch.setattr(tc.Reader, "read", lambda *_: taxi.sample(100, seed=1))
    with pytest.raises(tc.CorruptError):
        spending.spent_bits(taxi.sample(100, seed=0), taxi)


def test_merging_states_that_only_add_noise_saves_their_entropy():
    mdp = tc.MDP.from_arrays(
        initial=[1 / 8] * 8, transitions=[[[1 / 8] * 8]] * 8, rewards=[[0]] * 8
    )
    steps = tc.Source(mdp, tc.uniform(mdp)).sample(20_000, seed=0)
    saving = spending.abstraction_saving(state_abstraction([mdp], same_best_actions()), mdp, steps)
    assert saving == pytest.approx(3, abs=0.1)


def test_the_command_sweeps_and_finds_a_rate(run):
    report = run("explore", "riverswim", "--steps", 0, "--json", "--report", "sweep.html")
    assert [point["parameter"] for point in json.loads(report.stdout)["points"]][::13] == [0, 1]
    assert Path("sweep.html").read_text(encoding="utf-8").count("<img") == 3
    found = run("explore", "riverswim", "--softmax", "--bits", 1.5, "--steps", 500, "--json")
    (point,) = json.loads(found.stdout)["points"]
    assert point["psi"]["total"] == pytest.approx(1.5)


@pytest.mark.parametrize("options", ["--epsilon 0,1", "--epsilon 1,0 --learn --stages 2"])
def test_a_refused_chain_costs_only_its_own_point(run, monkeypatch, options):
    def refusing(source):
        if source.policy.max() == 1:
            raise tc.LimitError("too slow")
        return tc.stochastic_complexity(source)

    monkeypatch.setattr(explore, "stochastic_complexity", refusing)
    words = ["explore", "bandit", "--steps", 500, *options.split()]
    points = json.loads(run(*words, "--json").stdout)["points"]
    assert [point["psi"] is None for point in points] == [p["parameter"] == 0 for p in points]
    result = run(*words, "--report", "page.html")
    assert "–" in result.stdout
    assert "too slowly to solve at ε = 0" in result.stderr


def test_the_command_follows_learning(run):
    options = ("--learn", "--beta", "0,4", "--steps", 3000, "--stages", 3, "--report", "run.html")
    lines = run("explore", "gridworld", *options).stdout.splitlines()
    assert [line.split()[0] for line in lines[2:5]] == ["1,000", "2,000", "3,000"]
    assert Path("run.html").read_text(encoding="utf-8").count("<img") == 4


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("--beta 1 --epsilon 1", 2, "does not go with"),
        ("--beta one", 2, "numbers between commas"),
        ("--stages 3", 2, "need --learn"),
        ("--epsilon 2", 1, "from 0 to 1"),
        ("--beta nan", 1, "beta must be"),
        ("--bits 40", 1, "ψ runs from"),
    ],
)
def test_the_command_names_what_is_wrong(run, options, status, cause):
    assert cause in run("explore", "bandit", *options.split(), status=status).output


def test_the_hardness_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/hardness.py"), run_name="__main__")
    counts = [int(line.split()[-2]) for line in capsys.readouterr().out.splitlines() if "ψ" in line]
    assert counts[:4] + counts[5:] == [148, 12, 5, 148, 540, 133, 19, 2]
