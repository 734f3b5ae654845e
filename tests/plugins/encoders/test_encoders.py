"""Each encoder against its definition, written out in plain NumPy."""

from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.io import saved
from nearkin_plugins.kernels.histograms import KERNELS, gram

ROOT = Path(__file__).parents[3]
ENCODERS = ["asmk", "bof", "hamming", "mean", "pyramid", "vlad"]


def scenes(count=7, seed=0, columns=24):
    """Photos whose keypoints are noisy copies of some of one shared set."""
    rng = np.random.default_rng(seed)
    things = np.random.default_rng(0).normal(size=(60, columns))
    photos = []
    for size in rng.integers(20, 70, count):
        descriptors = things[rng.integers(60, size=size)] + rng.normal(0, 0.2, (size, columns))
        poses = {"scales": rng.uniform(1, 4, size), "angles": rng.uniform(-3, 3, size)}
        points = rng.uniform(0, (79, 59), (size, 2))
        photos.append(nk.Features(points, descriptors.astype("f4"), image_size=(80, 60), **poses))
    return photos


PHOTOS, QUERIES = scenes(), scenes(3, seed=1)


def scores_of(encoder, queries=QUERIES, photos=PHOTOS):
    return encoder.score(queries, [encoder.encode(photo) for photo in photos])


def words_of(encoder, features, nearest=1):
    return cdist(features.descriptors, encoder.arrays["words"]).argsort(axis=1)[:, :nearest]


def residual_sums(encoder, features, nearest=1):
    sums = {}
    for descriptor, words in zip(features.descriptors, words_of(encoder, features, nearest)):
        for word in words:
            sums[word] = sums.get(word, 0) + descriptor - encoder.arrays["words"][word]
    return sums


def table(score):
    return np.array([[score(query, photo) for photo in PHOTOS] for query in QUERIES])


@pytest.mark.parametrize("similarity", ["cosine", "l1", "intersection", "chi2"])
def test_bof_is_the_similarity_of_tf_idf_weights(similarity, level):
    encoder = nk.train_encoder(PHOTOS, method="bof", words=30, similarity=similarity)

    def counts(features):
        return np.bincount(words_of(encoder, features).ravel(), minlength=30)

    photos_with = sum(counts(photo) > 0 for photo in PHOTOS)
    idf = np.log((len(PHOTOS) + 1) / (photos_with - 0.5))

    def score(*pair):
        order = 2 if similarity == "cosine" else 1
        a, b = (counts(f) * idf / np.linalg.norm(counts(f) * idf, order) for f in pair)
        return {
            "cosine": a @ b,
            "l1": 1 - np.abs(a - b).sum() / 2,
            "intersection": np.minimum(a, b).sum(),
            "chi2": 1 - np.sum((a - b) ** 2 / (a + b + 1e-20)) / 2,
        }[similarity]

    np.testing.assert_allclose(scores_of(encoder), table(score), atol=1e-5)


@pytest.mark.parametrize("nearest", [1, 3])
def test_asmk_is_the_selective_kernel_of_signs(nearest, level):
    encoder = nk.train_encoder(PHOTOS, method="asmk", words=20, query_words=nearest, threshold=0.1)
    rotation = encoder.arrays["rotation"]

    def score(query, photo):
        a, b = residual_sums(encoder, query, nearest), residual_sums(encoder, photo)
        alike = [np.mean(np.sign(a[w] @ rotation) * np.sign(b[w] @ rotation)) for w in a if w in b]
        return sum(s**3 for s in alike if s >= 0.1) / np.sqrt(min(len(a), len(query)) * len(b))

    np.testing.assert_allclose(scores_of(encoder), table(score), atol=1e-5)


@given(st.integers(1, 300), st.integers(0, 2**32))
def test_asmk_scores_lists_of_any_length(level, count, seed):
    encoder, rng = nk.train_encoder(PHOTOS[:1], words=4), np.random.default_rng(seed)
    bits = rng.random((count + 1, 4, 128)) < rng.uniform(0.1, 0.5)
    present = rng.random((count + 1, 4)) < (1, 0.5, 0.1, 0.9)
    query, *signatures = (
        {
            "words": np.flatnonzero(own).astype("i4"),
            "codes": np.packbits(codes[own], axis=1).view("u8"),
            "norm": np.ones(1, "f4"),
        }
        for codes, own in zip(bits, present)
    )
    alike = 1 - 2 * np.mean(bits[1:] != bits[0], axis=2)
    wanted = np.sum(alike**3 * (alike >= 0.1875) * present[1:] * present[0], axis=1)
    gallery = encoder.gallery(encoder.pack(signatures, nk.Context()), count)
    np.testing.assert_allclose(gallery.scores(query, 1, nk.Context()), wanted, atol=1e-6)
    with pytest.raises(ValueError, match="another encoder"):
        gallery.scores(query | {"words": query["words"] + 4}, 1, nk.Context())


def test_hamming_sums_weighted_votes_of_near_codes(level):
    encoder = nk.train_encoder(PHOTOS, method="hamming", words=9, query_words=1, geometry=False)
    learnt = encoder.arrays

    def parts(features):
        words = words_of(encoder, features)[:, 0]
        bits = features.descriptors @ learnt["rotation"] > learnt["medians"][words]
        return words, bits, learnt["rarity"][words] ** 2

    def score(query, photo):
        (words, bits, weights), (other_words, other_bits, other_weights) = map(
            parts, (query, photo)
        )
        distances = (bits[:, None] != other_bits).sum(axis=2)
        near = (words[:, None] == other_words) & (distances <= 22)
        votes = (near * np.exp(-((distances / 16) ** 2))).sum(1) / np.sqrt(near.sum(1).clip(1))
        return votes @ weights / np.sqrt(weights.sum() * other_weights.sum())

    others = scenes(seed=5)  # A median of the sample is one of its values, which rounding can flip.
    wanted = [[score(query, photo) for photo in others] for query in QUERIES]
    np.testing.assert_allclose(scores_of(encoder, photos=others), wanted, rtol=1e-4)
    shares = np.concatenate([parts(photo)[1] for photo in PHOTOS]).mean(axis=0)
    assert np.abs(shares - 0.5).max() < 0.03


def test_weak_geometry_allows_one_turn_and_zoom_but_not_many(level):
    encoder, rng = nk.train_encoder(PHOTOS, method="hamming", words=9), np.random.default_rng(7)
    photo = attrs.evolve(PHOTOS[0], descriptors=rng.normal(size=PHOTOS[0].descriptors.shape))
    others = [
        photo,
        attrs.evolve(photo, angles=photo.angles + 2.9, scales=photo.scales * 3),
        attrs.evolve(photo, angles=rng.uniform(-3, 3, len(photo))),
        attrs.evolve(photo, scales=photo.scales * 2 ** rng.uniform(-3, 3, len(photo))),
    ]
    same, turned, *scrambled = scores_of(encoder, [photo], others)[0]
    assert turned == pytest.approx(same, rel=0.05)
    assert max(scrambled) < 0.5 * same


def plain_vlad(encoder, features):
    whole = np.zeros(encoder.arrays["words"].shape)
    for word, total in residual_sums(encoder, features).items():
        whole[word] = np.sign(total) * np.sqrt(np.abs(total) / np.abs(total).sum())
    return whole.ravel() / np.linalg.norm(whole)


def test_vlad_is_the_cosine_of_normalised_residuals(level):
    encoder = nk.train_encoder(PHOTOS, method="vlad", words=6)
    wanted = table(lambda a, b: plain_vlad(encoder, a) @ plain_vlad(encoder, b))
    np.testing.assert_allclose(scores_of(encoder), wanted, atol=1e-4)


def test_vlad_whitens_once_there_are_enough_photos():
    photos = scenes(40)
    encoder = nk.train_encoder(photos, method="vlad", words=6, dimension=8)
    whole = np.array([plain_vlad(encoder, photo) for photo in photos])
    white = np.linalg.svd(whole - whole.mean(axis=0))[0][:, :8]
    wanted = 1 - cdist(white, white, "cosine")
    np.testing.assert_allclose(scores_of(encoder, photos, photos), wanted, atol=2e-3)


@pytest.mark.parametrize("index", ["lsh", "pq", {"method": "graph"}])
def test_vlad_is_searched_through_any_index(index, tmp_path):
    photos, context = scenes(60), nk.Context()
    nk.train_encoder(photos, method="vlad", words=4, index=index).save(tmp_path / "e.nk")
    encoder = nk.load(tmp_path / "e.nk")
    signatures = [encoder.encode(photo) for photo in photos]
    gallery = encoder.gallery(encoder.pack(signatures, context), 60)
    scores = np.array([gallery.scores(signature, 3, context) for signature in signatures])
    assert np.count_nonzero(scores, axis=1).max() <= 3
    assert np.mean(np.isclose(scores.diagonal(), 1)) > 0.9


def test_words_are_found_through_any_index():
    exact, tree = (nk.train_encoder(PHOTOS, words=20, word_index=i) for i in ("exact", "kdtree"))
    np.testing.assert_array_equal(scores_of(exact), scores_of(tree))


def test_pyramid_is_the_pyramid_match_kernel(level):
    encoder = nk.train_encoder(PHOTOS, method="pyramid", words=5)

    def histogram(features, side):
        rows = np.column_stack([features.points + 0.5, words_of(encoder, features)])
        return np.histogramdd(rows, (side, side, 5), [(0, 80), (0, 60), (0, 5)])[0] / len(rows)

    def score(a, b):
        weights = {1: 1 / 4, 2: 1 / 4, 4: 1 / 2}
        return sum(
            w * np.minimum(histogram(a, s), histogram(b, s)).sum() for s, w in weights.items()
        )

    np.testing.assert_allclose(scores_of(encoder), table(score), atol=1e-6)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 70), st.sampled_from(KERNELS))
def test_kernel_matrices_are_sums_over_bins(level, rows, others, bins, kernel):
    rng = np.random.default_rng(bins)
    a, b = (rng.normal(size=(n, bins)).clip(0).astype("f4") for n in (rows, others))
    x, y = a[:, None].astype(float), b[None]
    terms = {"linear": x * y, "intersection": np.minimum(x, y), "chi2": 2 * x * y / (x + y + 1e-20)}
    np.testing.assert_allclose(gram(a, b, kernel, nk.Context()), terms[kernel].sum(2), atol=1e-4)


def test_the_vocabulary_grows_with_the_collection_as_far_as_the_sample_allows():
    photos = scenes(1000, columns=2)
    sizes = [len(nk.train_encoder(photos[:n], photos=n).arrays["words"]) for n in (5, 100, 1000)]
    assert sizes[0] < sizes[1] < sizes[2] <= sum(map(len, photos)) / 24


def test_more_signatures_than_a_gallery_holds_are_scored():
    encoder = nk.train_encoder(PHOTOS)
    signatures = [encoder.encode(photo) for photo in PHOTOS]
    scores = encoder.score(QUERIES[:1], signatures * 1200).reshape(1200, -1)
    assert (scores == scores_of(encoder)[0]).all()


@pytest.mark.parametrize("method", ["asmk", "bof", "hamming"])
def test_bad_offsets_are_refused_and_bad_photo_numbers_are_harmless(method):
    encoder, context = nk.train_encoder(PHOTOS, method=method), nk.Context()
    packed = dict(encoder.pack([encoder.encode(photo) for photo in PHOTOS], context))
    for starts in (packed["starts"][::-1].copy(), packed["starts"] * 2, packed["starts"][1:]):
        with pytest.raises(ValueError, match=r"out of order|its array"):
            encoder.gallery(packed | {"starts": starts}, len(PHOTOS))
    wild = encoder.gallery(packed | {"photos": np.full_like(packed["photos"], 65535)}, len(PHOTOS))
    assert not wild.scores(encoder.encode(PHOTOS[0]), 1, context)[:-1].any()


@pytest.mark.parametrize("method", ["asmk", "bof", "hamming", "vlad", "pyramid"])
def test_a_saved_encoder_with_a_cut_array_is_refused(method, tmp_path):
    encoder = nk.train_encoder(PHOTOS, method=method)
    for name, array in encoder.arrays.items():
        saved.write(
            tmp_path / "e", "Encoder", encoder.arrays | {name: array[..., 1:]}, encoder.facts
        )
        with pytest.raises(nk.FormatError):
            nk.load(tmp_path / "e")


def test_wrong_features_are_refused():
    other = scenes(1, columns=8)
    with pytest.raises(nk.InputError, match=r"8 columns.*learnt from 24"):
        nk.train_encoder(PHOTOS).encode(other[0])
    with pytest.raises(nk.InputError, match="one metric and dimension"):
        nk.train_encoder(PHOTOS + other)
    with pytest.raises(nk.InputError, match="keypoint to learn from"):
        nk.train_encoder([])


@pytest.mark.parametrize("method", ENCODERS)
def test_an_encoder_saved_by_the_first_release_opens(method):
    encoder = nk.load(ROOT / f"tests/fixtures/encoder-{method}.nk")
    assert scores_of(encoder, PHOTOS).argmax(axis=1).tolist() == list(range(len(PHOTOS)))


@pytest.mark.parametrize("method", ["surf", "orb"])
def test_adapters_give_angles_from_the_x_axis_towards_the_y_axis(method, photos):
    image = Image.open(photos / "camera.png").crop((100, 50, 400, 350))
    turned = image.rotate(-30, Image.Resampling.BICUBIC)
    result = nk.match_images(image, turned, "homography", extractor=method)
    a, b = result.matches.a.angles, result.matches.b.angles
    turns = np.degrees(b[result.pairs[:, 1]] - a[result.pairs[:, 0]]) % 360
    assert len(turns) > 10
    assert np.median(turns) == pytest.approx(30, abs=6)


def test_the_classic_recipe_runs_end_to_end(photos, tmp_path):
    for name in ("coffee", "motorcycle_left", "motorcycle_right"):
        Image.open(photos / f"{name}.png").reduce(2).save(tmp_path / f"{name}.jpg")
    run = nk.Pipeline.read(ROOT / "examples/pipelines/bag_of_features.toml").run(folder=tmp_path)
    run.write(tmp_path / "out")
    scores = np.load(tmp_path / "out/scores.npy")
    np.testing.assert_allclose(scores.diagonal(), 1, atol=1e-5)
    assert scores[1, 2] > scores[1, 0]
