import pickle

import numpy as np
import pytest

import nearkin as nk
from nearkin.arrays import as_array, require_memory

CLEAN = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.mark.parametrize(
    "awkward",
    [
        np.asfortranarray(CLEAN),
        np.repeat(CLEAN, 2, axis=1)[:, ::2],
        CLEAN.astype(">f4"),
        CLEAN.astype(np.int64),
        CLEAN.tolist(),
        np.frombuffer(b"x" + CLEAN.tobytes(), np.float32, offset=1).reshape(4, 3),
    ],
)
def test_awkward_arrays_become_clean_ones(awkward):
    array = as_array(awkward, "points", np.float32, ("n", 3))
    assert (array.flags.c_contiguous, array.flags.aligned, array.dtype.isnative) == (True,) * 3
    np.testing.assert_array_equal(array, CLEAN)


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        ([[1, 2], [3, np.nan]], None, "points has nan in row 1"),
        ([[1, 2], [3, 4], [np.inf, 0]], None, "inf in row 2"),
        ([[1, 1e300]], np.float32, "row 0"),
        ([[1, 2], [3, 4.5]], np.int64, "4.5 in row 1; wanted values that fit int64"),
        ([[1, 300]], np.uint8, "300 in row 0"),
        ([[1, 2], [3]], None, "not an array of numbers"),
        ([[1, 2, 3]], None, r"shape \(1, 3\); wanted \(n, 2\)"),
        ([["a", "b"]], None, "real numbers"),
        (np.ones((1, 2), complex), None, "real numbers"),
        (None, None, "points is None"),
        (np.ma.masked_equal([[1, 2]], 2), None, "masked"),
    ],
)
def test_bad_arrays_are_named_with_the_place(value, dtype, message):
    with pytest.raises(nk.InputError, match=message):
        as_array(value, "points", dtype, ("n", 2))


def test_infinity_passes_only_where_it_has_a_meaning():
    assert as_array([np.inf], "costs", infinite=True)[0] == np.inf
    with pytest.raises(nk.InputError):
        as_array([np.nan], "costs", infinite=True)


def test_what_cannot_fit_is_refused_with_its_size():
    with pytest.raises(nk.TooLargeError, match=r"the table needs 1,000,000\.0 GB"):
        require_memory(1e15, "the table")
    with pytest.raises(nk.TooLargeError, match="a copy of points"):
        as_array(np.broadcast_to(0.0, (2**40, 2)), "points")


def test_results_are_immutable_brief_and_pickle():
    pairs = np.array([[0, 1]])
    matches = nk.Matches(pairs, method="ratio")
    assert pairs.flags.writeable
    assert repr(matches) == "Matches(pairs=int64[1, 2], method='ratio')"
    for copy in (matches, pickle.loads(pickle.dumps(matches))):
        assert copy.pairs.tolist() == [[0, 1]]
        with pytest.raises(ValueError, match="read-only"):
            copy.pairs[0] = 5
        with pytest.raises(AttributeError):
            copy.method = "other"
