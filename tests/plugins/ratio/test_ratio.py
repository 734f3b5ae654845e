import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import nearkin as nk


def oracle(a, b, ratio, mutual, metric):
    if metric == "hamming":
        distances = np.bitwise_count(a[:, None] ^ b).sum(axis=2)
    else:
        distances = np.linalg.norm(a[:, None].astype(float) - b, axis=2)
    pairs = []
    for i, row in enumerate(distances if len(b) else []):
        first, second = [*sorted(row), np.inf][:2]
        if first < ratio * second and (not mutual or distances[:, row.argmin()].argmin() == i):
            pairs.append([i, row.argmin()])
    return pairs


DESCRIPTORS = arrays(
    np.uint8, st.tuples(st.integers(0, 20), st.just(3)), elements=st.integers(0, 7)
)


@given(DESCRIPTORS, DESCRIPTORS, st.sampled_from([0.613, 1]), st.booleans())
@pytest.mark.parametrize("metric", ["l2", "hamming"])
def test_pairs_equal_the_definition(level, metric, a, b, ratio, mutual):
    found = nk.match_descriptors(a, b, metric=metric, ratio=ratio, mutual=mutual)
    assert found.pairs.tolist() == oracle(a, b, ratio, mutual, metric)


def test_a_tie_fails_and_a_lone_descriptor_passes():
    assert len(nk.match_descriptors(np.zeros((5, 8)), np.zeros((5, 8)), ratio=1)) == 0
    assert nk.match_descriptors([[1, 1], [5, 5]], [[4, 4]]).pairs.tolist() == [[1, 0]]


def test_cosine_applies_the_ratio_to_distances_between_unit_vectors():
    a, b = np.random.default_rng(0).normal(size=(2, 200, 4))
    units = [side / np.linalg.norm(side, axis=1, keepdims=True) for side in (a, b)]
    assert nk.match_descriptors(a, b, metric="cosine").pairs.tolist() == oracle(
        *units, 0.8, True, "l2"
    )


def test_rows_past_262144_are_matched():
    b = np.arange(270_000.0)[:, None]
    assert nk.match_descriptors([[269_999.1]], b).pairs.tolist() == [[0, 269_999]]


@pytest.mark.parametrize("index", [{"index": "kdtree"}, {"index": "kdforest", "recall": 0.99}])
def test_any_index_will_do(index):
    b = np.random.default_rng(0).random((2000, 8), np.float32)
    pairs = nk.match_descriptors(b[::-1] + np.float32(0.001), b, **index).pairs
    assert len(pairs) > 1950
    assert np.all(pairs.sum(axis=1) == 1999)


def test_features_know_their_metric():
    bits = nk.Features(
        np.zeros((2, 2)), np.array([[0b1000_0000], [0b0000_0111]], np.uint8), "hamming"
    )
    assert nk.match_descriptors([[0]], bits).pairs.tolist() == [[0, 0]]
    with pytest.raises(nk.InputError, match="hamming and l2"):
        nk.match_descriptors(bits, bits, metric="l2")
    with pytest.raises(nk.InputError, match="1 columns and b 2"):
        nk.match_descriptors([[0]], [[0, 0]])
    with pytest.raises(nk.InputError, match="no ratio test"):
        nk.match_descriptors([[1]], [[1]], metric="dot")
