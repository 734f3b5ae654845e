import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin as nk
from nearkin import testing
from nearkin.io import mapped
from nearkin.io.vectors import write_vectors
from nearkin.testing.neighbors import true_distances
from nearkin_plugins.pq import search


def cloud(count, dimension=24, seed=0):
    """Gaussian vectors whose variance falls from one oblique axis to the next."""
    axes = np.linalg.qr(np.random.default_rng(dimension).normal(size=(dimension, dimension)))[0]
    values = np.random.default_rng(seed).normal(size=(count, dimension))
    return (values / np.sqrt(np.arange(1, dimension + 1)) @ axes).astype(np.float32)


BASE, QUERIES = cloud(1500), cloud(70, seed=1)


def decoded(structure):
    """Each row's vector, as the documented layout defines it."""
    arrays, slots = structure.arrays, np.arange(structure.count)
    codes, words = arrays["codes"][slots // 64, :, slots % 64], arrays["codewords"].astype(float)
    parts = np.arange(len(words))
    if words.shape[1] == 256:
        chosen = words[parts, codes]
    else:
        chosen = words[parts, codes & 15] + words[parts, 16 + (codes >> 4)]
    residuals = chosen.reshape(len(slots), -1)
    if "decoder" in arrays:
        residuals = residuals @ arrays["decoder"].T
    framed = residuals + np.repeat(arrays["centroids"], np.diff(arrays["starts"]), axis=0)
    vectors = framed[:, : structure.dimension] / structure.metadata["scale"] + arrays["mean"]
    return vectors[np.argsort(arrays.get("rows", slots))]


def estimates(structure, base, queries):
    if structure.metric == "dot":
        return -queries @ decoded(structure).T
    if structure.metric == "cosine":
        base, queries = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (base, queries))
    codes = decoded(structure)
    squared = true_distances(queries, codes, "l2") ** 2 + ((base - codes) ** 2).sum(axis=1) / 2
    return np.sqrt(squared) if structure.metric == "l2" else squared / 2


def recall(index, base, queries, **options):
    truth = np.argsort(true_distances(queries, base, index.metric))[:, :10]
    found = index.search(queries, **options).indices
    return np.mean([len({*a} & {*b}) for a, b in zip(found, truth)]) / 10


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
@pytest.mark.parametrize(
    "choice",
    [
        {"method": "pq", "bits": 8, "rotate": False},
        {"method": "ivfpq", "bits": 4},
        {"method": "ivfpq", "bits": 8},
    ],
)
def test_distances_are_those_to_the_decoded_vectors(level, metric, choice, monkeypatch):
    index = nk.build_index(BASE[:700], metric, method=choice, code_bytes=6)
    expected = estimates(index.structure, BASE[:700], QUERIES)
    for share, tolerance in ((np.inf, 0.15), (0, 1e-4)):  # Tables always rounded, and never.
        monkeypatch.setattr(search, "_NOISE_SHARE", share)
        index.structure.cache.clear()
        distances, rows = index.search(QUERIES, 40, probes=10**6)
        assert np.abs(distances - np.take_along_axis(expected, rows, 1)).max() < tolerance
        assert np.abs(distances - np.sort(expected)[:, :40]).max() < tolerance


@settings(max_examples=12)
@given(st.integers(1, 200), st.integers(1, 70), st.integers(1, 80), st.sampled_from([4, 8]))
def test_a_full_shortlist_is_exact_for_any_shape(count, dimension, size, bits):
    base, queries = cloud(count, dimension), cloud(19, dimension, 1)
    index = nk.build_index(base, method="ivfpq", code_bytes=size, bits=bits, rerank=True)
    found = index.search(queries, min(count, 3), probes=count, shortlist=count)
    assert np.allclose(found.distances, np.sort(true_distances(queries, base, "l2"))[:, :3])


def test_the_other_options_pass_the_kit():
    choice = {"method": "ivfpq", "bits": 8, "rerank": True, "rotate": False}
    assert testing.failures("index_builders", choice) == {}


def test_long_scans_lose_nothing(level):
    base = cloud(20_000, 8)
    index = nk.build_index(base, method="pq", code_bytes=8, rerank=True, rotate=False)
    for k in (1, 700):
        found = index.search(base[-3:] + 0.01, k, shortlist=10).distances
        assert np.allclose(found, np.sort(true_distances(base[-3:] + 0.01, base, "l2"))[:, :k])


def test_rounded_tables_do_not_blur_close_neighbors(level):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(30, 16)) * 100
    base, queries = (
        centers[rng.integers(30, size=n)] + rng.normal(size=(n, 16)) for n in (1500, 70)
    )
    index = nk.build_index(base, method="ivfpq", lists=30, code_bytes=16)
    assert recall(index, base, queries) > 0.85


def test_learnt_axes_rank_better():
    plain, turned = (
        recall(nk.build_index(BASE, method="pq", code_bytes=4, rotate=rotate), BASE, QUERIES)
        for rotate in (False, True)
    )
    assert turned > plain + 0.03


def test_anisotropy_moves_the_error_off_the_vectors_own_direction():
    def error_along(anisotropy):
        index = nk.build_index(BASE, "dot", method="pq", code_bytes=4, anisotropy=anisotropy)
        return np.mean(np.sum((BASE - decoded(index.structure)) * BASE, axis=1) ** 2)

    assert error_along(8) < 0.4 * error_along(1)


def test_added_rows_are_coded_like_the_first():
    index = nk.build_index(BASE[:1100], method="ivfpq")
    before = decoded(index.structure)
    index.add(BASE[:400])
    assert np.allclose(decoded(index.structure), np.r_[before, before[:400]], rtol=0, atol=1e-9)
    assert index.nbytes < 20 * 1500 + 4 * BASE[:150].nbytes


def test_a_mapped_file_gives_the_same_index_and_stays_on_disk(tmp_path, monkeypatch):
    expected = nk.build_index(BASE, method="ivfpq", rerank=True)
    monkeypatch.setattr(mapped, "_BATCH_BYTES", 10_000)
    write_vectors(tmp_path / "base.fvecs", BASE)
    index = nk.build_index(nk.read_vectors(tmp_path / "base.fvecs"), method="ivfpq", rerank=True)
    assert mapped.is_mapped(index.structure.arrays["vectors"])
    index.save(tmp_path / "base.nk")
    for copy in index, nk.load(tmp_path / "base.nk"):
        assert np.array_equal(copy.search(QUERIES), expected.search(QUERIES))


def test_large_codes_are_searched_from_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(nk.io.saved, "_MAPPED_FROM", 1000)
    index = nk.build_index(BASE, method="ivfpq")
    index.save(tmp_path / "base.nk")
    copy = nk.load(tmp_path / "base.nk")
    assert mapped.is_mapped(copy.structure.arrays["codes"])
    assert np.array_equal(copy.search(QUERIES), index.search(QUERIES))


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_scale_changes_nothing(metric, scale):
    base, queries = BASE[:400].astype(float) * scale, QUERIES.astype(float) * scale
    assert recall(nk.build_index(base, metric, method="ivfpq"), base, queries, probes=99) > 0.75


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        (BASE, {"anisotropy": 2}, "anisotropy is for the metric 'dot'"),
        (BASE, {"metric": "l1"}, "for l2, cosine and dot"),
        (BASE, {"bits": 6}, "wanted 4 or 8"),
        (BASE, {"code_bytes": 0}, "code_bytes"),
        (np.ones((2, 1025)), {"rotate": True}, "up to 1024 columns"),
        (BASE.astype(float) * 1e200, {}, "largest value"),
    ],
)
def test_what_cannot_be_coded_is_refused(vectors, options, message):
    with pytest.raises(nk.InputError, match=message):
        nk.build_index(vectors, method="ivfpq", **options)


def test_a_zero_vector_is_at_right_angles_to_all():
    index = nk.build_index(np.r_[BASE[:300] * 0, BASE[:300]], "cosine", method="ivfpq")
    distances, rows = index.search(QUERIES, 600)
    assert np.allclose(distances[rows < 300], 1, atol=0.05)
    assert np.all(index.search(BASE[0] * 0).distances == 1)


def test_sorting_a_batch_changes_no_answer(monkeypatch):
    index = nk.build_index(BASE, method="ivfpq")
    expected = index.search(QUERIES)
    for threshold in ("_BEYOND_CACHE", "_WORTH_SORTING", "_FEWEST_TO_SORT"):
        monkeypatch.setattr(search, threshold, 0)
    assert np.array_equal(index.search(QUERIES), expected)
