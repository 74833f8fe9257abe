"""Plain Markov chains, logs of states alone, and pymdptoolbox's arrays."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import trajcode as tc

P = [[0.9, 0.1], [0.3, 0.7]]
RATE = 0.75 * 0.4689955936 + 0.25 * 0.8812908992


@pytest.mark.parametrize(
    "chain", [tc.markov_chain(P), tc.MDP.from_arrays(initial=[0.5, 0.5], transitions=P)]
)
def test_a_chain_is_a_source_with_or_without_a_policy(chain):
    states = {"state": [0, 0, 1, 1]}
    assert tc.stochastic_complexity(chain).total == pytest.approx(RATE)
    assert tc.information(chain, states) == pytest.approx(-math.log2(0.5 * 0.9 * 0.1 * 0.7))
    assert tc.log_type(chain, states).states.tolist() == [0.5, 0.5]
    assert tc.goodness_of_fit(chain, states).fits
    assert tc.guaranteed_n(chain, 0.1) > 1
    code = tc.HuffmanCode(chain, 4)
    assert code.decode(code.encode(states))["state"].tolist() == states["state"]


def test_a_log_of_states_is_fitted_judged_and_stored():
    states = {"state": tc.markov_chain(P, state_labels=["a", "b"]).sample(20_000, 0)["state"]}
    fitted = tc.fit(states)
    assert fitted.mdp.continuation.toarray() == pytest.approx(np.array(P), abs=0.02)
    wrong = tc.markov_chain([[0.85, 0.15], [0.3, 0.7]], state_labels=["a", "b"])
    assert tc.goodness_of_fit(wrong, states).wrong == ["transitions"]
    data = tc.encode(states, fitted)
    assert tc.decode(data)["state"].tolist() == states["state"].tolist()
    assert 8 * len(data) < tc.information(fitted, states) + 8 * 400


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chain.json", json.dumps({"initial": [1, 0], "transitions": P})),
        ("chain.csv", "state,next_state,p\n0,0,0.9\n0,1,0.1\n1,0,0.3\n1,1,0.7\n"),
    ],
)
def test_the_commands_take_a_chain_and_its_states(run, name, text):
    Path(name).write_text(text)
    np.savez("states.npz", state=tc.markov_chain(P, [1, 0]).sample(3000, 0)["state"])
    assert f"{RATE:.4f} bits a step" in run("model", name).stdout
    assert run("verify", name, "states.npz", "-n", 4).stdout.startswith("The log fits")
    assert "1 earlier step" in run("fit", "states.npz").stdout


LAWS = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3))
GAINS = np.arange(18.0).reshape(2, 3, 3)


@pytest.mark.parametrize("form", [np.array, lambda stack: [csr_matrix(each) for each in stack]])
def test_the_toolbox_puts_the_action_first(form):
    for given, rewards in [
        (form(GAINS), GAINS.transpose(1, 0, 2)),
        (GAINS[:, 0].T, GAINS[:, 0].T),
        (GAINS[0, 0], GAINS[0, 0].repeat(2).reshape(3, 2)),
    ]:
        mdp = tc.MDP.from_mdptoolbox(form(LAWS), given)
        own = tc.MDP.from_arrays(
            initial=[1 / 3] * 3, transitions=LAWS.transpose(1, 0, 2), rewards=rewards
        )
        for column in ("initial", "state", "action", "reward", "next_state", "probability"):
            assert getattr(mdp, column) == pytest.approx(getattr(own, column))


def test_a_model_file_may_hold_the_toolboxs_arrays(tmp_path):
    np.savez(tmp_path / "forest.npz", P=LAWS, R=GAINS)
    wanted = tc.optimal_q(tc.MDP.from_mdptoolbox(LAWS, GAINS))
    assert tc.optimal_q(tc.load_model(tmp_path / "forest.npz")) == pytest.approx(wanted)


def test_each_way_in_points_to_the_other():
    with pytest.raises(tc.ModelError, match="from_mdptoolbox"):
        tc.MDP.from_arrays(initial=[1, 0, 0], transitions=LAWS, rewards=np.zeros((3, 2)))
    with pytest.raises(tc.ModelError, match="from_arrays"):
        tc.MDP.from_mdptoolbox(LAWS.transpose(1, 0, 2), np.zeros(3))
