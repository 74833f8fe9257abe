"""A code for trajectories of a task that is drawn at random, and that the decoder is not told."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from bitarray import bitarray
from bitarray.util import huffman_code
from numpy.typing import ArrayLike

from trajcode import sparse
from trajcode.codes.arithmetic import ArithmeticCode
from trajcode.codes.contract import Code, LengthBound, not_a_codeword
from trajcode.codes.paths import MAX_TRAJECTORIES, Draws, Paths, all_paths, path_chances
from trajcode.columns import Array, concatenate
from trajcode.errors import ImpossibleStepError, InputError, LimitError, ModelError
from trajcode.mdp.checks import real_array
from trajcode.mdp.model import MDP
from trajcode.mdp.policies import uniform
from trajcode.mdp.source import Source, require_source
from trajcode.theory.costs import cost_of, entropy_of
from trajcode.theory.entropy import entropy
from trajcode.theory.typical import Bracket


class MixtureCode(Code):
    """Names the task that makes the codeword shortest, then codes the trajectory under that task.

    `sources` are the tasks, which must share their state and action labels. `weights` are their
    probabilities, or any numbers in proportion to those. `n` is the steps in a trajectory.
    `task_entropy` is H(D), the entropy of the weights, and `conditional_entropy` is H(K^n | task).
    """

    def __init__(self, sources: Iterable[Source], weights: ArrayLike, n: int) -> None:
        if not np.iterable(sources):
            raise InputError(f"sources must be a list of Sources, not {type(sources).__name__}")
        tasks = [require_source(source, "MixtureCode") for source in sources]
        shares = real_array("weights", weights, 1)
        if len(shares) != len(tasks) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
            raise InputError(
                f"weights must be {len(tasks)} numbers, one for each source, "
                "that are not negative and not all zero"
            )
        self.sources = [task for task, share in zip(tasks, shares, strict=True) if share > 0]
        self.weights: Array = shares[shares > 0] / shares.sum()
        super().__init__(_any_order(self.sources), n)
        self._codes = [ArithmeticCode(task, n) for task in self.sources]
        names = huffman_code(dict(enumerate(self.weights.tolist())), "big")
        # A lone task needs no name.
        self._names = (
            [names[task] for task in range(len(names))] if len(names) > 1 else [bitarray()]
        )
        #: For each task, the row of `self.source` that each of its own rows is.
        self._shared_rows = [self._rows_of(task) for task in self.sources]
        self.task_entropy = entropy_of(self.weights)

    def __repr__(self) -> str:
        return f"MixtureCode({len(self.sources)} sources, n={self.n})"

    @cached_property
    def conditional_entropy(self) -> float:
        return float(self.weights @ [entropy(task, self.n) for task in self.sources])

    def entropy_bounds(self) -> Bracket:
        """H(K^n) of the mixture lies between H(K^n | task) and that plus H(D)."""
        return Bracket(self.conditional_entropy, self.conditional_entropy + self.task_entropy)

    def length_bound(self) -> LengthBound:
        """The task's name wastes under a bit, and the arithmetic code what its own bound says."""
        waste = 1 + max(c.length_bound().bits - entropy(c.source, self.n) for c in self._codes)
        return LengthBound(
            self.entropy_bounds().high + waste, f"H given the task + H(D) + {waste:.3g}"
        )

    def encode_path(self, path: Array) -> bitarray:
        best, furthest = (np.inf, 0, path), 0
        for task, (source, rows) in enumerate(zip(self.sources, self._shared_rows, strict=True)):
            own = sparse.find(rows, path)
            chances = path_chances(source, own[None])[0]
            if chances.all():
                bits = len(self._names[task]) + float(cost_of(chances).sum())
                best = min(best, (bits, task, own))
            else:
                furthest = max(furthest, int((chances == 0).any(axis=1).argmax()))
        bits, task, own = best
        if bits == np.inf:
            raise ImpossibleStepError(f"step {furthest:,} is impossible under every source")
        return self._names[task] + self._codes[task].encode_path(own)

    def decode_path(self, bits: bitarray) -> Array:
        for name, code, rows in zip(self._names, self._codes, self._shared_rows, strict=True):
            if bits[: len(name)] == name:
                return rows[code.decode_path(bits[len(name) :])]
        raise not_a_codeword()

    def _rows_of(self, task: Source) -> Array:
        rows = dict(task.graph().rows)
        rows["reward"] = np.searchsorted(self.source.mdp.reward_values, rows["reward"])
        return self.source.graph().find_rows(rows)

    def _sampled_paths(self, count: int) -> Array:
        each = -(-count // len(self.sources))
        pairs = zip(self.sources, self._shared_rows, strict=True)
        return np.concatenate([rows[Draws.of(task, self.n, each, 0).paths] for task, rows in pairs])

    def _all_paths(self) -> Paths:
        known = Paths(np.zeros((0, self.n), np.int64), np.zeros(0))
        for task, rows, weight in zip(self.sources, self._shared_rows, self.weights, strict=True):
            own = all_paths(task, self.n)
            paths, same = np.unique(
                np.vstack([known.rows, rows[own.rows]]), axis=0, return_inverse=True
            )
            if len(paths) > MAX_TRAJECTORIES:
                raise LimitError(f"the sources have over {MAX_TRAJECTORIES:,} trajectories to list")
            mass = np.append(known.probability, weight * own.probability)
            known = Paths(paths, np.bincount(same.ravel(), mass))
        return known


def _any_order(tasks: list[Source]) -> Source:
    """A source in which any step of any task may follow any other. It only numbers the steps."""
    first = tasks[0].mdp
    labels = {name: getattr(first, name) for name in ("state_labels", "action_labels")}
    for name, own in labels.items():
        if not all(np.array_equal(getattr(task.mdp, name), own) for task in tasks):
            raise ModelError(f"the sources of a mixture must have the same {name}")
    rows = concatenate([task.graph().rows for task in tasks])
    n_actions = max(task.mdp.n_actions for task in tasks)
    acts = np.bincount(rows["state"], minlength=max(task.mdp.n_states for task in tasks)) > 0
    pair = sparse.group_rows([rows["state"], rows["action"]])[1]
    mdp = MDP.from_outcomes(
        initial=acts / acts.sum(),
        state=rows["state"],
        action=rows["action"],
        reward=rows["reward"],
        probability=1 / np.bincount(pair)[pair],
        next_state=0,
        terminated=True,
        n_actions=n_actions,
        **labels,
    )
    return Source(mdp, uniform(mdp))
