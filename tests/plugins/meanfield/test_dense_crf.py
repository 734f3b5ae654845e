import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import nearkin as nk
from nearkin.kinds.crf_inputs import read_labels
from nearkin.testing.dense_crf import stripes

IMAGE = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
LOGITS = np.random.default_rng(1).normal(size=(12, 16, 5)).astype(np.float32)


def matrices(model):
    """Yield each kernel's (n, n) weights and (L, L) costs."""
    for kernel in model.kernels:
        points = kernel.positions.columns().T
        weights = np.exp(-np.square(points[:, None] - points).sum(axis=2) / 2)
        if kernel.normalize:
            weights /= np.sqrt(np.outer(*[weights.sum(axis=1)] * 2))
        potts = 1 - np.eye(model.label_count)
        yield (
            kernel.weight * weights,
            potts if kernel.compatibility is None else kernel.compatibility,
        )


def plain_mean_field(model, rounds):
    unary = model.unary.reshape(-1, model.label_count)
    beliefs = softmax(-unary, axis=1)
    for _ in range(rounds):
        beliefs = softmax(-unary - sum(w @ beliefs @ costs for w, costs in matrices(model)), axis=1)
    return beliefs.reshape(model.unary.shape)


def random_model(count, has_table, normalize, shape=(7, 11)):
    rng = np.random.default_rng(count)
    table = rng.random((count, count)) if has_table else None
    weight = 2 if normalize else 0.1
    return (
        nk.DenseCRF(rng.normal(size=(*shape, count)))
        .with_kernel(nk.Positions.grid(shape, 1.5), weight, table, normalize=normalize)
        .with_kernel(rng.normal(size=(*shape, 3)), weight, normalize=normalize)
    )


@given(st.sampled_from([1, 2, 3, 4, 16, 21, 33]), st.booleans(), st.booleans(), st.integers(0, 3))
def test_mean_field_follows_its_definition(level, count, has_table, normalize, rounds):
    model = random_model(count, has_table, normalize)
    found = nk.infer(model, marginals=True, iterations=rounds, filter="exact", tolerance=0)
    np.testing.assert_allclose(found.marginals, plain_mean_field(model, rounds), atol=2e-4)
    np.testing.assert_array_equal(found.labels, found.marginals.argmax(axis=-1))


@pytest.mark.parametrize("count", [2, 11])
@pytest.mark.parametrize("has_table", [False, True])
def test_the_energy_sums_over_all_pairs(count, has_table):
    model = random_model(count, has_table, True)
    found = nk.infer(model)
    labels = found.labels.ravel()
    pairs = sum(np.triu(w * costs[labels][:, labels], 1).sum() for w, costs in matrices(model))
    unary = model.unary.reshape(len(labels), -1)[np.arange(len(labels)), labels].sum()
    assert pickle.loads(pickle.dumps(found)).energy == pytest.approx(unary + pairs, abs=1e-3)


@pytest.mark.parametrize("count", [2, 6])
def test_a_large_model_is_cleaned_alike_on_any_threads(level, count):
    image, truth, rough = stripes(count, 260, 300)
    model = nk.DenseCRF.from_image(image, labels=rough)
    one, three = (nk.infer(model, marginals=True, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.marginals, three.marginals)
    assert np.mean(one.labels != truth) < 1e-3


def test_a_network_may_give_its_scores_in_any_form():
    def beliefs(**given):
        return softmax(-nk.DenseCRF.from_image(IMAGE, **given).unary, axis=2)

    truth, first = softmax(LOGITS, axis=2), LOGITS.transpose(2, 0, 1)
    for form in [
        {"unary": -LOGITS},
        {"logits": LOGITS.tolist()},
        {"logits": first},
        {"logits": first[None]},
        {"logits": LOGITS.transpose(0, 2, 1), "label_axis": 1},
        {"probabilities": softmax(first, axis=0)},
    ]:
        np.testing.assert_allclose(beliefs(**form), truth, atol=1e-5)
    single = 1 / (1 + np.exp(-first[0]))
    for form in {"logits": first[:1]}, {"probabilities": single}, {"unary": -first[0]}:
        np.testing.assert_allclose(beliefs(**form)[..., 1], single, atol=1e-5)
    in_bytes = beliefs(probabilities=np.rint(single * 255).astype(np.uint8))
    np.testing.assert_allclose(in_bytes[..., 1], single, atol=3e-3)


def test_small_scores_are_enlarged_in_place():
    ramp = np.indices((3, 4))[1] * np.array([4.0, 0.0])[:, None, None]
    costs = nk.DenseCRF.from_image(IMAGE, unary=ramp, label_axis=0).unary
    np.testing.assert_allclose(costs[5, :, 0], np.clip(np.arange(16) - 1.5, 0, 12), atol=1e-5)


def test_rough_labels_come_as_numbers_masks_or_colours():
    def costs(labels, **options):
        return nk.DenseCRF.from_image(IMAGE, labels=labels, **options).unary

    labels = np.arange(12 * 16).reshape(12, 16) % 4 - 1
    expected = costs(labels, confidence=0.8)
    np.testing.assert_allclose(np.exp(-expected[0, :2]), [[1 / 3] * 3, [0.8, 0.1, 0.1]], rtol=1e-6)
    colours = np.array([[0, 0, 9], [0, 9, 0], [9, 0, 0], [0, 0, 0]], np.uint8)
    np.testing.assert_array_equal(costs(colours[labels], confidence=0.8), expected)
    np.testing.assert_array_equal(costs(labels.astype("u1"), confidence=0.8, unknown=255), expected)
    np.testing.assert_array_equal(costs(np.uint8(labels > 0) * 255), costs(labels > 0))
    assert costs(labels[::2, ::2], label_count=7).shape == (12, 16, 7)


@pytest.mark.parametrize("count", [2, 4])
def test_hard_and_huge_costs_hold(count):
    image, truth, _ = stripes(count)
    unary = 1e9 + (truth[..., None] != np.arange(count)) * 2.0
    unary[3, 1, 0] = np.inf
    found = nk.infer(nk.DenseCRF.from_image(image, unary=unary), marginals=True)
    assert np.argwhere(found.labels != truth).tolist() == [[3, 1]]
    assert found.marginals[3, 1, 0] == 0
    unary[3, 1] = np.inf
    assert not nk.infer(nk.DenseCRF.from_image(image, unary=unary)).feasible


def test_it_stops_when_settled_or_out_of_time():
    image, _, rough = stripes(3)
    model = nk.DenseCRF.from_image(image, labels=rough)
    settled, hurried = nk.infer(model, iterations=500), nk.infer(model, time_limit=0)
    assert settled.converged
    assert settled.iterations < 20
    assert (hurried.converged, hurried.iterations) == (False, 0)
    np.testing.assert_array_equal(hurried.labels, rough)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (1, 9)])
def test_tiny_images_work(shape, count):
    unary = np.ones((*shape, 1)) * -np.arange(count)
    found = nk.infer(nk.DenseCRF.from_image(np.zeros(shape), unary=unary))
    np.testing.assert_array_equal(found.labels, np.full(shape, count - 1))


def test_scribbles_spread_over_a_real_photo(data):
    model = nk.DenseCRF.from_image(data / "crf" / "im1.png", labels=data / "crf" / "anno1.png")
    painted = read_labels(data / "crf" / "anno1.png")[0]
    labels = nk.infer(model).labels
    assert np.mean((labels == painted)[painted >= 0]) > 0.9
    assert len(np.unique(labels[painted < 0])) == model.label_count


def test_the_papers_lattice_passes_the_messages_at_any_level(level):
    image, _, rough = stripes(21, 40, 63)
    model = nk.DenseCRF.from_image(image, labels=rough, confidence=0.3)
    beliefs = softmax(-model.unary.reshape(-1, 21), axis=1)
    logits = np.log(beliefs)
    for kernel in model.kernels:
        built = nk.build_filter(kernel.positions, method="permutohedral", symmetric=False)
        scales = built.apply(np.ones((len(beliefs), 1)), normalize=False) ** -0.5
        logits += kernel.weight * scales * built.apply(scales * beliefs, normalize=False)
    found = nk.infer(model, iterations=1, marginals=True).marginals
    np.testing.assert_allclose(found.reshape(-1, 21), softmax(logits, axis=1), atol=1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "exactly one"),
        ({"unary": LOGITS, "logits": LOGITS}, "exactly one"),
        ({"probabilities": LOGITS}, "or else logits="),
        ({"logits": LOGITS * np.nan}, "logits has nan"),
        ({"logits": LOGITS[..., 0].T}, r"wanted \(H, W\) order"),
        ({"logits": np.ones((5, 5, 5))}, "label_axis=0"),
        ({"labels": np.full((12, 16), 4), "label_count": 3}, "at least 5"),
        ({"labels": np.full((12, 16), 2**30)}, "GB"),
        ({"logits": LOGITS, "space_sigma": 0}, "space_sigma is 0"),
        ({"logits": LOGITS, "compatibility": np.eye(4)}, "compatibility has shape"),
        ({"logits": LOGITS, "color_weight": np.inf}, "weight is inf"),
    ],
)
def test_bad_input_is_named(keywords, message):
    with pytest.raises(nk.InputError, match=message):
        nk.DenseCRF.from_image(IMAGE, **keywords)
