"""Inputs that reach each branch of the frames codec. They depend on no random generator."""

import numpy as np


def scrambled(*shape, modulus):
    """Whole numbers that look random."""
    bits = np.arange(1, np.prod(shape) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits >> np.uint64(33)).astype(np.int64).reshape(shape) % modulus


def game(steps, height=20, width=27, channels=3, top=256):
    """The frames of a sprite that walks over stripes, with one more frame than actions."""
    action = scrambled(steps, modulus=5)
    moves = np.array([(0, 0), (1, 0), (-1, 0), (0, 2), (0, -2)])[action]
    places = np.cumsum([(3, 4), *moves], axis=0) % (height - 3, width - 4)
    colours = scrambled(9, channels, modulus=top)
    frames = np.zeros((steps + 1, height, width), np.int64)
    frames[:, :, ::11], frames[:, -2:] = 1, 2
    for frame, (y, x) in zip(frames, places, strict=True):
        frame[y : y + 3, x : x + 4] = 3 + scrambled(3, 4, modulus=6)
    frames = colours[frames].astype(np.min_scalar_type(top - 1))
    frames[::9, 0, 1] = scrambled(len(frames[::9]), channels, modulus=top)
    return frames, action


def photographs(steps, height=16, width=19, channels=3, gain=1):
    """Slopes that pan, with grain and a few bright specks."""
    t, y, x, c = np.ogrid[:steps, :height, :width, :channels]
    scene = 20 + abs((x + t) * 9 % 140 - 70) + y * 5 % 90 + 11 * c
    texture = scrambled(1, height, width, 1, modulus=24) * (y < height // 2)
    grain = scrambled(steps, height, width, channels, modulus=4 + gain)
    frames = (scene + texture) * gain + grain
    frames.reshape(-1)[::97] = scrambled(frames.size, modulus=255 * gain)[::97]
    return frames.astype(np.uint8 if gain == 1 else np.uint16)


def stacked(frames, depth, axis):
    """States and next states, padded with the first frame as an episode's start is."""
    padded = np.concatenate([frames[:1]] * (depth - 1) + [frames])
    stacks = np.stack([padded[k : k + len(frames)] for k in range(depth)], axis)
    return {"state": stacks[:-1], "next_state": stacks[1:]}


def in_memory():
    """By name, the steps and the arguments of `encode`."""
    colour, action = game(400)
    grey, moves = game(60, channels=1)
    long, long_moves = game(17_000, 16, 16, 1)
    depth = photographs(24, channels=1, gain=250)[..., 0]
    depth[scrambled(*depth.shape, modulus=9) == 0] = 0
    two_bytes = game(30, channels=2, top=1 << 16)[0]
    return {
        "frames-drawn": ({"state": colour[:-1], "action": action, "next_state": colour[1:]}, {}),
        "frames-stacked": ({**stacked(grey[..., 0], 4, -1), "action": moves}, {}),
        # Enough cells to fill the largest table of successors, and to make answers certain.
        "frames-long": ({**stacked(long[..., 0], 4, 1), "action": long_moves}, {}),
        "frames-types": (
            {
                "scaled": (colour[:20].transpose(0, 3, 1, 2) / 255).astype(np.float32),
                "whole": game(19, channels=4)[0].astype(">f8"),
                "deep": two_bytes[:20],
            },
            {},
        ),
        "frames-camera": (
            {"left": photographs(14), "right": photographs(14, channels=4).transpose(0, 3, 1, 2)},
            {},
        ),
        "frames-depth": ({"depth": depth}, {}),
        "frames-noise": ({"image": scrambled(3, 16, 16, modulus=256).astype(np.uint8)}, {}),
        "frames-fast": (stacked(game(300, 40, 48)[0], 2, 1), {"fast": True}),
    }
