"""A keypoint's angle and scale, in a byte each."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array

_STEPS_IN_TURN = 256
_STEPS_IN_OCTAVE = 8
_UNIT_SCALE = 64


def poses_of(features: nk.Features) -> Array:
    """Return uint8 (n, 2): 256ths of a turn, and eighths of an octave. Either is 0 if unknown."""
    poses = np.zeros((len(features), 2), np.uint8)
    if features.angles is not None:
        turns = features.angles / (2 * np.pi) % 1
        poses[:, 0] = np.rint(turns * _STEPS_IN_TURN) % _STEPS_IN_TURN
    if features.scales is not None:
        octaves = np.log2(features.scales.clip(1e-9))
        poses[:, 1] = np.rint(octaves * _STEPS_IN_OCTAVE + _UNIT_SCALE).clip(0, 255)
    return poses


def changes(before: Array, after: Array) -> Array:
    """Return float32 (n, 2): the turn in radians, from 0 to 2 pi, and the zoom in octaves."""
    steps = after.astype(np.float32) - before
    steps[:, 0] %= _STEPS_IN_TURN
    return steps * np.array([2 * np.pi / _STEPS_IN_TURN, 1 / _STEPS_IN_OCTAVE], np.float32)
