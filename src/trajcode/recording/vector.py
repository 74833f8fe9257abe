"""The wrapper of a vector environment."""

import numbers
import time
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from trajcode.columns import BLOCK_BYTES
from trajcode.errors import InputError
from trajcode.recording.infos import info_of
from trajcode.recording.spaces import snapshot
from trajcode.recording.tape import Tape


class VectorRecorder(VectorWrapper):
    """Holds each environment's steps until its episode ends, so that episodes are stored whole.

    An episode that outgrows the memory set aside, outlasts the time between flushes, or is under
    way at a call of `flush`, is stored in several runs with one id.
    """

    def __init__(self, env: VectorEnv, tape: Tape) -> None:
        super().__init__(env)
        self._tape, self._columns = tape, tape.columns
        # Environments of one class share their metadata, so a later one may have changed it.
        mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self._mode = getattr(mode, "value", mode) or "NextStep"
        share = 4 * BLOCK_BYTES // env.num_envs
        self._longest = tape.columns.width * max(share // tape.columns.states.step_bytes, 1)
        self._held: list[list[Any]] = [[] for _ in range(env.num_envs)]
        self._states: list[Any] = [None] * env.num_envs
        self._episodes = [-1] * env.num_envs
        self._begun = [0.0] * env.num_envs
        self._resetting = np.zeros(env.num_envs, bool)
        held, begun = self._held, self._begun

        def overdue() -> list[list[Any]]:
            limit = time.monotonic() - tape.flush_seconds
            return [entries for entries, start in zip(held, begun, strict=True) if start <= limit]

        tape.start(self, held, overdue)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        result = self.env.reset(seed=seed, options=options)
        # Other vector environments draw from one generator, and may ignore the mask.
        separate = isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        seeds: Any = [seed] * self.num_envs if np.ndim(seed) == 0 else seed
        if separate and isinstance(seed, numbers.Integral):
            seeds = range(int(seed), int(seed) + self.num_envs)
        for index in range(self.num_envs):
            state = self._columns.states.copy(result[0], index)
            if chosen[index] or not (separate or _same(state, self._states[index])):
                self._begin(index, state, seeds[index])
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        taken = [self._columns.actions.copy(actions, index) for index in range(self.num_envs)]
        observations, *outcomes, infos = result = self.env.step(actions)
        refusals = []
        for index, action in enumerate(taken):
            try:
                state = self._columns.states.copy(observations, index)
                self._add(index, action, state, [outcome[index] for outcome in outcomes], infos)
            except InputError as error:  # The other environments have stepped all the same.
                refusals.append(error)
        if refusals:
            raise refusals[0]
        return result

    def flush(self) -> None:
        """Put every step so far on the disk."""
        self._tape.flush()

    def close(self, **kwargs: Any) -> None:
        try:
            self._tape.close()
        finally:
            super().close(**kwargs)

    def _add(self, index: int, action: Any, state: Any, outcome: list[Any], infos: Any) -> None:
        if self._resetting[index]:  # This step only reset the environment.
            self._begin(index, state)
            return
        reward, *flags = map(snapshot, ("reward", "terminated", "truncated"), outcome)
        ended = any(flags)
        already_reset = ended and self._mode == "SameStep"
        info = info_of(infos, index) if already_reset or self._columns.infos.active else {}
        before, last, held = self._states[index], state, self._held[index]
        if already_reset:
            last, info = self._columns.states.copy(info["final_obs"]), info.get("final_info", {})
        self._states[index], self._resetting[index] = last, ended and self._mode == "NextStep"
        try:
            step = before, action, reward, last, *flags, self._episodes[index], index
            self._tape.add(held, step, info)
            if ended or len(held) >= self._longest:
                self._tape.write(held)
        finally:
            if already_reset:
                self._begin(index, state)

    def _begin(self, index: int, state: Any, seed: Any = None) -> None:
        self._states[index], self._episodes[index] = state, self._tape.new_episode(seed)
        self._resetting[index], self._begun[index] = False, time.monotonic()
        self._tape.write(self._held[index])


def _same(this: Any, that: Any) -> bool:
    if type(this) is tuple and type(that) is tuple:
        return all(map(_same, this, that))
    return np.array_equal(this, that)
