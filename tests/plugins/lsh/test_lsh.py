import attrs
import numpy as np
import pytest

import nearkin as nk
from nearkin.testing.neighbors import true_distances
from nearkin_plugins.lsh import probing, tables

FLOATS = np.random.default_rng(0).normal(3, 1, (800, 21)).astype(np.float32)
BITS = np.random.default_rng(1).integers(0, 256, (820, 32), np.uint8)


def build(vectors, metric="l2", **options):
    return nk.build_index(vectors, metric, method="lsh", **options)


def plain_keys(structure, vectors):
    """Return the (vectors, tables) keys, from the layout's definition."""
    arrays = structure.arrays
    if structure.metric == "hamming":
        bits = np.unpackbits(vectors, axis=1, bitorder="little")[:, arrays["positions"]]
    else:
        if structure.metric == "cosine":
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        framed = (vectors - arrays["center"]) * structure.metadata["scale"]
        bits = np.floor(np.einsum("tbd,nd->ntb", arrays["directions"], framed)) % 2
    return bits.astype(int) @ (1 << np.arange(bits.shape[2]))


@pytest.mark.parametrize("metric", ["l2", "cosine", "hamming"])
def test_the_layout_is_as_documented(level, metric):
    vectors = BITS if metric == "hamming" else FLOATS
    structure = build(vectors, metric, tables=3).structure
    for table, keys in enumerate(plain_keys(structure, vectors).T):
        sizes = np.diff(structure.arrays["starts"][table])
        stored = np.empty_like(keys)
        stored[structure.arrays["rows"][table]] = np.repeat(np.arange(len(sizes)), sizes)
        assert np.mean(stored == keys) > (0.9999 if metric == "hamming" else 0.99)  # rounding
        assert np.count_nonzero(sizes) > len(sizes) / 2


@pytest.mark.parametrize("width", [32, 13])
def test_it_visits_the_buckets_of_the_plain_method(level, width):
    vectors, queries = BITS[20:, :width], BITS[:20, :width]
    index = build(vectors, "hamming", tables=3)
    keys, own = plain_keys(index.structure, vectors), plain_keys(index.structure, queries)
    probes = probing.probe_sequence(index.structure.arrays["positions"].shape[1], False)
    distances = true_distances(queries, vectors, "hamming")
    for number, found in enumerate(index.search(queries, checks=90).indices):
        matches = (own[number] ^ probes[:30, None])[..., None] == keys.T
        rows = np.sort(list(dict.fromkeys(np.nonzero(matches)[2]))[:90])
        nearest = np.argsort(distances[number, rows], kind="stable")[:10]
        np.testing.assert_array_equal(found, rows[nearest])


def test_probes_flip_the_least_certain_bits_first():
    assert probing.probe_sequence(3, True).tolist() == [0, 1, 2, 3, 4, 5, 6, 7]
    assert len(np.unique(probing.probe_sequence(26, True))) == 1 << 14


def test_a_vector_across_a_slot_s_edge_is_found_by_an_early_probe():
    nudged = FLOATS + np.random.default_rng(2).normal(0, 0.3, FLOATS.shape).astype(np.float32)
    index = build(FLOATS, tables=1)
    shared = plain_keys(index.structure, FLOATS) == plain_keys(index.structure, nudged)
    found = index.search(nudged, 1, checks=40).indices.ravel() == np.arange(800)
    assert shared.mean() < 0.7 < 0.8 < found.mean()


def test_parameters_follow_the_data():
    small, large = build(FLOATS).structure, build(np.tile(FLOATS, (4, 1))).structure
    assert large.arrays["directions"].shape[1] == small.arrays["directions"].shape[1] + 2
    wide = build(FLOATS * 1024).structure
    assert wide.metadata["scale"] == pytest.approx(small.metadata["scale"] / 1024)
    assert build(FLOATS, width=8).structure.metadata["scale"] == 1 / 8


def test_constant_bits_are_not_sampled():
    vectors = BITS.copy()
    vectors[:, :16] = 255
    assert build(vectors, "hamming").structure.arrays["positions"].min() >= 128


@pytest.mark.parametrize("name", ["rows", "starts", "positions"])
def test_numbers_out_of_range_fail_validation(name):
    structure = build(BITS, "hamming").structure
    arrays = {**structure.arrays, name: structure.arrays[name] + 100}
    with pytest.raises(ValueError, match="out of range"):
        tables.validate(attrs.evolve(structure, arrays=arrays))
