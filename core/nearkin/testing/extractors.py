"""What every extractor must do, be it a detector, a grid or a neural network."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.features import ExtractionProblem, Features
from nearkin.testing.subject import Subject, require

_WIDTH, _HEIGHT = 320, 224
_SHIFT = (48, 16)  # whole cells of the networks that work at an eighth or a sixteenth of the size


def _scene(left: int = 0, top: int = 0) -> Array:
    """Return a grey view, wider than it is high, of one picture full of corners and blobs."""
    rng = np.random.default_rng(0)
    size = _WIDTH + _SHIFT[0], _HEIGHT + _SHIFT[1]
    picture = Image.new("L", size, 128)
    pen = ImageDraw.Draw(picture)
    for radius in np.geomspace(40, 3, 500):
        x, y = rng.uniform(0, size)
        sides, rotation, shade = rng.integers((3, 0, 0), (7, 360, 256)).tolist()
        pen.regular_polygon((x, y, float(radius)), sides, rotation, fill=shade)
    view = picture.filter(ImageFilter.GaussianBlur(0.8)).crop(
        (left, top, left + _WIDTH, top + _HEIGHT)
    )
    return np.array(view)


def _extract(subject: Subject, image: Array, mask: Array | None = None) -> Features | None:
    problem = ExtractionProblem(image, mask)
    if not subject.accepts(problem):
        return None
    return subject.selection.run(problem, Context(threads=1), Features)


def _usual(subject: Subject) -> tuple[Array, Features]:
    """Return the scene, as grey bytes or else as RGB, and its features."""
    grey = _scene()
    image = grey if subject.accepts(ExtractionProblem(grey)) else np.dstack([grey] * 3)
    features = _extract(subject, image)
    require(features is not None, "it declines both grey and RGB bytes; widen `accepts`")
    assert features is not None
    require(len(features), "it finds no keypoint in a picture full of corners and blobs")
    return image, features


def _distances(a: Array, b: Array, metric: str = "l2") -> Array:
    """Return a matrix that orders the rows of ``b`` as the metric does, for each row of ``a``."""
    from scipy.spatial.distance import cdist

    if metric == "hamming":
        a, b = np.unpackbits(a, axis=1), np.unpackbits(b, axis=1)
    a, b = a.astype(np.float64), b.astype(np.float64)
    if metric == "dot":
        return np.asarray(-a @ b.T)
    if metric == "cosine":
        a, b = (x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-30) for x in (a, b))
    return np.asarray(cdist(a, b, "cityblock" if metric == "l1" else "euclidean"))


def _some(features: Features) -> Features:
    """Return at most 100 keypoints, from all over the list."""
    return features.take(np.arange(0, len(features), len(features) // 100 + 1))


def _require_inside(features: Features, image: Array) -> None:
    size = np.array(image.shape[1::-1])
    require(
        np.all((features.points >= -0.5) & (features.points <= size - 0.5)),
        f"a point lies outside an image of shape {image.shape}; give (x, y) in the image's own "
        "pixels, with the first pixel's centre at (0, 0)",
    )


def check_keypoints(subject: Subject) -> None:
    """Points are (x, y) within the image, scales are positive, and angles are in radians."""
    image, features = _usual(subject)
    _require_inside(features, image)
    require(
        features.scales is None or np.all(features.scales > 0),
        "give scales above 0, or none at all",
    )
    require(
        features.angles is None or np.all(np.abs(features.angles) < 2 * np.pi + 1e-4),
        "an angle is over a full turn; give radians",
    )


def check_repeatable(subject: Subject) -> None:
    """One image gives one result, and is left as it was."""
    problem = ExtractionProblem(_usual(subject)[0])
    subject.behaves(lambda context: subject.selection.run(problem, context, Features), problem)


def check_follows_a_shift(subject: Subject) -> None:
    """The nearest descriptor in a shifted image mostly belongs to the shifted point."""
    image, fixed = _usual(subject)
    view = _scene(*_SHIFT)
    moved = _extract(subject, view if image.ndim == 2 else np.dstack([view] * 3))
    require(moved is not None and len(moved), "it finds nothing once the picture is shifted")
    assert moved is not None
    tolerance = 2.0
    if np.array_equal(moved.points, fixed.points):  # A grid follows only to its nearest point.
        tolerance += float(np.sort(_distances(fixed.points[:1], fixed.points)[0])[:2].max())
    moved = _some(moved)
    shared = np.all(moved.points + _SHIFT < (_WIDTH, _HEIGHT), axis=1)
    nearest = _distances(moved.descriptors, fixed.descriptors, fixed.metric).argmin(axis=1)
    errors = np.linalg.norm(fixed.points[nearest] - moved.points - _SHIFT, axis=1)[shared]
    right = int(np.sum(errors <= tolerance))
    require(
        right and right >= len(errors) / 4,
        f"only {right} of {len(errors)} keypoints match across a shift of {_SHIFT}; check that "
        "points are (x, y) in the image's own pixels, in the order of their descriptors",
    )


def check_mask(subject: Subject) -> None:
    """Keypoints lie only where the mask is set, and an empty mask gives none."""
    image, features = _usual(subject)
    y, x = np.indices(image.shape[:2])
    for mask in np.array([x >= _WIDTH // 2, y // 24 % 2 == 0, x >= 0, x < 0]):
        masked = _extract(subject, image, mask)
        if masked is None:
            continue
        _require_inside(masked, image)
        # A point halfway between two pixels may be given to either.
        allowed = np.zeros(len(masked), bool)
        for nudge in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            nearest = np.rint(masked.points + 1e-3 * np.array(nudge)).astype(int)
            column, row = nearest.clip(0, (_WIDTH - 1, _HEIGHT - 1)).T
            allowed |= mask[row, column]
        require(allowed.all(), "a keypoint lies outside the mask; test problem.mask[y, x] at each")
        require(
            len(masked) >= len(features) * mask.mean() / 4 - 1,
            f"it keeps {len(masked)} of {len(features)} keypoints under a mask that allows "
            f"{mask.mean():.0%} of the image; keep those where the mask is set",
        )


def check_pixel_formats(subject: Subject) -> None:
    """Every dtype and channel layout of one picture gives much the same keypoints."""
    usual = _some(_usual(subject)[1])
    grey = _scene()
    opaque = np.full_like(grey, 255)
    formats = {
        "(H, W, 1)": grey[..., None],
        "grey with alpha": np.dstack([grey, opaque]),
        "RGB": np.dstack([grey] * 3),
        "RGBA": np.dstack([grey, grey, grey, opaque]),
        "uint16": grey * np.uint16(257),
        "int64": grey.astype(np.int64),
        "float32 in 0-1": grey / np.float32(255),
        "float64 RGB in 0-255": np.dstack([grey] * 3).astype(np.float64),
    }
    for name, image in formats.items():
        features = _extract(subject, image)
        if features is not None:
            gaps = _distances(usual.points, features.points).min(axis=1, initial=np.inf)
            require(
                np.mean(gaps < 1) >= 0.7,
                f"a picture in {name} gives other keypoints than in bytes; read it through "
                "problem.grey() or nearkin.io.images.to_bytes",
            )


def check_blank_and_tiny(subject: Subject) -> None:
    """Blank, tiny and thin images give no error, and descriptors of the usual form."""
    scene, usual = _usual(subject)
    sizes = (0, 0), (1, 1), (2, 3), (9, 9), (17, 17), (1, _WIDTH), (_HEIGHT, 2), (33, 100)
    images = [scene[:height, :width].copy() for height, width in sizes]
    for image in [*images, np.zeros_like(scene), np.full_like(scene, 255)]:
        features = _extract(subject, image)
        if features is None:
            continue
        _require_inside(features, image)
        wanted, found = (
            (f.descriptors.shape[1], f.descriptors.dtype.name, f.metric) for f in (usual, features)
        )
        require(
            found == wanted,
            f"an image of shape {image.shape} gives descriptors of {found}; give {wanted} even "
            "where there are none",
        )
