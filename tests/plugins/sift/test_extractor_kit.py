import numpy as np
import pytest

import nearkin as nk
from nearkin import testing
from nearkin.dispatch import Selection
from nearkin.method import NoOptions
from nearkin.testing.subject import Subject


def sound(problem):
    return nk.extract_features(problem.image, mask=problem.mask)


def changed(problem, **changes):
    features = sound(problem)
    return features.replace(**{name: f(getattr(features, name)) for name, f in changes.items()})


def in_bits(problem):
    features = sound(problem)
    return nk.Features(features.points, np.packbits(features.descriptors > 40, axis=1), "hamming")


def odd_grid(problem):
    grid = nk.extract_features(problem.image, mask=problem.mask, method="dense_sift", step=7)
    return nk.Features(grid.points, grid.descriptors.astype(np.float32) + 1, "cosine")


def shapeless_when_empty(problem):
    features = sound(problem)
    return features if len(features) else nk.Features(np.empty((0, 2)), np.empty((0, 1)))


def run_check(name, extract):
    method = nk.Method("mine", lambda problem, options, context: extract(problem))
    testing.checks("extractors")[name](Subject(Selection("extractors", method, NoOptions())))


@pytest.mark.parametrize("extract", [in_bits, odd_grid])
def test_other_sorts_of_extractor_pass(extract):
    for name in testing.checks("extractors"):
        run_check(name, extract)


@pytest.mark.parametrize(
    ("name", "extract"),
    [
        ("keypoints", lambda p: changed(p, points=np.fliplr)),
        ("keypoints", lambda p: changed(p, angles=np.degrees)),
        ("follows_a_shift", lambda p: changed(p, points=lambda points: points / 2)),
        ("follows_a_shift", lambda p: changed(p, descriptors=np.flipud)),
        ("repeatable", lambda p: changed(p, scores=np.random.default_rng().permutation)),
        ("mask", lambda p: sound(p.replace(mask=None))),
        ("pixel_formats", lambda p: sound(p.replace(image=p.image.astype(np.uint8)))),
        ("blank_and_tiny", shapeless_when_empty),
    ],
)
def test_a_usual_mistake_fails_its_check(name, extract):
    with pytest.raises(testing.ConformanceError):
        run_check(name, extract)
