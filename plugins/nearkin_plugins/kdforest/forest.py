"""Building and searching the layout ``kdforest/1``, which docs/index-methods.md describes."""

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kdforest import LAYOUT, BestBinFirst, KdForest, _kernels
from nearkin_plugins.kernels import candidates, frames, splitting
from nearkin_plugins.kernels.numbering import expect_below


def accepts(problem: nk.IndexProblem) -> bool | str:
    """Return True, or the reason to decline."""
    return candidates.accepts(problem, ("l2", "cosine", "l1"))


def _as_cut(problem: nk.IndexProblem, context: nk.Context) -> Array:
    """Return the vectors as the trees see them."""
    vectors = problem.vectors
    if problem.metric != "cosine" and vectors.dtype != np.float16:
        return vectors
    require_memory(4 * vectors.size, "the vectors as float32")
    floats = np.empty(vectors.shape, np.float32)

    def fill(start: int, stop: int) -> None:
        floats[start:stop] = frames.as_compared(vectors[start:stop], problem.metric)

    context.map_chunks(fill, len(vectors), 1 + (1 << 18) // vectors.shape[1])
    return floats


def build(problem: nk.IndexProblem, options: KdForest, context: nk.Context) -> nk.Structure:
    """Return the forest of the problem's vectors."""
    count = len(problem.vectors)
    depth = (max(count - 1, 0) // options.leaf_size).bit_length()
    if options.trees << depth >= 2**31:
        raise nk.TooLargeError(f"{options.trees} trees have 2**31 leaves or more; raise leaf_size")
    require_memory(2 * options.trees * (4 * count + (12 << depth)), f"{options.trees} trees")
    given = _as_cut(problem, context)
    if given.itemsize == 8:
        splitting.require_squarable(float(abs(frames.sample(given, 1000, context)).max(initial=0)))
    trees = context.map(
        lambda number: splitting.split(given, depth, count, context, options.top_axes, number),
        range(options.trees),
        "Growing trees",
    )
    arrays = dict(zip(splitting.Splits._fields, map(np.stack, zip(*trees))))
    return problem.structure(
        LAYOUT, {"vectors": candidates.stored(problem.vectors, context), **arrays}
    )


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless a search can trust the structure."""
    structure.expect("vectors", structure.dtype, structure.count, structure.dimension)
    trees, leaves = structure.expect("cuts", "float64", None, None).shape
    if not trees or leaves.bit_count() != 1 or trees * leaves >= 2**31:
        raise ValueError(f"{trees} trees of {leaves} leaves are not a forest")
    expect_below("axes", structure.expect("axes", "int32", trees, leaves), structure.dimension)
    expect_below("rows", structure.expect("rows", "int32", trees, structure.count), structure.count)


def _open(structure: nk.Structure) -> candidates.CandidateSearch:
    return _kernels.ForestSearch(structure)


def search(
    problem: nk.SearchProblem, options: BestBinFirst, context: nk.Context
) -> tuple[Array, Array]:
    """Return the distances and rows of the nearest vectors in the leaves visited."""
    return candidates.answer(problem, context, _open, candidates.budget(problem, options.checks))
