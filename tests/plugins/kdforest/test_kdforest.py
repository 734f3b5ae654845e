import heapq

import attrs
import numpy as np
import pytest

import nearkin as nk
from nearkin_plugins.kdforest import forest

SPREADS = np.float32([9, 9, 9, 1, 1, 1, 1, 0])
VECTORS, QUERIES = np.split(np.random.default_rng(0).normal(size=(1020, 8)).astype("f4"), [1000])


def build(vectors, metric="l2", **options):
    return nk.build_index(vectors, metric, method="kdforest", **options)


def rows_under(structure, tree, node):
    level = node.bit_length() - 1
    start, stop = ((node - (1 << level) + side) * structure.count >> level for side in (0, 1))
    return structure.arrays["rows"][tree, start:stop]


def best_bin_first(structure, query, checks, power):
    """Return the rows that the method, as it is defined, gets to compare."""
    axes, cuts = structure.arrays["axes"], structure.arrays["cuts"]
    waiting, seen, last = [(0.0, tree, 1) for tree in range(len(axes))], set(), []
    while len(seen) + len(last) < checks:  # The last leaf counts in full, repeats and all.
        seen.update(last)
        priority, tree, node = heapq.heappop(waiting)
        while node < axes.shape[1]:
            gap = query[axes[tree, node]] - cuts[tree, node]
            node = 2 * node + int(gap > 0)
            heapq.heappush(waiting, (priority + abs(gap) ** power, tree, node ^ 1))
        last = rows_under(structure, tree, node)
    return np.array(sorted({*seen, *last}))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16", "float32", "float64"])
def test_the_layout_is_as_documented(level, dtype):
    vectors = (abs(VECTORS) * 25).astype(dtype)
    structure = build(vectors, trees=3, leaf_size=20).structure
    axes, cuts, rows = (structure.arrays[name] for name in ("axes", "cuts", "rows"))
    assert axes.shape == (3, 64)
    np.testing.assert_array_equal(np.sort(rows), [np.arange(1000)] * 3)
    for tree, node in np.ndindex(3, 64):
        if node:
            gaps = vectors[:, axes[tree, node]].astype(float) - cuts[tree, node]
            assert gaps[rows_under(structure, tree, 2 * node)].max() <= 1e-4
            assert gaps[rows_under(structure, tree, 2 * node + 1)].min() >= -1e-4


@pytest.mark.parametrize(("metric", "power"), [("l2", 2), ("l1", 1)])
def test_it_visits_the_bins_of_the_plain_method(level, metric, power):
    index = build(VECTORS, metric, trees=4, leaf_size=8)
    for query, found in zip(QUERIES, index.search(QUERIES, checks=60).indices):
        rows = best_bin_first(index.structure, query, 60, power)
        nearest = np.argsort(np.linalg.norm(VECTORS[rows] - query, power, axis=1))[:10]
        np.testing.assert_array_equal(found, rows[nearest])


def test_cuts_are_drawn_from_the_widest_axes():
    axes = build(VECTORS * SPREADS, trees=32, top_axes=3).structure.arrays["axes"]
    assert set(axes[:, 1]) == {0, 1, 2}
    assert 7 not in build(VECTORS * SPREADS, top_axes=8).structure.arrays["axes"]


def test_more_trees_find_more_for_the_same_checks():
    vectors, queries = np.split(np.random.default_rng(1).normal(size=(4200, 24)), [4000])
    one, many = (build(vectors, trees=n).search(queries, checks=300).distances for n in (1, 16))
    assert many.mean() < one.mean()


def test_squares_beyond_float64_are_refused():
    with pytest.raises(nk.InputError, match="scale the points"):
        build(VECTORS.astype(float) * 1e-200)


def test_other_metrics_are_declined():
    with pytest.raises(nk.InputError, match="l2, cosine, l1, not dot"):
        build(VECTORS, "dot")


@pytest.mark.parametrize("name", ["rows", "axes"])
def test_numbers_out_of_range_fail_validation(name):
    structure = build(VECTORS).structure
    arrays = {**structure.arrays, name: structure.arrays[name] + 1}
    with pytest.raises(ValueError, match="out of range"):
        forest.validate(attrs.evolve(structure, arrays=arrays))
