import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import nearkin as nk

ROOT = Path(__file__).parents[3]
TEXTURES = ["brick", "grass", "text"]


@pytest.fixture(scope="module")
def crops(photos):
    """Images to train on, images to test on, and the labels of either."""
    whole = [np.array(Image.open(photos / f"{name}.png")) for name in TEXTURES]
    train, test = (
        [image[top : top + 64, left : left + 80] for image in whole for left in range(0, 320, 80)]
        for top in (20, 90)
    )
    return train, test, np.repeat(TEXTURES, 4)


@pytest.mark.parametrize("kernel", ["intersection", "chi2", "linear"])
@pytest.mark.parametrize("count", [8, 12])
def test_margins_are_those_of_an_svm_on_the_pyramids(kernel, count, crops):
    train, test, labels = (part[:count] for part in crops)
    model = nk.ImageClassifier(kernel, words=16).fit(train, labels)

    def pyramid(image):
        return model.encoder_.encode(nk.extract_features(image, method="dense_sift"))["vector"][0]

    def plain(rows, others):
        a, b = rows[:, None], others[None]
        terms = {"intersection": np.minimum(a, b), "chi2": 2 * a * b / (a + b + 1e-20)}
        return terms.get(kernel, np.sqrt(a * b)).sum(axis=2)

    known, unknown = (np.array(list(map(pyramid, images)), float) for images in (train, test))
    svm = OneVsRestClassifier(SVC(C=10, kernel="precomputed")).fit(plain(known, known), labels)
    wanted = svm.decision_function(plain(unknown, known))
    np.testing.assert_allclose(model.decision_function(test), wanted, atol=5e-3)
    assert model.score(test, labels) == 1


def test_it_works_with_scikit_learns_tools(crops):
    train, test, labels = crops
    search = GridSearchCV(nk.ImageClassifier(), {"words": [4, 16]}, cv=2).fit(train, labels)
    assert search.score(np.array(test), labels) > 0.9
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(test)
    assert search.predict([]).shape == (0,)


@pytest.mark.parametrize(
    "classes",
    [TEXTURES, [7, -1, 3], np.array(["é", "b", "c"], object), np.array([1, 2, 3], object)],
)
def test_it_saves_without_pickle_and_keeps_its_labels(classes, crops, tmp_path):
    train, test, _ = crops
    model = nk.ImageClassifier(words=16, threads=1).fit(train, np.repeat(classes, 4))
    model.save(tmp_path / "model.nk")
    threaded = clone(model).set_params(threads=3).fit(train, np.repeat(classes, 4))
    for other in (nk.load(tmp_path / "model.nk"), pickle.loads(pickle.dumps(model)), threaded):
        np.testing.assert_array_equal(other.decision_function(test), model.decision_function(test))
        assert other.predict(test).tolist() == np.repeat(classes, 4).tolist()


def test_one_colour_photo_is_not_taken_for_many(crops):
    train, _, labels = crops
    with pytest.raises(nk.InputError, match="wanted a list"):
        nk.ImageClassifier(words=8).fit(train, labels).predict(np.zeros((40, 60, 3), np.uint8))


def test_tiny_and_large_images_get_a_label(crops):
    train, _, labels = crops
    images = [np.zeros((1, 1)), np.zeros((0, 0)), Image.new("RGBA", (1500, 20))]
    assert len(nk.ImageClassifier(words=8).fit(train, labels).predict(images)) == 3


@pytest.mark.parametrize(
    ("settings", "labels", "words"),
    [
        ({}, [0] * 12, "two or more"),
        ({}, np.linspace(0, 1, 12), "two or more"),
        ({}, ["a", "b", None] * 4, "none missing"),
        ({}, ["a", "b", np.nan] * 4, "none missing"),
        ({}, [0, 1, np.nan] * 4, "none missing"),
        ({}, [0, 1], r"wanted \(12,\)"),
        ({"kernel": "rbf"}, [0, 1] * 6, "kernel is 'rbf'"),
        ({"C": 0}, [0, 1] * 6, "C over 0"),
        ({"levels": 99}, [0, 1] * 6, "levels"),
    ],
)
def test_bad_input_is_refused(settings, labels, words, crops):
    with pytest.raises(nk.InputError, match=words):
        nk.ImageClassifier(**settings).fit(crops[0], labels)


@pytest.fixture
def folders(crops, tmp_path):
    for part, images in zip(("train", "test"), crops):
        for at, (image, label) in enumerate(zip(images, crops[2])):
            nk.io.images.write_image(tmp_path / part / label / f"{at}.png", image)
    return tmp_path / "train", tmp_path / "test"


def test_the_commands_name_and_skip_a_bad_file(folders, tmp_path, cli):
    train, test = folders
    for folder in folders:
        (folder / "brick" / "bad.jpg").write_text("no")
    status, _, error = cli("classify", "train", train, "--out", tmp_path / "m.nk", "--words", 16)
    assert (status, "skipped" in error, "bad.jpg" in error) == (0, True, True)
    rows = json.loads(cli("classify", "predict", tmp_path / "m.nk", test, "--json")[1])
    assert [row["label"] for row in rows] == [Path(row["path"]).parent.name for row in rows]
    assert len(rows) == 12
    assert (
        "has no label" in cli("classify", "train", train / "brick", "--out", tmp_path / "m.nk")[2]
    )


def test_the_example_pipeline_runs(folders, tmp_path):
    pipeline = nk.Pipeline.read(ROOT / "examples/pipelines/classify.toml")
    pipeline.run(labelled=folders[0], photos=folders[0]).write(tmp_path)
    labels = json.loads((tmp_path / "labels.json").read_text())
    assert [Path(path).parent.name for path in labels] == list(labels.values())


def test_a_classifier_saved_by_the_first_release_opens(crops):
    assert nk.load(ROOT / "tests/fixtures/classifier.nk").score(*crops[1:]) > 0.9
