"""Unmatches the nodes that the other matches do not bear out. Any graph matcher can end with it."""

import math

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel
from nearkin.kinds.graphs.terms import Links
from nearkin_plugins.kernels.warps import rematched

#: An outlier's edges agree less than this share as well as those of the best matches.
_SHARE = 0.4
#: Edges are judged at this many times the best matches' median gap, if that is under the scale ...
_TOLERANCE = 6
#: ... but at no less than this share of the scale.
_FINEST = 0.05
_MOST_LINKS = 1 << 18


def _ranked(values: Array, share: float) -> float:
    at = int(share * (len(values) - 1))
    return float(np.partition(values, at)[at])


def _agreement(links: Links, kept: Array) -> Array:
    """Return each match's mean affinity, under a kernel as narrow as the best matches allow."""
    means = links.means(len(kept))
    values = links.among(kept & (means >= _ranked(means[kept], 0.6))).values
    if not values.any():
        return means
    square_gap = -math.log(_ranked(values[values > 0], 0.5))
    square_width = min(max(_TOLERANCE**2 * square_gap, _FINEST**2), 1)
    return links._replace(values=links.values ** (1 / square_width)).means(len(kept))


def without_outliers(
    problem: nk.GraphProblem, targets: Array, context: nk.Context
) -> nk.Assignment:
    """Return the assignment, less its outliers if the problem asks for that.

    Points that prove to have changed their shape are also rematched, as :mod:`.warps` describes.
    """
    if not problem.outliers or not isinstance(problem.pairwise, EdgeKernel):
        return nk.Assignment(targets)
    chosen = problem.chosen(targets)
    links, kept = problem.pairwise.links(chosen), np.ones(len(chosen.rows), bool)
    most = max(_MOST_LINKS, 100 * len(kept))
    if len(links.values) > most:  # A sample gives each match's mean nearly as well.
        sample = np.random.default_rng(context.seed).integers(len(links.values), size=most)
        links = Links(*(column[sample] for column in links))
    while len(links.values):
        # Outliers dilute everyone's agreement, so the worst go first and the rest are rejudged.
        context.check()
        agreement = _agreement(links, kept)
        bar, worst = _SHARE * _ranked(agreement[kept], 0.9), _ranked(agreement[kept], 0.1)
        if not np.any(weak := kept & (agreement < bar) & (agreement <= worst)):
            break
        kept &= ~weak
        links = links.among(kept)
    borne_out = np.zeros(problem.n_a, bool)
    borne_out[chosen.a] = kept
    return nk.Assignment(rematched(problem, targets, borne_out, context))
