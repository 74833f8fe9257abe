"""The sources that the benchmarks share, and how they time."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence

import numpy as np

import trajcode as tc
from trajcode.studies.bench import best_time as best_time


def exploring(mdp: tc.MDP) -> tc.Source:
    return tc.Source(mdp, tc.epsilon_greedy(tc.optimal_q(mdp), 0.1))


def icu_sepsis() -> tc.Source:
    """ICU-Sepsis (Choudhary, Gupta and Thomas) under its clinicians' policy."""
    arrays = np.load(os.environ["ICU_SEPSIS"])
    mdp = tc.MDP.from_arrays(
        initial=arrays["d_0"],
        transitions=arrays["tx_mat"],
        rewards=arrays["r_mat"],
        terminal_states=[713, 714, 715],
    )
    return tc.Source(mdp, arrays["expert_policy"])


SOURCES: dict[str, Callable[[], tc.Source]] = {
    "FrozenLake 8×8": lambda: exploring(tc.MDP.from_gymnasium("FrozenLake-v1", map_name="8x8")),
    "Taxi": lambda: exploring(tc.MDP.from_gymnasium("Taxi-v4")),
    "Random, 1,000 states": lambda: exploring(tc.random_mdp(1000)),
    "Random, 10,000 states": lambda: exploring(tc.random_mdp(10_000, actions=8)),
}
# Its arrays are not ours to ship: ICU_SEPSIS names an .npz file of them.
if "ICU_SEPSIS" in os.environ:
    SOURCES["ICU-Sepsis"] = icu_sepsis


def show(rows: Iterable[Sequence[str]]) -> None:
    for row in rows:
        print(" | ".join(row), flush=True)


# A child's peak memory counts its parent's, so a small process starts it and reports.
_MEASURED = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True, capture_output=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def python(*words: object, folder: str = ".", **environment: str) -> tuple[float, float]:
    """The seconds and the megabytes of memory that Python takes, start-up included."""
    line = [sys.executable, "-c", _MEASURED, *map(str, words)]
    seconds, peak = subprocess.check_output(line, cwd=folder, env=os.environ | environment).split()
    return float(seconds), float(peak)


command = functools.partial(python, "-m", "trajcode")
