"""``match_images`` and its result."""

import os
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.drawing import draw_matches
from nearkin.io.images import as_image
from nearkin.kinds.features import ExtractorChoice
from nearkin.kinds.geometry import VerifierChoice
from nearkin.kinds.matches import MatcherChoice
from nearkin.record import Record

_HIDDEN = {"plain": False}


@attrs.frozen(eq=False, repr=False)
class ImageMatch(Record):
    """The verified matches between two photos.

    Attributes
    ----------
    model, matrix
        The geometry, as in :class:`nearkin.Geometry`. The matrix is None where nothing fits.
    points_a, points_b, pairs
        The inliers: (m, 2) positions in each photo, and rows of each photo's features.
    matches, geometry
        The results of the stages. ``matches.a`` and ``matches.b`` are the features.
    methods
        The extractor, matcher and verifier that ran.
    """

    model: str
    matrix: Array | None
    points_a: Array
    points_b: Array = attrs.field(repr=False)
    pairs: Array = attrs.field(repr=False)
    methods: dict[str, str] = attrs.field(repr=False)
    matches: nk.Matches = attrs.field(repr=False, metadata=_HIDDEN)
    geometry: nk.Geometry = attrs.field(repr=False, metadata=_HIDDEN)
    _sources: tuple[Any, Any] = attrs.field(repr=False)

    def __len__(self) -> int:
        return len(self.pairs)

    def draw(self, a: nk.ImageLike | None = None, b: nk.ImageLike | None = None) -> Image.Image:
        """Draw the inliers on the photos. Pass the photos if only their features were matched."""
        panels = []
        for given, source in zip((a, b), self._sources):
            if given is None and isinstance(source, nk.Features):
                width, height = source.image_size or source.points.max(axis=0, initial=0) + 1
                source = np.zeros((int(height), int(width)), np.uint8)
            panels.append(source if given is None else given)
        return draw_matches(panels[0], panels[1], self.points_a, self.points_b)


def match_images(
    a: nk.ImageLike | nk.Features,
    b: nk.ImageLike | nk.Features,
    model: str = "fundamental",
    *,
    cameras: ArrayLike | None = None,
    extractor: ExtractorChoice = "auto",
    matcher: MatcherChoice = "auto",
    verifier: VerifierChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
) -> ImageMatch:
    """Find the points that two photos share, and the geometry between them.

    Parameters
    ----------
    a, b
        Paths, Pillow images, arrays, or features already extracted.
    model, cameras
        As for :func:`nearkin.verify`. ``"fundamental"`` suits any still scene; ``"homography"``
        suits a flat one, or a camera that only turned.
    extractor, matcher, verifier
        Each stage's method: a name, or ``{"method": name, **options}``.

    Examples
    --------
    >>> blank = np.zeros((64, 64), np.uint8)
    >>> match_images(blank, blank).matrix is None
    True
    """
    context = nk.Context.of(context, seed, threads, progress)
    # A wrong name or option is refused before any work is done.
    nothing = np.empty((0, 2))
    dispatch.select("verifiers", verifier, nk.GeometryProblem.of(nothing, nothing, model, cameras))
    dispatch.candidates("extractors", extractor)
    matchers = dispatch.candidates("matchers", matcher)
    has_images = not isinstance(a, nk.Features) and not isinstance(b, nk.Features)
    from_images = has_images and all(isinstance(m.method, nk.ImageMatcher) for m in matchers)

    def prepare(side: tuple[Any, str]) -> tuple[Any, Any]:
        source, name = side
        if isinstance(source, nk.Features):
            return None, source
        pixels = as_image(source, name)
        if from_images:
            return pixels, None
        return pixels, nk.extract_features(pixels, method=extractor, context=context)

    with context.pool():
        images, features = zip(*context.map(prepare, [(a, "a"), (b, "b")], "features"))
        if from_images:
            problem = nk.MatchProblem.of_images(*images)
        else:
            problem = nk.MatchProblem.of(*features).replace(images=images if has_images else None)
        matches = problem.solve(dispatch.select("matchers", matcher, problem), context)
    geometry = nk.verify(
        matches.points_a, matches.points_b, model, cameras=cameras, method=verifier, context=context
    )
    extracted = "" if from_images else features[0].method
    methods = {"extractor": extracted, "matcher": matches.method, "verifier": geometry.method}
    # Paths are read again only to draw, so results that are kept hold no pixels.
    first, second = (os.path.abspath(s) if isinstance(s, str | os.PathLike) else s for s in (a, b))
    inliers = geometry.points_a, geometry.points_b, matches.pairs[geometry.inliers]
    return ImageMatch(
        geometry.model, geometry.matrix, *inliers, methods, matches, geometry, (first, second)
    )
