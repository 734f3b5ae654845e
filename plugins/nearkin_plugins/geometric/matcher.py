"""Joins each keypoint to its neighbours, describes the edges in its own frame, and matches them.

An edge's length is measured in its keypoint's scale and its direction from its keypoint's angle, so
neither changes when a part of the photo is turned or enlarged.
"""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.kinds.graphs import EdgeKernel, Graph
from nearkin_plugins.geometric import Geometric

# How far edges may differ: in the logarithm of their lengths, and in radians.
_STRETCH, _TURN = 0.25, 0.25
# Keypoints this many pixels apart are one spot found twice, and cannot vouch for each other.
_SAME_SPOT = 2.0
# Short lists allow no exact balance, so a finer tolerance only spends passes.
_RRWM = {"method": "rrwm", "sinkhorn_tolerance": 0.5, "tolerance": 0.005}


def _graph(
    features: nk.Features, scaled: bool, turned: bool, count: int, context: nk.Context
) -> Graph:
    points = features.points
    index = nk.build_index(points, context=context)
    ends = np.sort(index.search(points, min(count + 1, len(points)), context=context).indices)
    places = points.astype(np.float64) @ [1, 1j]
    steps = places[ends] - places[:, None]
    sources, columns = np.nonzero(np.abs(steps) > _SAME_SPOT)
    steps = steps[sources, columns]
    lengths = np.abs(steps)
    steps /= lengths
    if scaled and features.scales is not None:
        lengths /= np.maximum(features.scales[sources], 1e-6)
    if turned and features.angles is not None:
        steps *= np.exp(-1j * features.angles)[sources]
    attributes = np.log(lengths) / _STRETCH, steps.real / _TURN, steps.imag / _TURN
    return Graph.of(len(points), sources, ends[sources, columns], np.stack(attributes, axis=1))


def _candidates(
    problem: nk.MatchProblem, options: Geometric, context: nk.Context
) -> tuple[Array, Array]:
    """Return sorted pairs of keypoints, and the distance between their descriptors."""
    b = problem.descriptors_b
    index = nk.build_index(b, problem.metric, method=options.index, context=context)
    found = index.search(problem.descriptors_a, min(options.candidates, len(b)), context=context)
    order = np.argsort(found.indices)
    distances, partners = (np.take_along_axis(table, order, axis=1) for table in found)
    real = partners >= 0
    return np.column_stack([np.nonzero(real)[0], partners[real]]), distances[real]


def match(problem: nk.MatchProblem, options: Geometric, context: nk.Context) -> nk.Matches:
    """Return the pairs that their neighbours bear out, scored by that support."""
    a, b = problem.a, problem.b
    if not a or not b:
        return nk.Matches(np.empty((0, 2), np.int64), np.empty(0, np.float32), np.empty(0))
    pairs, distances = _candidates(problem, options, context)
    scaled = a.scales is not None and b.scales is not None
    turned = a.angles is not None and b.angles is not None
    graphs = [_graph(side, scaled, turned, options.neighbors, context) for side in (a, b)]
    kernel = EdgeKernel(graphs[0], graphs[1], directed=True)
    posed = nk.GraphProblem(len(a), len(b), kernel, candidates=pairs)
    solver = _RRWM if options.solver == "auto" else options.solver
    chosen = posed.chosen(nk.match_graphs(posed, method=solver, context=context).targets)
    links, kept = kernel.links(chosen), np.ones(len(chosen.rows), bool)
    while True:
        support = links.sums(len(kept), links.values) / 2
        if not np.any(weak := kept & (support < options.support)):
            break
        context.check()
        kept &= ~weak
        links = links.among(kept)
    rows = chosen.rows[kept]
    return nk.Matches(pairs[rows], distances[rows], support[kept])
