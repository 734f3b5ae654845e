"""``nearkin classify train`` and ``nearkin classify predict``."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin.cli.printing import message
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.kinds.features import ExtractorChoice
from nearkin_plugins.classifier.estimator import ImageClassifier
from nearkin_plugins.classifier.steps import classify_photos, train_classifier
from nearkin_plugins.kernels.histograms import Kernel


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: message(str(text))
        yield


def train(
    folder: Path,
    /,
    *,
    out: Path,
    kernel: Kernel = "intersection",
    cost: float = 10.0,
    words: int = 400,
    levels: int = 3,
    max_size: int = 400,
    extractor: ExtractorChoice = "dense_sift",
    context: nk.Context,
) -> dict[str, Any]:
    """Learn to label photos.

    Parameters
    ----------
    folder
        It has a subfolder of photos for each label.
    out
        The file for the classifier.
    kernel
        The SVM's kernel.
    cost
        The SVM's cost of an error, C.
    words
        The size of the vocabulary.
    levels
        The number of grids in the pyramid.
    max_size
        The longest side that photos are reduced to.
    extractor
        What finds the features.
    """
    if out.suffix.lower() in PHOTO_SUFFIXES or out.is_dir():
        raise nk.InputError(f"cannot write a classifier to {out}; wanted a name such as model.nk")
    with _plain_warnings():
        model = train_classifier(
            folder,
            kernel=kernel,
            cost=cost,
            words=words,
            levels=levels,
            max_size=max_size,
            extractor=extractor,
            context=context,
        )
    model.save(out)
    return {"out": out, "labels": model.classes_}


def predict(model: Path, photo: list[Path], /, *, context: nk.Context) -> list[dict[str, Any]]:
    """Label photos.

    Parameters
    ----------
    model
        The classifier's file.
    photo
        Photos, or folders of them.
    """
    classifier = nk.load(model)
    if not isinstance(classifier, ImageClassifier):
        raise nk.InputError(f"{model} is not a classifier; make one with `nearkin classify train`")
    with _plain_warnings():
        labels = classify_photos(classifier, photo, context=context)
    return [{"label": label, "path": path} for path, label in labels.items()]
