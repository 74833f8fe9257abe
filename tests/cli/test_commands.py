import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from assertions import assert_same_steps

import trajcode as tc
from trajcode.cli.main import COMMANDS


@pytest.fixture
def log(run):
    run("model", "gridworld:4,slip=0.1", "--policy", "softmax:2", "-o", "grid.json")
    run("simulate", "grid.json", "--steps", 3000, "--seed", 1, "-o", "run.csv")
    return tc.load_model("grid.json").sample(3000, seed=1)


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def report(result):
    return json.loads(result.stdout)


def test_the_main_job(run, log):
    assert_same_steps(tc.load_steps("run.csv"), log)
    original = Path("run.csv").read_bytes()
    encoded = report(run("encode", "run.csv", "--model", "grid.json", "--detach", "--json"))
    assert encoded["file_bytes"] == Path("run.csv.trj").stat().st_size
    assert encoded["model_bytes"] == 0
    assert encoded["framing_bytes"] < 100
    assert 0 < 8 * encoded["joint_bytes"] - tc.information(tc.load_model("grid.json"), log) < 200
    assert "exists" in run("decode", "run.csv.trj", "--model", "grid.json", status=1).stderr
    Path("run.csv").unlink()
    assert "detached" in run("decode", "run.csv.trj", status=1).stderr
    run("model", "gridworld:4", "--policy", "softmax:2", "-o", "other.npz")
    assert "wrong model" in run("decode", "run.csv.trj", "--model", "other.npz", status=1).stderr
    run("decode", "run.csv.trj", "--model", "grid.json")
    assert Path("run.csv").read_bytes() == original
    assert "checksummed" in run("check", "run.csv.trj").stdout
    assert "decoded" in run("check", "run.csv.trj", "--model", "grid.json").stdout
    assert names() == ["grid.json", "other.npz", "run.csv", "run.csv.trj"]


@pytest.mark.parametrize("model", [["gridworld"], ["grid.json", "--policy", "uniform"]])
def test_detach_needs_its_key_on_disk(run, log, model):
    assert "model file" in run("encode", "run.csv", "--detach", "--model", *model, status=2).stderr


@pytest.mark.parametrize("suffix", ["npz", "tsv", "parquet", "h5"])
def test_another_suffix_converts(run, log, suffix):
    run("encode", "run.csv")
    run("decode", "run.csv.trj", "-o", f"out.{suffix}")
    assert_same_steps(tc.load_steps(f"out.{suffix}"), log)


def test_episodes_and_standard_output(run, log):
    run("encode", "run.csv")
    assert run("decode", "run.csv.trj", "-o", "-").stdout_bytes == Path("run.csv").read_bytes()
    assert run("encode", "run.csv", "-o", "-").stdout_bytes == Path("run.csv.trj").read_bytes()
    run("decode", "run.csv.trj", "--episodes", "3:5", "-o", "part.npz")
    ends = np.flatnonzero(log["terminated"]) + 1
    assert np.array_equal(np.load("part.npz")["state"], log["state"][ends[2] : ends[4]])
    assert (
        "no episodes"
        in run("decode", "run.csv.trj", "--episodes", "9999:", "-o", "x.csv", status=1).stderr
    )


def test_info_shows_roles_and_bytes_that_add_up(run):
    Path("a.csv").write_text("Cell,Move,\x1b[31mgain[/]\n" + "1,2,3\n4,5,6\n" * 20)
    run("encode", "a.csv", "--role", "state=Cell", "--role", "action=Move")
    found = report(run("info", "a.csv.trj", "--json"))
    assert [column["role"] for column in found["columns"]] == ["state", "action", None]
    assert (
        sum(c["bytes"] for c in found["columns"]) + found["layout_bytes"] == found["payload_bytes"]
    )
    assert "\\x1b[31mgain[/]" in run("info", "a.csv.trj").stdout


def test_one_failure_does_not_stop_the_others(run, log):
    Path("notes.doc").write_text("x")
    Path("out").mkdir()
    result = run("encode", "missing.csv", "notes.doc", "run.csv", "-o", "out", status=1)
    assert "missing.csv: no such file" in result.stderr
    assert ".parquet" in result.stderr
    assert names("out") == ["run.csv.trj"]
    run("decode", "run.csv", "out/run.csv.trj", status=1)
    assert Path("out/run.csv").read_bytes() == Path("run.csv").read_bytes()


def test_inputs_are_kept_even_with_force(run, log):
    assert "is an input" in run("encode", "run.csv", "-o", "run.csv", "-f", status=1).stderr
    run("encode", "run.csv", "--model", "grid.json", "--detach", "-o", "grid.json", "-f", status=1)
    run("encode", "run.csv", "-o", "absent/", status=2)
    run("encode", "run.csv")
    run("decode", "run.csv.trj", "--episodes", "0:1", "-o", ".", "-f")
    assert names() == ["grid.json", "run.csv", "run.csv.trj", "run.episodes-0-1.csv"]
    assert_same_steps(tc.load_steps("run.csv"), tc.load_model("grid.json").sample(3000, seed=1))


def test_a_private_log_stays_private(run, log):
    Path("run.csv").chmod(0o600)
    run("encode", "run.csv")
    run("decode", "run.csv.trj", "-o", "copy.csv")
    assert {Path(name).stat().st_mode & 0o777 for name in ("run.csv.trj", "copy.csv")} == {0o600}


@pytest.mark.parametrize(
    "text",
    [
        "obs,action,reward\n0,1,0.5\n1,0,1\n0,,\n1,1,0\n0,0,1\n1,,\n",
        "s,a,sp,done,timeout\n0,0,1,0,0\n1,0,0,0,0\n1,1,1,0,0\n",
    ],
)
def test_fit_prices_logs_with_gaps_and_breaks(run, text):
    Path("log.csv").write_text(text)
    fitted = report(run("fit", "log.csv", "--json"))
    assert 0 < fitted["estimated_bits_per_step"] < 2
    assert 0 < fitted["unseen_share"] <= 1


def test_a_damaged_file_is_named_and_recovered(run, log):
    with tc.Writer("a.trj") as writer:
        for _ in range(3):
            writer.append(log)
            writer.flush()
    data = bytearray(Path("a.trj").read_bytes())
    data[len(data) // 2] ^= 1
    Path("a.trj").write_bytes(data)
    assert "recover" in run("decode", "a.trj", status=1).stderr
    assert not Path("a.npz").exists()
    assert "3000:6000" in run("check", "a.trj", status=1).stdout
    assert "Lost: steps 3000:6000" in run("recover", "a.trj", "-o", "b.trj").stdout
    run("decode", "b.trj")
    assert len(np.load("b.npz")["state"]) == 6000


def test_fit_gives_a_model_for_encode_and_says_when_a_log_is_thin(run, log):
    fitted = report(run("fit", "run.csv", "-o", "fit.npz", "--json"))
    assert fitted["estimated_bits_per_step"] == pytest.approx(
        tc.information(tc.load_model("fit.npz"), log) / 3000
    )
    assert fitted["coded_bits_per_step"] == 8 * len(tc.encode(log)) / 3000
    assert (
        report(run("encode", "run.csv", "--model", "fit.npz", "--detach", "--json"))[
            "impossible_steps"
        ]
        == 0
    )
    run("simulate", "random:1000", "--steps", 2000, "-o", "thin.npz")
    run("simulate", "bandit", "--steps", 2000, "-o", "rich.trj")
    assert "too thin" in run("fit", "thin.npz").stdout
    assert "too thin" not in run("fit", "rich.trj").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere"], "not a file, a built-in model"),
        (["gridworld:colour=red"], "wrong options"),
        (["random:1000000000"], "limit"),
        (["bandit", "--policy", "softmax"], "needs a number"),
        (["bandit", "--policy", "epsilon-greedy:2"], "epsilon"),
        (["bandit", "-o", "absent/m.json"], "no folder"),
    ],
)
def test_a_bad_model_argument_is_named(run, words, message):
    assert message in run("model", *words, status=1).stderr


def test_help_and_info_import_nothing_slow(run, log):
    run("encode", "run.csv")
    assert all(name in run("--help").stdout for name in COMMANDS)
    for words, slow in ((["--help"], "numpy"), (["info", "run.csv.trj"], "numba")):
        command = [sys.executable, "-X", "importtime", "-m", "trajcode", *words]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "click" in imports
        assert slow not in imports


def test_a_full_disk_harms_nothing(run, log):
    run("encode", "run.csv")
    Path("old.csv").write_text("precious")
    result = subprocess.run(
        [sys.executable, "-m", "trajcode", "decode", "run.csv.trj", "-f", "-o", "old.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "too large" in result.stderr
    assert "Traceback" not in result.stderr
    assert Path("old.csv").read_text() == "precious"
    assert names() == ["grid.json", "old.csv", "run.csv", "run.csv.trj"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_command_harms_nothing(tmp_path, stop):
    (tmp_path / "old.csv").write_text("precious")
    words = ["simulate", "bandit", "--steps", "1000000000", "-f", "-o", "old.csv"]
    with subprocess.Popen(
        [sys.executable, "-m", "trajcode", *words],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while child.poll() is None and not any(
            p.stat().st_size for p in tmp_path.glob(".*/old.csv")
        ):
            time.sleep(0.01)
        child.send_signal(stop)
        assert b"Traceback" not in child.communicate()[1]
    assert child.returncode != 0
    assert (tmp_path / "old.csv").read_text() == "precious"
    assert stop == signal.SIGKILL or names(tmp_path) == ["old.csv"]


def test_many_files_on_a_dask_cluster(run, log, tmp_path_factory):
    from distributed import LocalCluster

    Path("second.csv").write_bytes(Path("run.csv").read_bytes())
    Path("out").mkdir()
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as cluster:
        shared = ["--model", "grid.json", "--scheduler", cluster.scheduler_address]
        result = run(
            "encode", "run.csv", "gone.csv", "second.csv", "--detach", "--json", *shared, status=1
        )
        assert ["error" in entry for entry in report(result)] == [False, True, False]
        run("decode", "run.csv.trj", "second.csv.trj", "-o", "out", *shared)
        assert (
            sum(
                prefix.state_counts["memory"] for prefix in cluster.scheduler.task_prefixes.values()
            )
            == 5
        )
    assert Path("out/second.csv").read_bytes() == Path("run.csv").read_bytes()
