"""Multi-probe search of the hash tables."""

import functools

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.kernels import candidates
from nearkin_plugins.lsh import MultiProbe, _kernels, tables

_MOST_PROBES = 1 << 14


@functools.cache
def probe_sequence(bits: int, ranked: bool) -> Array:
    """Return the sets of bits to flip, as masks, the likeliest first.

    If ``ranked``, bit i of a mask stands for the query's i-th least certain bit, and costs the
    square of its expected margin. Otherwise all bits cost the same.

    Examples
    --------
    >>> probe_sequence(3, False).tolist()
    [0, 1, 2, 4, 3, 5, 6, 7]
    """
    masks, costs = np.zeros(1, np.int32), np.zeros(1)
    for bit in range(bits):
        masks = np.append(masks, masks | 1 << bit)
        costs = np.append(costs, costs + ((bit + 1) * (bit + 2) if ranked else 1))
        best = np.argsort(costs, kind="stable")[:_MOST_PROBES]
        masks, costs = masks[best], costs[best]
    return masks


def _open(structure: nk.Structure) -> candidates.CandidateSearch:
    functions = tables.hashing(structure.metric, structure.arrays, structure.metadata)
    probes = probe_sequence(functions[0].shape[1], structure.metric != "hamming")
    return _kernels.TableSearch(structure, functions, probes)


def search(
    problem: nk.SearchProblem, options: MultiProbe, context: nk.Context
) -> tuple[Array, Array]:
    """Return the distances and rows of the nearest vectors in the buckets visited."""
    return candidates.answer(problem, context, _open, candidates.budget(problem, options.checks))
