"""The logs of the performance page, by kind of data.

CORPUS names a folder that `corpus.py` has filled, and REAL_LOGS one with the public files that the
page lists. A log whose file is missing is left out.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sources import SOURCES

import trajcode as tc
from trajcode.columns import Steps


class Log(NamedTuple):
    name: str
    steps: Steps
    source: tc.Source | None = None


_FILES = {
    "discrete": {
        "Taxi, while Q-learning": "taxi_learning.csv",
        "MountainCar, binned": "mountaincar_binned.csv",
        "FOGAS gridworld": "fogas_grid10.csv",
        "Human bandit choices": "bandit4.tsv",
    },
    "continuous": {
        "CartPole": "cartpole.npz",
        "Pendulum": "pendulum.npz",
        "Acrobot": "acrobot.npz",
        "LunarLander": "lander.npz",
        "Hopper, float32": "hopper32.npz",
        "Hopper, float64": "hopper64.npz",
        "Reacher, float64": "reacher64.npz",
        "HalfCheetah, float32": "cheetah_million.npz",
        "CartPole expert": "sb_cartpole.npz",
        "D4RL Maze2D": "maze2d_umaze.hdf5",
        "Unitree G1 robot": "lerobot_g1",
        "Walker2d, float32 †": "walker32.npz",
        "Ant, float32 †": "ant32.npz",
        "MountainCarContinuous †": "mountaincar.npz",
    },
    "frames": {
        "Pong, stacked": "pong_stacks.npz",
        "Ms. Pac-Man, stacked": "pacman_stacks.npz",
        "Seaquest, RGB": "seaquest_rgb.npz",
        "CarRacing": "racing_rgb.npz",
        "MiniGrid, RGB": "minigrid_rgb.npz",
        "Robot arm camera": "bridge_camera.npz",
        "Breakout, stacked †": "breakout_stacks.npz",
        "Enduro, RGB †": "enduro_rgb.npz",
    },
}


def logs_of(kind: str) -> Iterator[Log]:
    for name, build in SOURCES.items() if kind == "discrete" else ():
        source = build()
        yield Log(name, source.sample(1_000_000, seed=7), source)
    folders = [Path(os.environ[name]) for name in ("CORPUS", "REAL_LOGS") if name in os.environ]
    for name, file in _FILES[kind].items():
        for path in (folder / file for folder in folders):
            if path.exists():
                yield Log(name, tc.load_steps(path))
