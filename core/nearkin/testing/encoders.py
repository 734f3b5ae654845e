"""What every encoder must do."""

import functools
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.io import saved
from nearkin.kinds.encoders import Encoder, EncodingProblem, Signature, solve
from nearkin.kinds.features import Features
from nearkin.kinds.index.vectors import Metric
from nearkin.testing.subject import Subject, require, same

_SCENES, _KEYPOINTS, _THINGS = 6, 60, 12
_FORMS: dict[str, tuple[Metric, int]] = {
    "uint8": ("l2", 128),
    "float32": ("l2", 20),
    "float64": ("cosine", 200),
    "bits": ("hamming", 256),
}


def _views(form: str, view: int) -> list[Features]:
    """Return one view of each scene. A scene has a few kinds of thing, which views show shifted."""
    metric, columns = _FORMS[form]
    fixed, own = np.random.default_rng(0), np.random.default_rng(view + 1)
    photos = []
    for _ in range(_SCENES):
        things = fixed.normal(size=(_THINGS, columns)).repeat(_KEYPOINTS // _THINGS, axis=0)
        values = things + fixed.normal(0, 0.5, things.shape) + own.normal(0, 0.05, things.shape)
        descriptors: Array
        if form == "bits":
            descriptors = np.packbits(values > 0, axis=1)
        else:
            descriptors = (values * 30 + 128).clip(0, 255) if form == "uint8" else values
            descriptors = descriptors.astype(form)
        points = fixed.uniform(0, 190, (_KEYPOINTS, 2)) + view
        poses = fixed.uniform(1, 6, (2, _KEYPOINTS)) if form == "uint8" else (None, None)
        features = Features(points, descriptors, metric, (200, 200), poses[0], poses[1])
        photos.append(features.take(own.permutation(_KEYPOINTS)[5:]))
    return photos


def _trained(subject: Subject, *forms: str) -> Iterator[tuple[str, Encoder, list[Features]]]:
    for form in forms:
        problem = EncodingProblem.of(_views(form, 0))
        if subject.accepts(problem):
            yield form, solve(problem, subject.selection, Context(threads=1)), [*problem.samples]


def _scores(encoder: Encoder, queries: Sequence[Features], photos: Sequence[Features]) -> Array:
    scores = encoder.score(queries, [encoder.encode(photo) for photo in photos])
    require(np.isfinite(scores).all(), "a score is NaN or infinite; guard divisions by a norm of 0")
    return scores


def check_finds_the_same_scene(subject: Subject) -> None:
    """Another view of a scene must score highest with that scene, for any type of descriptor."""
    for form, encoder, photos in _trained(subject, *_FORMS):
        best = _scores(encoder, _views(form, 1), photos).argmax(axis=1)
        require(
            best.tolist() == list(range(_SCENES)),
            f"with {form} descriptors, views of scenes 0 to {_SCENES - 1} score highest with "
            f"{best.tolist()}; a higher score must mean more alike",
        )


def check_gallery_agrees_with_compare(subject: Subject) -> None:
    """A gallery must give the scores of ``compare``, and give back the signatures packed in it."""
    context = Context(threads=1)
    for form, encoder, photos in _trained(subject, "uint8", "float32"):
        photos.insert(2, photos[0].take(np.arange(0)))
        signatures = [encoder.encode(photo) for photo in photos]
        gallery = encoder.gallery(encoder.pack(signatures, context), len(photos))
        require(
            same([dict(s) for s in gallery.signatures()], [dict(s) for s in signatures]),
            "the gallery's signatures() differ from those packed, so merging would change them",
        )
        query = encoder.encode(_views(form, 1)[1], query=True)
        require(
            np.allclose(
                gallery.scores(query, len(photos), context),
                [encoder.compare(query, signature) for signature in signatures],
                rtol=1e-3,
                atol=1e-5,
            ),
            "the gallery's scores differ from compare's; a score must depend on two photos alone",
        )


def check_behaves(subject: Subject) -> None:
    """One seed must give one result, and the features must stay as they were."""

    def result(problem: EncodingProblem, context: Context) -> list[Signature]:
        encoder = solve(problem, subject.selection, context)
        signatures = (encoder.encode(photo, context=context) for photo in problem.samples)
        return [dict(encoder.arrays), *map(dict, signatures)]

    for form in ("uint8", "float32"):
        problem = EncodingProblem.of(_views(form, 0))
        if subject.accepts(problem):
            subject.behaves(functools.partial(result, problem), problem)


def check_few_keypoints(subject: Subject) -> None:
    """No keypoints must score 0, and one keypoint, or many equal ones, must be enough to learn."""
    for _, encoder, photos in _trained(subject, "uint8", "float64"):
        empty, one, equal = (photos[0].take(np.zeros(count, int)) for count in (0, 1, 40))
        scores = _scores(encoder, [empty, photos[0]], [empty, photos[0]])
        require(
            not scores[0].any() and not scores[:, 0].any(),
            "a photo with no keypoints scores above or below 0; give it a signature of zeros",
        )
        for samples in ([one], [empty, equal]):
            small = solve(EncodingProblem.of(samples), subject.selection, Context(threads=1))
            _scores(small, [one, photos[1]], [*samples, photos[1]])


def check_save_and_load(subject: Subject) -> None:
    """A saved or pickled encoder must score as before: ``run`` must use ``problem.learnt``."""
    for form, encoder, photos in _trained(subject, "uint8", "bits"):
        with tempfile.TemporaryDirectory() as folder:
            encoder.save(Path(folder, "encoder.nk"))
            loaded = Encoder.restore(saved.read(Path(folder, "encoder.nk")))
        queries = _views(form, 1)[:2]
        wanted = _scores(encoder, queries, photos)
        for copy in (loaded, pickle.loads(pickle.dumps(encoder))):
            require(
                np.array_equal(_scores(copy, queries, photos), wanted),
                "it scores differently once loaded; keep all that it learns in its arrays",
            )
