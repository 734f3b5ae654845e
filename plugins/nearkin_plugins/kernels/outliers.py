"""Unmatches the nodes that the other matches do not bear out. Any graph matcher can end with it."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel

#: An outlier's edges agree less than this share as well as those of the best matches.
_SHARE = 0.6


def without_outliers(problem: nk.GraphProblem, targets: Array) -> nk.Assignment:
    """Return the assignment, less its outliers if the problem asks for that."""
    if not problem.outliers or not isinstance(problem.pairwise, EdgeKernel):
        return nk.Assignment(targets)
    chosen = problem.chosen(targets)
    links, kept = problem.pairwise.links(chosen), np.ones(len(chosen.rows), bool)
    while kept.any():
        # Outliers dilute everyone's agreement, so the worst go first and the rest are rejudged.
        agreement = links.means(len(kept))
        ranked = np.sort(agreement[kept])
        bar = _SHARE * ranked[int(0.9 * (len(ranked) - 1))]
        weak = kept & (agreement < bar) & (agreement <= ranked[len(ranked) // 10])
        if not weak.any():
            break
        kept &= ~weak
        links = links.among(kept)
    targets = targets.copy()
    targets[chosen.a[~kept]] = -1
    return nk.Assignment(targets)
