import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from binary_files import assert_same

import trajcode as tc
from trajcode.model_files.files import load_policy

DATA = Path(__file__).parents[2] / "data"
COIN = {
    "initial": [1],
    "state": [0, 0],
    "action": 0,
    "next_state": 0,
    "probability": [0.25, 0.75],
    "reward": [0, 1],
}
HEADER = "state,action,next_state,probability,reward"


def arrays(model):
    mdp = getattr(model, "mdp", model)
    fields = {name: getattr(mdp, name) for name in mdp.__dataclass_fields__}
    return {**fields, "policy": getattr(model, "policy", None)}


def assert_same_model(found, expected):
    for name, value in arrays(expected).items():
        assert_same(arrays(found)[name], value)


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
        return tmp_path / name

    return write


def labelled(states, actions):
    """State 0 is only ever entered, state 3 not even that, and action 0 is never available."""
    return tc.MDP.from_outcomes(
        initial=[0, 1 / 3, 2 / 3, 0],
        state=[1, 1, 2],
        action=[2, 2, 1],
        probability=[0.1, 0.9, 1],
        next_state=[2, 0, 1],
        reward=[1e-300, -0.1 - 0.2, 7],
        terminated=[False, True, False],
        time_limit=9,
        state_labels=states,
        action_labels=actions,
    )


@pytest.mark.parametrize("suffix", [".json", ".npz", ".csv", ".tsv"])
def test_saving_changes_no_bit(tmp_path, suffix, taxi):
    named = labelled(["z", 'a "b", c', "é", "NA"], ["up", "down", "left"])
    models = [
        taxi,
        tc.random_mdp(30),
        labelled(None, None),
        labelled([-5, 1, 7, 2**40], [0.5, 1, 2]),
        named,
    ]
    for model in [*models, tc.Source(named, tc.uniform(named))]:
        tc.save_model(model, path := str(tmp_path / f"model{suffix}"), force=True)
        assert_same_model(tc.load_model(path), model)


def test_sparse_stays_sparse(tmp_path):
    tc.save_model(tc.random_mdp(20_000, 2, 2), path := tmp_path / "large.npz")
    assert path.stat().st_size < 2_000_000
    assert tc.load_model(path).n_states == 20_000


@pytest.mark.parametrize("states", [["1", "2", "3", "4"], [4, 3, 2, 1], [" a", "b", "c", "d"]])
def test_a_table_that_would_change_the_labels_is_not_written(tmp_path, states):
    with pytest.raises(tc.ModelError, match="labels"):
        tc.save_model(labelled(states, None), tmp_path / "model.csv")
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(file):
    path = file("model.json", "precious")
    with pytest.raises(tc.InputError, match="exists"):
        tc.save_model(tc.bandit(), path)
    assert path.read_text() == "precious"


def test_reference_cases_are_model_files(case, file, tmp_path):
    fields = {key: value for key, value in case.items() if key != "source"}
    assert_same_model(tc.load_model(file("case.json", fields)), case["source"])
    np.savez(tmp_path / "case.npz", **fields)  # Its `expected` is a pickle, and is passed over.
    assert_same_model(tc.load_model(tmp_path / "case.npz"), case["source"])


def test_the_examples():
    assert tc.load_model(DATA / "two_rooms.json").mdp.mean_reward[:, 0] == pytest.approx([0.1, 0.7])
    source = tc.load_model(DATA / "machine.csv")
    assert source.mdp.state_labels.tolist() == ["new", "worn", "failing", "scrapped"]
    assert source.policy.tolist() == [[1, 0], [0.6, 0.4], [0.2, 0.8], [0, 0]]
    assert source.mdp.mean_reward[2].tolist() == [-8.75, -8]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "line 1"),
        ("[" * 100_000, "recursion"),
        ([], "JSON object"),
        ('{"initial": [1], "initial": [1]}', "initial twice"),
        ({"transitions": [[[1]]]}, "no initial"),
        ({**COIN, "rewards": [1, 2]}, "gives reward twice"),
        ({**COIN, "probability": [0.5, 0.75]}, "state 0, action 0.*1.25"),
        ({**COIN, "reward": [0, None]}, "not finite"),
        ({**COIN, "n_actions": 2**40}, "limit"),
        ({**COIN, "state_labels": [[1], [1, 2]]}, "cannot be read"),
    ],
    ids=range(10),
)
def test_bad_json_is_refused_with_its_cause(file, content, cause):
    with pytest.raises(tc.InputError, match=f"bad.json.*{cause}"):
        tc.load_model(file("bad.json", content))


def test_arrays_are_not_trusted(tmp_path):
    np.savez(path := tmp_path / "bad.npz", initial=np.array([1, None]))
    with pytest.raises(tc.InputError, match=r"initial: .*pickled"):
        tc.load_model(path)
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("transitions.npy", stream.getvalue())
    with pytest.raises(tc.InputError, match="does not fit the shape"):
        tc.load_model(path)


def test_unknown_and_missing_files(tmp_path):
    with pytest.raises(tc.InputError, match=r"\.json, \.npz, \.csv"):
        tc.load_model(tmp_path / "model.pkl")
    with pytest.raises(tc.InputError, match="No such file"):
        tc.load_model(tmp_path / "model.npz")


def test_a_table_of_several_models_needs_one_picked_out(file):
    rows = "idstatefrom,idaction,idstateto,idoutcome,probability,reward\n"
    path = file("many.csv", rows + "1,1,1,0,1,5\n1,1,1,1,0.5,5\n1,1,1,1,0.5,6\n")
    with pytest.raises(
        tc.ModelError, match=r"2 models, told apart by idoutcome.*many\.csv:idoutcome=0"
    ):
        tc.load_model(path)
    assert tc.load_model(path, select={"idoutcome": 1}).reward.tolist() == [5, 6]
    with pytest.raises(tc.ModelError, match="no row has idoutcome = 7"):
        tc.load_model(path, select={"idoutcome": 7})
    with pytest.raises(tc.ModelError, match="no column 'model'"):
        tc.load_model(path, select={"model": 1})


@pytest.mark.parametrize(
    "text",
    [
        "s,a,s',p,r\n-1,go,7,1/4,0\n-1,go,-1,0.75,1.5\n7,go,-1,1,0\n",
        "\ufeffS;A;SP;Prob;Reward\r\n-1;go;7;0,25;0\r\n-1;go;-1;0,75;1,5\r\n7;go;-1;1;0\r\n",
        f"My model\n\n{HEADER},\n-1, go, 7.0, 25%, 0,\n\n"
        "-1, go, -1, 75%, 1.5,\n7, go, -1, 100%, 0,\n,,,,,\n",
    ],
)
def test_tables_as_people_write_them(file, text):
    mdp = tc.load_model(file("model.csv", text))
    assert (mdp.state_labels.tolist(), mdp.action_labels.tolist()) == ([-1, 7], ["go"])
    assert (mdp.probability.tolist(), mdp.reward.tolist()) == ([0.25, 0.75, 1], [0, 1.5, 0])
    assert mdp.initial.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}\n", "no rows"),
        ("state,action,reward\n0,0,1\n", "no column holds the next_state"),
        ("s,a,sp,p,cost\n0,0,0,1,3\n", "reward; is it one of cost"),
        (f"{HEADER}\na,x,a,0.5,0\n", "state 'a', action 'x'.*0.5"),
        (f"{HEADER}\n0,0,0,0.5,0\n0,0,0,half,0\n", "row 2.*'half'"),
        (f"{HEADER}\n0,0,0,0.5,0\n0,,0,0.5,0\n", "row 2 has no action"),
        (f"{HEADER}\na,x,typo,1,0\n", "'typo' can be reached"),
        (f"{HEADER},policy\n0,0,0,0.5,0,1\n0,0,0,0.5,1,0.5\n", "policy is 1 in row 1"),
    ],
)
def test_bad_tables_are_refused_with_their_cause(file, text, cause):
    with pytest.raises(tc.ModelError, match=f"bad.csv.*{cause}"):
        tc.load_model(file("bad.csv", text))


POLICY = [[0.25, 0.75], [1.0, 0.0]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", POLICY),
        ("p.json", {"policy": POLICY}),
        ("p.csv", "0.25,0.75\n1,0\n"),
        ("p.csv", ",0,1\n0,0.25,0.75\n1,1,0\n"),
        ("p.csv", "left,right\n0.25,0.75\n1,0\n"),
        ("p.csv", "state,a,b\n1,1,0\n0,0.25,0.75\n"),
        ("p.csv", "state,action,probability\n1,0,1\n0,0,0.25\n0,1,0.75\n"),
    ],
)
def test_policies_in_text(file, name, content):
    assert load_policy(file(name, content)).tolist() == POLICY


def test_a_header_that_counts_the_actions_is_no_row(file):
    assert load_policy(file("p.csv", "0,1,2\n0,0.5,0.5\n")).tolist() == [[0, 0.5, 0.5]]
    assert load_policy(file("p.csv", "0,1\n1,0\n")).tolist() == [[0, 1], [1, 0]]


def test_a_list_of_named_actions_is_not_put_in_a_guessed_order(file):
    with pytest.raises(tc.ModelError, match="actions have names"):
        load_policy(file("p.csv", "state,action\n0,up\n1,down\n"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("x,y\nabout 0.25,0.75\n1,0\n", "'about 0.25'"), ("s,a,p\n0,0,\n0,1,1\n", "row 1 has no")],
)
def test_a_spoiled_cell_of_a_policy_is_named(file, text, cause):
    with pytest.raises(tc.ModelError, match=cause):
        load_policy(file("p.csv", text))


def test_policies_in_arrays_and_models(tmp_path):
    np.save(tmp_path / "p.npy", np.asfortranarray(POLICY))
    np.savez(tmp_path / "p.npz", POLICY)
    assert (
        load_policy(tmp_path / "p.npy").tolist()
        == load_policy(tmp_path / "p.npz").tolist()
        == POLICY
    )
    assert load_policy(DATA / "machine.csv")[1].tolist() == [0.6, 0.4]


@pytest.mark.parametrize(
    ("content", "cause"), [(COIN, "nothing under"), ([0.5, 0.5], "2 dimensions")]
)
def test_what_is_no_policy_is_refused(file, content, cause):
    with pytest.raises(tc.ModelError, match=cause):
        load_policy(file("p.json", content))
