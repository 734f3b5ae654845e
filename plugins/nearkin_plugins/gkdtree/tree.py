"""Building the tree, and a model of the weight under each of its nodes."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin.kinds.positions import drawn_together
from nearkin_plugins.gkdtree import GaussianKdTree
from nearkin_plugins.gkdtree.sampling import LEAF_SIZE, Sampled
from nearkin_plugins.kernels import splitting
from nearkin_plugins.kernels.gauss import Cloud, padded

_WIDEST = 1e6  # sigmas
# With more leaves and no higher aim, the error of sampling hides that of rough weights.
_FEW_LEAVES = 300
_ROUGH_ACCURACY = 45  # dB


def _models(points: Array, count: int, depth: int, context: nk.Context) -> Array:
    """Return, for each node, the weight that it is expected to give a query ``q``.

    Its points are taken to be Gaussian, so the weight's logarithm is ``c - |a * q - b|^2``. Row i
    is (a, b, c) for node i, whose children are 2i and 2i + 1.
    """
    dimension = points.shape[1]
    require_memory((8 << depth) * (2 * dimension + 1), "the tree")
    models = np.zeros((2 << depth, 2 * dimension + 1), np.float32)
    leaves = points[: count + -count % LEAF_SIZE].reshape(-1, LEAF_SIZE, dimension)
    sizes = np.minimum(count - LEAF_SIZE * np.arange(len(leaves)), LEAF_SIZE)[:, None]
    means = np.einsum("ijk->ik", leaves) / np.float32(LEAF_SIZE)
    centred = leaves - means[:, None]
    # Far from the origin, the rounding of the mean counts as spread.
    variances = np.einsum("ijk,ijk->ik", centred, centred) / LEAF_SIZE + (3e-7 * means) ** 2
    for level in range(depth, -1, -1):
        context.check()
        rows = models[1 << level : (1 << level) + len(means)]
        scales = 1 / np.sqrt(2 + 2 * variances)
        rows[:, :dimension], rows[:, dimension:-1] = scales, scales * means
        rows[:, -1] = np.log(sizes[:, 0]) + np.log(scales).sum(axis=1)
        if len(means) % 2:  # A last node without a sibling gets an empty one.
            sizes = np.vstack([sizes, [0]])
            means, variances = (
                np.vstack([means, means[-1:]]),
                np.vstack([variances, variances[-1:]]),
            )
        share = (sizes[1::2] / (sizes[::2] + sizes[1::2])).astype(np.float32)
        step = means[1::2] - means[::2]
        variances = (1 - share) * (variances[::2] + share * step**2) + share * variances[1::2]
        means, sizes = means[::2] + share * step, sizes[::2] + sizes[1::2]
    return models


def _home_leaves(queries: Array, tree: splitting.Splits, depth: int, context: nk.Context) -> Array:
    """Return the leaf in whose cell each query lies."""
    nodes = np.ones(len(queries), np.int32)
    rows = np.arange(len(queries))
    for _ in range(depth):
        context.check()
        nodes += nodes + (queries[rows, tree.axes[nodes]] >= tree.cuts[nodes])
    return nodes - (1 << depth)


def _compact(problem: nk.FilterProblem) -> nk.FilterProblem:
    """Return the same weights between points that float32, in which the tree is cut, resolves."""
    if np.ptp(problem.bounds, axis=0).max() <= _WIDEST:
        return problem
    sets = (points for points in (problem.positions, problem.queries) if points is not None)
    near = drawn_together(*(nk.Positions.of(points.columns().T) for points in sets), farthest=0)
    return nk.FilterProblem(near[0], None if problem.queries is None else near[1])


def build(problem: nk.FilterProblem, options: GaussianKdTree, context: nk.Context) -> Sampled:
    """Return the filter."""
    cloud = Cloud.of(_compact(problem), context)
    count, dimension = len(problem.positions), problem.dimension
    leaf_count = -(-count // LEAF_SIZE)
    depth = (leaf_count - 1).bit_length()
    leading = np.ascontiguousarray(cloud.sources[:count, :dimension])
    tree = splitting.split(leading, depth, LEAF_SIZE << depth, context)
    sources = padded(cloud.sources.take(tree.rows, axis=0))
    if problem.queries is None:
        order, queries, homes = tree.rows, sources, np.arange(count, dtype=np.int32) // LEAF_SIZE
    else:
        homes = _home_leaves(cloud.queries[: len(problem.queries)], tree, depth, context)
        order = np.argsort(homes, kind="stable")
        queries, homes = padded(cloud.queries.take(order, axis=0)), homes[order]
    nodes = _models(sources[:, :dimension], count, depth, context), depth, leaf_count
    cloud = cloud.replace(sources=sources, queries=queries)
    if leaf_count > _FEW_LEAVES and options.accuracy <= _ROUGH_ACCURACY:
        cloud = cloud.roughened()
    return Sampled(problem, cloud, tree.rows, order, nodes, padded(homes), options, context.seed)
