import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearkin as nk
from nearkin.io.images import as_image
from nearkin.kinds.fields import solve_field
from nearkin.testing.field_solvers import verify

SOLVERS = ["exact", "patchmatch", "kdpatch"]


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    size, channels = draw(st.sampled_from([1, 3, 7])), draw(st.sampled_from([1, 3, 4, 5, 20]))
    dtype, shades = draw(st.sampled_from([np.uint8, np.float32])), draw(st.sampled_from([2, 256]))
    a, b = (
        rng.integers(0, shades, (*(size + rng.integers(0, (8, 20))), channels)).astype(dtype)
        for _ in range(2)
    )
    rules = {
        "k": 3,
        "source_mask": rng.random(a.shape[:2]) < 0.5,
        "target_mask": rng.random(b.shape[:2]) > 0.5 / size**2,
        "search_range": tuple(rng.integers(0, 6, 2)),
        "exclusion_radius": int(rng.integers(4)),
        "start": rng.integers(-9, 9, (*a.shape[:2], 2)),
    }
    return nk.PatchProblem(a, b, size, **{k: v for k, v in rules.items() if draw(st.booleans())})


@given(problems())
def test_every_match_is_allowed_and_the_exact_ones_are_the_best(level, problem):
    for method in SOLVERS:
        field = solve_field(problem, method, nk.Context(threads=1))
        least = verify(problem, field)
        if method == "exact":
            assert np.allclose(field.costs.reshape(least.shape), least, rtol=1e-4)


@pytest.fixture(scope="module")
def pair(photos):
    a, b = (as_image(photos / name)[::2, ::2] for name in ("chelsea.png", "coffee.png"))
    return a[30:110, 40:160], b, nk.match_patches(a[30:110, 40:160], b, method="exact")


@pytest.mark.parametrize(("method", "excess"), [("patchmatch", 1.1), ("kdpatch", 1.08)])
def test_photos_are_matched_nearly_as_well_as_can_be(level, pair, method, excess):
    a, b, best = pair
    costs = nk.match_patches(a, b, method=method).costs
    assert (costs >= best.costs - 1e-3).all()
    assert costs.mean() < excess * best.costs.mean()


@pytest.mark.parametrize("method", SOLVERS[1:])
def test_a_short_search_range_finds_a_shift(pair, method):
    b = pair[1]
    field = nk.match_patches(b[3:, 5:], b, search_range=8, method=method)
    assert (field.offsets == (5, 3)).all(axis=2).mean() > 0.99


@pytest.mark.parametrize("method", SOLVERS[1:])
def test_threads_change_nothing_on_an_image_of_many_tiles(pair, method):
    wide = np.tile(pair[0], (2, 10, 1))
    one, three = (nk.match_patches(wide, pair[1], method=method, threads=n) for n in (1, 3))
    assert np.array_equal(one.offsets, three.offsets)
    assert not np.array_equal(one.offsets, nk.match_patches(wide, pair[1], seed=1).offsets)


def test_auto_suits_the_problem(pair):
    a, b, _ = pair
    assert nk.match_patches(a, b).method == "kdpatch"
    assert nk.match_patches(a, b, search_range=30).method == "patchmatch"
    assert nk.match_patches(np.tile(a, 3), np.tile(b, 3)).method == "patchmatch"
    assert nk.match_patches(a, b, search_range=2).method == "exact"


def test_exact_declines_what_would_take_hours():
    large = np.zeros((2000, 2000), np.uint8)
    with pytest.raises(nk.InputError, match="search_range"):
        nk.match_patches(large, large, method="exact")


def test_a_deadline_ends_the_rounds_with_a_whole_field(pair):
    context = nk.Context(time_limit=0)
    field = nk.match_patches(*pair[:2], method="patchmatch", rounds=10_000, context=context)
    once = nk.match_patches(*pair[:2], method="patchmatch", rounds=1)
    assert np.array_equal(field.offsets, once.offsets)
