"""What every matcher must do."""

import numpy as np

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.features import Features, extract_features
from nearkin.kinds.index.vectors import Metric
from nearkin.kinds.matches import Matches, MatchProblem
from nearkin.method import ImageMatcher
from nearkin.testing.subject import Subject, require

_SHIFT = (12, 7)
_FORMS: tuple[tuple[Metric, str], ...] = (
    ("l2", "uint8"),
    ("cosine", "float32"),
    ("hamming", "uint8"),
)


def _features(count: int, metric: Metric, dtype: str) -> tuple[Features, Features]:
    """Return keypoints, and the same ones shifted, shuffled and slightly changed."""
    rng = np.random.default_rng(0)
    points = rng.uniform(20, 400, (count, 2))
    descriptors = rng.integers(0, 255, (count, 32))
    changed = descriptors + (rng.random(descriptors.shape) < 0.1)
    order = rng.permutation(count)
    return (
        Features(points, descriptors.astype(dtype), metric, (440, 440)),
        Features(points[order] + _SHIFT, changed[order].astype(dtype), metric, (440, 440)),
    )


def _texture() -> Array:
    from scipy.ndimage import gaussian_filter

    smooth: Array = gaussian_filter(np.random.default_rng(0).random((200, 240)), 3)
    return np.asarray((smooth - smooth.min()) / np.ptp(smooth) * 255, np.uint8)


def _problems(subject: Subject) -> list[MatchProblem]:
    """Return problems whose true matches are all ``_SHIFT`` apart."""
    texture = _texture()
    images = texture[_SHIFT[1] :, _SHIFT[0] :].copy(), texture
    if isinstance(subject.selection.method, ImageMatcher):
        return [MatchProblem.of_images(*images)]
    problems = [MatchProblem.of(*_features(60, *form)) for form in _FORMS]
    if not any(map(subject.accepts, problems)):
        a, b = map(extract_features, images)
        problems = [MatchProblem.of(a, b).replace(images=images)]
    return list(filter(subject.accepts, problems))


def _match(subject: Subject, problem: MatchProblem) -> Matches:
    return problem.solve(subject.selection, Context(threads=1))


def check_true_pairs(subject: Subject) -> None:
    """It finds the pairs between two views that differ by a shift."""
    problems = _problems(subject)
    require(problems, "it declines both features and images; widen `accepts`")
    for problem in problems:
        matches = _match(subject, problem)
        right = np.hypot(*(matches.points_b - matches.points_a - _SHIFT).T) < 3
        require(
            right.sum() >= 30 and right.mean() >= 0.9,
            f"under {problem.metric}, {right.sum()} of its {len(right)} pairs are right; each pair "
            "must be (row of a, row of b)",
        )


def check_few_keypoints(subject: Subject) -> None:
    """With no keypoints, one, or all alike, it gives valid pairs and no error."""
    if isinstance(subject.selection.method, ImageMatcher):
        for size in (1, 64):
            _match(subject, MatchProblem.of_images(*np.zeros((2, size, size), np.uint8)))
        return
    for form in _FORMS:
        a, b = _features(12, *form)
        alike = a.replace(descriptors=np.zeros_like(a.descriptors))
        for sides in (
            (a.take(np.arange(n)), b.take(np.arange(m))) for n in (0, 1, 12) for m in (0, 1, 12)
        ):
            if subject.accepts(problem := MatchProblem.of(*sides)):
                _match(subject, problem)
        if subject.accepts(problem := MatchProblem.of(alike, alike)):
            pairs = _match(subject, problem).pairs
            require(len(np.unique(pairs, axis=0)) == len(pairs), "it gave one pair twice")


def check_behaviour(subject: Subject) -> None:
    """It is repeatable on any thread count, and leaves its input alone."""
    for problem in _problems(subject)[:1]:
        subject.behaves(lambda context: problem.solve(subject.selection, context), problem)  # noqa: B023
