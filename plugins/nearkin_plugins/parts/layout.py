"""The MRF that chooses a pose for each part, among those that stand rightly to one another."""

import math
from collections.abc import Sequence

import numpy as np

import nearkin as nk
from nearkin.arrays import Array

#: A part that looks less like itself than this is better taken for hidden.
LEAST_LIKENESS = 0.45
_SCALE_SLACK = math.log(1.4)
_STRETCH = 0.12


def _strains(a: Array, b: Array, span: complex, slack: float, bend: float) -> Array:
    """Return, for each pose of a and each of b, how far they are from the example: 1 is the limit.

    ``span`` leads from a to b in the example, and may change by ``slack`` pixels. Its length and
    its direction are judged apart, so that turning a part on the spot strains nothing but angles.
    """
    (centre_a, zoom_a), (centre_b, zoom_b) = a.T[:, :, None], b.T[:, None, :]
    ratio = zoom_b / zoom_a
    seen = (centre_b - centre_a) / (zoom_a * np.sqrt(ratio))
    length = (abs(seen) - abs(span)) / (slack + _STRETCH * abs(span))
    direction = np.angle(seen * span.conjugate()) * abs(span) / (slack + bend * abs(span))
    terms = length, direction, np.angle(ratio) / (2 * bend), np.log(abs(ratio)) / _SCALE_SLACK
    return np.asarray(sum(term**2 for term in terms) / 2)


def mrf_over(
    poses: Sequence[Array],
    likenesses: Sequence[Array],
    centres: Array,
    slacks: Array,
    bend: float,
) -> nk.MRF:
    """Return the model whose energy is 1 minus the score. Label 0 means that a part is hidden.

    Half of the energy is the parts' mean unlikeness, and half is the pairs' mean strain.
    """
    count, size = len(poses), 1 + max(map(len, poses))
    unary = [(1 - np.append(LEAST_LIKENESS, found)) / (2 * count) for found in likenesses]
    edges = np.transpose(np.triu_indices(count, 1))
    tables = np.ones((len(edges), size, size))
    for table, (i, j) in zip(tables, edges):
        strains = _strains(poses[i], poses[j], centres[j] - centres[i], slacks[i] + slacks[j], bend)
        table[1 : 1 + len(poses[i]), 1 : 1 + len(poses[j])] = strains
    weights = np.full(len(edges), 0.5 / len(edges))
    return nk.MRF(unary, edges, nk.RobustTruncated.from_tables(tables, 1), weights=weights)
