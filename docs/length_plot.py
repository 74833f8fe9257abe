"""Draws length.png, the README's plot. Run it from anywhere; it takes about a minute."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import trajcode as tc
from trajcode.cli.html_report import PLOT_STYLE
from trajcode.cli.verify_plots import N_LABEL, RATE_LABEL, draw_lengths

mdp = tc.MDP.from_gymnasium("FrozenLake-v1")
source = tc.Source(mdp, tc.epsilon_greedy(tc.optimal_q(mdp), 0.1))
result = tc.verify(source, [2, 4, 10, 16, 30, 60, 120, 250, 500, 1000, 2000, 4000], delta=0.1)
if not result.ok:
    raise SystemExit("a claim fails")

with matplotlib.rc_context(PLOT_STYLE):
    figure = Figure()
    axes = figure.add_subplot(xlabel=N_LABEL, ylabel=RATE_LABEL)
    axes.set_title("FrozenLake 4×4, ε-greedy with ε = 0.1, δ = 0.1")
    draw_lengths(axes, result.bounds, result.measurements)
    figure.legend(loc="outside right center")
    figure.savefig(Path(__file__).with_name("length.png"), dpi=110)
