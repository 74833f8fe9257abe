"""Inputs that reach every branch of the vectors codec's decoder.

They are made by exactly rounded arithmetic, so that they are the same on every machine.
"""

import math

import numpy as np


def noise(seed):
    """Numbers spread evenly over [-1, 1)."""
    while True:
        seed = (seed * 6364136223846793005 + 1442695040888963407) % 2**64
        yield (seed >> 11) / 2**52 - 1


def swing(steps, episode=37, seed=1):
    """A pendulum that is seen as cosine, sine and speed, and pushed by a clipped noisy policy."""
    draw, rows = noise(seed).__next__, []

    def turned(cos, sin, half):
        cos, sin = (
            cos * (1 - half * half) - 2 * half * sin,
            sin * (1 - half * half) + 2 * half * cos,
        )
        norm = math.sqrt(cos * cos + sin * sin)
        return cos / norm, sin / norm

    for step in range(steps):
        if step % episode == 0:
            (cos, sin), speed = turned(1.0, 0.0, 2 * draw()), draw()
        before = cos, sin, speed
        push = float(np.float32(min(max(draw() / 2 - speed, -1), 1)))
        speed += 0.3 * sin + 0.2 * push
        cos, sin = turned(cos, sin, speed / 20)
        rows.append((before, [push], speed * speed + push, (cos, sin, speed)))
    names = ("observations", "actions", "rewards", "next_observations")
    log = {n: np.array(c, "f4") for n, c in zip(names, zip(*rows, strict=True), strict=True)}
    return {**log, "timeouts": np.arange(steps) % episode == episode - 1}


def wander(steps, seed, roughness=1.0):
    """A smooth path, whose changes of speed are small at times and large at others."""
    draw, place, speed, path = noise(seed).__next__, 0.0, 0.0, []
    for step in range(steps):
        speed += (roughness if step // 40 % 2 else 0.01) * draw() / 50 - place / 30 - speed / 50
        place += speed
        path.append(place)
    return np.array(path)


def uniform(steps, seed):
    return np.fromiter(noise(seed), float, steps)


def robot(steps):
    """Encoder ticks, decimals of both kinds, and float32 numbers held in float64."""
    return {
        "ticks": (np.rint(wander(steps, 1) * 900) * 0.0015339807878856412 + 0.3).astype("f4"),
        "places": np.rint(wander(steps, 2) * 1000) / 1000,
        "digits": np.array([float(f"{value * 3e5:.4e}") for value in wander(steps, 3)]),
        "widened": wander(steps, 4).astype("f4").astype("f8"),
    }


def oddities(steps):
    """Bits that are no ordinary numbers, leaps across the range, and a feature of few values."""
    doubles, singles = wander(steps, 5), wander(steps, 6).astype("f4")
    odd = [0x7FF0 << 48, 0xFFF0 << 48, 0x7FF0 << 48 | 1, 2**64 - 1, 1 << 63, 1, 0, 0x7FE << 52]
    doubles.view("u8")[50::41] = np.resize(np.array(odd, "u8"), len(doubles[50::41]))
    doubles[[30, 333]] = -3e38, 1e-37
    odd = [0x7F80 << 16, 0xFF80 << 16, 0x7F80 << 16 | 1, 2**32 - 1, 1 << 31, 1, 0, 0x7F7F << 16]
    singles.view("u4")[60::43] = np.resize(np.array(odd, "u4"), len(singles[60::43]))
    few = np.array([0.1, 7e11, -3.3, 1e-9, 42.0], "f4")[np.arange(steps) % 5]
    return {"doubles": doubles, "singles": np.stack([singles, few], axis=1)}


def steered(steps):
    """A state that follows a numbered action and a named gear, and a reward that needs the next."""
    actions = np.floor(uniform(steps, 7) * 1.5 + 1.5).astype("i8")
    gears = np.array(["low", "high"])[(uniform(steps, 8) > 0).astype(int)]
    states = [0.1]
    for action, gear in zip(actions.tolist(), gears, strict=True):
        states.append(0.9 * states[-1] + [0.31, -0.7, 0.37][action] + 0.113 * (gear == "low"))
    states = np.array(states, "f4")
    return {"obs": states[:-1], "action": actions, "gear": gears, "reward": states[1:] * 3}


def extremes(steps):
    """Growth through the whole range of values, and a lattice with a value far beyond its ticks."""
    ticks = np.rint(wander(steps, 9) * 1000) / 100
    ticks[steps // 2] = 1e30
    growth = 1e-39 * np.cumprod(1.2 + uniform(steps, 10) / 1e6)
    return {"growth": growth, "ticks": ticks, "tiny": wander(steps, 11) * 1e-36}


def in_memory():
    return {
        "vectors_swing": (swing(2100), {}),
        "vectors_robot": (robot(700), {}),
        "vectors_oddities": (oddities(700), {}),
        "vectors_extremes": (extremes(990), {"fast": True}),
        "vectors_steered": (steered(900), {"fast": True}),
        "vectors_geared": (steered(900), {}),
    }
