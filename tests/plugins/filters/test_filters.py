"""The ways to filter share a kind and an oracle, so they are tested together."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin.testing.filters import true_means, true_sums

SCATTERED = ["exact", "permutohedral", "gkdtree"]


def rms(found, truth):
    return np.sqrt(np.mean(np.square(found - truth)))


def cloud(count, dimension, side=4.0, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((count, dimension)) * side, rng.random((count, 3), np.float32)


def plain_lattice(positions, values):
    """Splat, blur and slice as the paper has them, in its own coordinates, with a dictionary."""
    count, d = positions.shape
    scaled = positions * (d + 1) * np.sqrt(2 / 3 / np.arange(1, d + 1) / np.arange(2, d + 2))
    elevated = np.zeros((count, d + 1))
    for j in range(d):
        elevated[:, : j + 1] += scaled[:, j, None]
        elevated[:, j + 1] -= (j + 1) * scaled[:, j]
    simplices, table = [], {}
    for point, value in zip(elevated, np.c_[values, np.ones(count)]):
        base = np.rint(point / (d + 1)).astype(int) * (d + 1)
        rank = np.argsort(np.argsort(base - point, kind="stable")) + base.sum() // (d + 1)
        base -= rank // (d + 1) * (d + 1)
        rank %= d + 1
        gaps = np.diff(np.sort(point - base)) / (d + 1)
        keys = [tuple(base + k - (d + 1) * (rank > d - k)) for k in range(d + 1)]
        simplices.append(list(zip(keys, [1 - gaps.sum(), *gaps])))
        for key, weight in simplices[-1]:
            table[key] = table.get(key, 0) + weight * value
    for step in np.eye(d + 1, dtype=int) * (d + 1) - 1:
        table = {
            key: 2 * value + table.get(tuple(key + step), 0) + table.get(tuple(key - step), 0)
            for key, value in table.items()
        }
    sums = np.array([sum(weight * table[key] for key, weight in s) for s in simplices])
    return sums[:, :-1] / sums[:, -1:]


@pytest.mark.parametrize(("dimension", "side"), [(1, 30), (2, 9), (5, 3), (9, 2), (12, 3000)])
def test_the_lattice_is_the_papers(level, dimension, side):
    positions, values = cloud(70, dimension, 2 if side > 100 else side)
    positions[::2] += side
    positions[::3, 0] *= dimension == 1  # As in a photo's first column, two fractions then tie.
    found = nk.gaussian_filter(values, positions, method="permutohedral", symmetric=False)
    np.testing.assert_allclose(found, plain_lattice(positions, values), atol=2e-3)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7, 16, 21, 37])
@pytest.mark.parametrize("method", [*SCATTERED, "window", "pooled"])
def test_channels_do_not_mix(level, method, channels):
    rng = np.random.default_rng(channels)
    values = rng.random((23, 37, channels), np.float32)
    guide = rng.random((23, 37, 3))
    grids = nk.Positions.grid((23, 37), 3, guide), nk.Positions.grid((23, 37), 3)
    for grid in grids[: 1 if method == "pooled" else 2]:
        built = nk.build_filter(
            grid, method=method, **({"samples": 48} if method == "gkdtree" else {})
        )
        for normalize in (True, False):
            together = built.apply(values, normalize=normalize)
            for channel in {0, channels // 2, channels - 1}:
                alone = built.apply(values[..., channel], normalize=normalize)
                np.testing.assert_allclose(together[..., channel], alone, rtol=1e-4)


@given(st.integers(1, 70), st.integers(1, 40), st.integers(1, 20), st.sampled_from([0, 1e7]))
def test_exact_sums_follow_the_definition(level, count, query_count, dimension, gap):
    (positions, values), queries = (
        cloud(count, dimension, 2),
        cloud(query_count, dimension, 2, 1)[0],
    )
    positions[::2] += gap
    queries[::2] += gap
    built = nk.build_filter(positions, queries=queries, normalize=False, method="exact")
    truth = true_sums(built.problem, values)[:, :-1]
    np.testing.assert_allclose(built.apply(values), truth, rtol=1e-4, atol=1e-12)


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=4) | st.just([5, 83]),
    st.sampled_from([0.3, 1.5, 40, np.inf]),
    st.sampled_from([0, 1, 3, 5]),
    st.sampled_from([np.uint8, np.float32, np.float64]),
)
def test_windows_follow_the_definition(level, shape, sigma, features, dtype):
    rng = np.random.default_rng(0)
    shape = [min(size, 5) for size in shape] if len(shape) == 4 else shape
    guide = rng.integers(0, 256, (*shape, features)).astype(dtype)
    grid = nk.Positions.grid(shape, sigma, guide, 90)
    values = rng.random((len(grid), 2), np.float32)
    truth = true_means(nk.FilterProblem(grid), values)
    np.testing.assert_allclose(nk.gaussian_filter(values, grid, method="exact"), truth, atol=1e-4)
    if len(shape) < 4:
        assert rms(nk.gaussian_filter(values, grid, method="window", radius=4), truth) < 0.01


def test_the_tree_is_accurate_where_the_lattice_is_not(level):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(6000, 4))
    positions = np.sin(hidden @ rng.normal(size=(4, 16))) * 1.2
    values = np.float32(0.5 + 0.5 * np.sin(hidden[:, :1]))
    truth = true_means(nk.FilterProblem(positions, positions[:200]), values)
    errors = {
        method: rms(nk.gaussian_filter(values, positions, method=method)[:200], truth)
        for method in ("gkdtree", "permutohedral")
    }
    assert errors["gkdtree"] < 0.01 < errors["permutohedral"] / 2


@given(
    st.lists(st.integers(1, 11), min_size=2, max_size=3) | st.just([19, 53]),
    st.sampled_from([1e-3, 1.5, 5, 40, np.inf]),
    st.sampled_from([1, 2, 3, 5]),
    st.sampled_from([np.uint8, np.float32, np.float64]),
)
def test_pools_follow_the_definition(level, shape, sigma, features, dtype):
    rng = np.random.default_rng(0)
    guide = rng.integers(0, 256, (*shape, features)).astype(dtype)
    grid = nk.Positions.grid(shape, sigma, guide + (1e9 if dtype == np.float64 else 0), 90)
    for values in guide.reshape(len(grid), -1) / 255, rng.random((len(grid), 2), np.float32):
        truth = true_means(nk.FilterProblem(grid), values)
        assert rms(nk.gaussian_filter(values, grid, method="pooled"), truth) < 0.015


def test_the_tree_takes_the_samples_that_the_values_need():
    positions = np.random.default_rng(0).normal(size=(24_000, 16))
    values = np.float32(0.5 + 0.5 * np.sin(2 * positions[:, 0]))
    truth = nk.gaussian_filter(values, positions, queries=positions[:500], method="exact")
    errors = [
        rms(nk.gaussian_filter(values, positions, method="gkdtree", **options)[:500], truth)
        for options in ({}, {"samples": 144})
    ]
    assert errors[0] < 10 ** (-35 / 20) < errors[1]


def test_the_trees_sums_are_unbiased():
    positions, _ = cloud(5000, 6, 2)
    truth = true_sums(nk.FilterProblem(positions, positions[:300]), np.ones(5000))[:, 0]
    options = {"normalize": False, "method": "gkdtree", "samples": 48}
    sums = [nk.gaussian_filter(np.ones(5000), positions, seed=s, **options)[:300] for s in range(4)]
    assert not np.array_equal(*sums[:2])
    assert np.mean(sums / truth) == pytest.approx(1, abs=0.02)


def test_the_tree_resolves_groups_that_lie_far_apart():
    positions, values = cloud(12_000, 2, 60)
    positions[::2] += 5e8
    truth = true_means(nk.FilterProblem(positions, positions[:100]), values)
    assert rms(nk.gaussian_filter(values, positions, method="gkdtree")[:100], truth) < 1e-3


def test_a_lattice_of_many_pieces_is_one_lattice():
    positions, values = cloud(70_000, 2, 260)
    order = np.argsort(positions[:, 0])
    built = nk.build_filter(positions, method="permutohedral", threads=3)
    assert len(built.inputs) > 2
    in_order = nk.gaussian_filter(values[order], positions[order], method="permutohedral")
    np.testing.assert_allclose(built.apply(values, threads=3)[order], in_order, atol=1e-5)
    np.testing.assert_array_equal(built.apply(values, threads=3), built.apply(values, threads=1))


def test_the_lattices_plain_sums_are_true_to_scale_on_a_sheet():
    positions = cloud(4000, 5, 1)[0] * (12, 12, 0.1, 0.1, 0.1)
    built = nk.build_filter(positions, normalize=False, method="permutohedral")
    truth = true_sums(nk.FilterProblem(positions, positions[:300]), np.ones(4000))[:, 0]
    assert np.median(built.apply(np.ones(4000))[:300] / truth) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("count", "dimension", "side", "method"),
    [
        (300, 3, 4, "exact"),
        (15_000, 3, 12, "permutohedral"),
        (15_000, 5, 14, "gkdtree"),
        (15_000, 6, 3, "gkdtree"),
        (15_000, 12, 3, "gkdtree"),
    ],
)
def test_auto_is_quick_and_accurate(count, dimension, side, method):
    positions, values = cloud(count, dimension, side)
    built = nk.build_filter(positions)
    truth = true_means(nk.FilterProblem(positions, positions[:100]), values)
    assert built.method == method
    assert rms(built.apply(values)[:100], truth) < 0.015


def test_auto_takes_a_window_only_while_sigma_is_small():
    guide = np.zeros((200, 300, 3), np.uint8)
    sigmas = (2, 32), (16, 32), (40, 8)
    grids = (nk.Positions.grid(guide.shape[:2], space, guide, color) for space, color in sigmas)
    methods = [nk.build_filter(grid, channels=1).method for grid in grids]
    assert methods == ["window", "pooled", "permutohedral"]


@pytest.mark.parametrize("method", SCATTERED)
def test_any_form_of_array_gives_the_same(method):
    positions, values = cloud(200, 3)
    clean = nk.gaussian_filter(values, positions, method=method)
    frozen = np.asfortranarray(values).astype(">f4")
    frozen.flags.writeable = False
    for pair in (frozen, positions.tolist()), (values, positions.repeat(2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(nk.gaussian_filter(*pair, method=method), clean)
    shaped = nk.gaussian_filter(
        values.reshape(10, 20, 3), positions.reshape(10, 20, 3), method=method
    )
    np.testing.assert_array_equal(shaped.reshape(200, 3), clean)


@pytest.mark.parametrize("method", SCATTERED)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e300, 0), (1e-200, 0)])
def test_float64_values_keep_their_precision(method, scale, offset):
    positions, values = cloud(200, 2)
    built = nk.build_filter(positions, method=method)
    found = built.apply(np.float64(values) * scale + offset)
    assert found.dtype == np.float64
    np.testing.assert_allclose((found - offset) / scale, built.apply(values), atol=1e-5)


@pytest.mark.parametrize("method", SCATTERED)
def test_positions_of_any_size_work(method):
    positions = [[-1e308, 0], [-1e308, 0], [0, 0], [1e308, 1e15], [1e308, 1e15]]
    found = nk.gaussian_filter([1, 3, 5, 7, 9], positions, method=method)
    np.testing.assert_allclose(found, [2, 2, 5, 8, 8], atol=1e-4)


@pytest.mark.parametrize("method", SCATTERED)
def test_nothing_in_gives_nothing_out(method):
    none, some = np.empty((0, 2)), np.ones((3, 2))
    assert nk.gaussian_filter(np.empty((0, 4)), none, method=method).shape == (0, 4)
    assert nk.gaussian_filter(np.ones(3), some, queries=none, method=method).shape == (0,)
    assert nk.gaussian_filter([], none, queries=some, method=method).tolist() == [0, 0, 0]
    assert nk.gaussian_filter(np.ones((3, 0)), some, method=method).shape == (3, 0)


def test_a_filter_pickles_with_its_rescue():
    positions, values = cloud(300, 2)
    built = nk.build_filter(positions, queries=[[2, 2], [9, 2]], method="permutohedral")
    assert built.strays.tolist() == [1]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(built)).apply(values), built.apply(values)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nk.gaussian_filter([1, 2], [[0], [np.nan]]), "positions has nan in row 1"),
        (lambda: nk.gaussian_filter([np.inf, 2], [[0], [1]]), "values has inf in row 0"),
        (lambda: nk.gaussian_filter([1, 2, 3], [[0], [1]]), r"values has shape \(3,\)"),
        (lambda: nk.build_filter([[0]], queries=[[0, 1]]), "queries have 2 dimensions"),
        (lambda: nk.build_filter([[0]], method="window"), "Positions.grid"),
        (lambda: nk.build_filter(np.ones((2, 65)), method="permutohedral"), "up to 64"),
        (lambda: nk.Positions.grid((4, 4), 0), "sigma_space is 0"),
        (lambda: nk.Positions.grid((4, 4), 1, np.ones((4, 5))), "guide has shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(nk.InputError, match=message):
        call()
