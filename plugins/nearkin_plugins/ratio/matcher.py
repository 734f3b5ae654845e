"""The steps of the ratio matcher."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin_plugins.ratio import Ratio


def match(problem: nk.MatchProblem, options: Ratio, context: nk.Context) -> nk.Matches:
    """Pair each descriptor of a with its nearest in b, where that passes the tests."""
    a, b = problem.descriptors_a, problem.descriptors_b
    if problem.metric == "dot" and options.ratio is not None:
        raise nk.InputError("dot products have no ratio test; use metric='cosine', or ratio=None")
    if not len(a) or not len(b):
        return nk.Matches(np.empty((0, 2), np.int64), np.empty(0, np.float32), np.empty(0))

    def nearest(base: Array, queries: Array, k: int) -> nk.Neighbors:
        index = nk.build_index(
            base, problem.metric, method=options.index, recall=options.recall, k=k, context=context
        )
        return index.search(queries, k, context=context)

    distances, partners = nearest(b, a, 2)
    first, second = distances.astype(np.float64).T
    if problem.metric == "cosine":  # 1 - cos is half the squared distance between unit vectors.
        first, second = np.sqrt(first.clip(0)), np.sqrt(second.clip(0))
    passed = partners[:, 0] >= 0
    if options.ratio is not None:
        passed &= first < options.ratio * second
    rows = np.flatnonzero(passed)
    if options.mutual:
        # Only the descriptors of b that were chosen need to look back.
        chosen, choice = np.unique(partners[rows, 0], return_inverse=True)
        rows = rows[nearest(a, b[chosen], 1).indices[choice, 0] == rows]
    scores = None if options.ratio is None else 1 - first[rows] / second[rows]
    return nk.Matches(np.column_stack([rows, partners[rows, 0]]), distances[rows, 0], scores)
