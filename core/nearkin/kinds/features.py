"""Extractors: from an image to its keypoints and their descriptors."""

from collections.abc import Sequence
from typing import Annotated, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError, import_extra
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.io.images import ImageLike, as_image, as_mask, to_grey, white_level, without_alpha
from nearkin.kinds.index.vectors import Metric, as_metric, as_vectors
from nearkin.progress import Progress
from nearkin.record import Record

ExtractorChoice = Annotated[Choice, Role("extractors")]

_PER_POINT = ("points", "descriptors", "scales", "angles", "scores")


@attrs.frozen(eq=False, repr=False)
class ExtractionProblem(Record):
    """An upright image, (H, W) or (H, W, C) in any dtype, and where in it to look.

    Attributes
    ----------
    mask
        None, or bool (H, W): a keypoint counts only if the pixel nearest to it is set.
    """

    image: Array
    mask: Array | None = None

    @property
    def image_size(self) -> tuple[int, int]:
        """(width, height)."""
        return self.image.shape[1], self.image.shape[0]

    def grey(self) -> Array:
        """Return the brightness, (H, W): uint8 if the image is, else float32 with white at 1.

        Signed values, as in a standardised tensor, and deep ones that use under half of their
        range, as from a 10- or 14-bit camera, have no known white. They are stretched over 0 to 1.
        """
        grey = to_grey(self.image)
        if grey.dtype == np.uint8 or not grey.size:
            return grey
        low = float(grey.min())
        span = float(grey.max()) - low
        is_faint = span < 0.5 and (low < 0 or white_level(without_alpha(self.image)) > 255)
        if 1e-30 < span < 1e30 and (is_faint or low < -span / 4):
            return (grey - low) / span
        return grey


@attrs.frozen(eq=False, repr=False)
class Features(Record):
    """An image's keypoints.

    Attributes
    ----------
    points
        (n, 2), as (x, y), with the first pixel's centre at (0, 0).
    descriptors, metric
        (n, dimension), and the distance that compares them.
    image_size
        (width, height), if known.
    scales, angles, scores
        Optional, (n,): the Gaussian sigma in pixels; radians from the x axis towards the y axis;
        the strength, where higher is better.
    method
        The extractor that ran.
    """

    points: Array
    descriptors: Array
    metric: Metric = attrs.field(default="l2", converter=as_metric)
    image_size: tuple[int, int] | None = None
    scales: Array | None = attrs.field(default=None, repr=False)
    angles: Array | None = attrs.field(default=None, repr=False)
    scores: Array | None = attrs.field(default=None, repr=False)
    method: str = ""

    def __attrs_post_init__(self) -> None:
        descriptors = as_vectors(self.descriptors, "descriptors", self.metric)
        object.__setattr__(self, "descriptors", descriptors)
        count = len(descriptors)
        for name, value in self._arrays().items():
            if name != "descriptors":
                dtype = np.float32 if as_numbers(value, name).dtype == np.float32 else np.float64
                shape = (count, 2) if name == "points" else (count,)
                object.__setattr__(self, name, as_array(value, name, dtype, shape))
        if self.image_size is not None:
            size = as_array(self.image_size, "image_size", np.int64, (2,))
            object.__setattr__(self, "image_size", tuple(size.tolist()))
        Record.__attrs_post_init__(self)

    def _arrays(self) -> dict[str, Array]:
        return {name: value for name in _PER_POINT if (value := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: ArrayLike) -> "Features":
        """Return the keypoints at the given rows, or where a mask is set."""
        chosen: dict[str, Any] = {n: a[np.asarray(rows)] for n, a in self._arrays().items()}
        return attrs.evolve(self, **chosen)

    @classmethod
    def from_opencv(
        cls,
        keypoints: Sequence[Any],
        descriptors: ArrayLike | None,
        metric: Metric | None = None,
        image_size: tuple[int, int] | None = None,
    ) -> "Features":
        """Return the features for what an OpenCV detector's ``detectAndCompute`` gave.

        Parameters
        ----------
        keypoints, descriptors
            ``cv2.KeyPoint`` objects, and their (n, dimension) array, which is None if n is 0.
        metric
            By default OpenCV's own rule: ``"hamming"`` for uint8, and else ``"l2"``.
        """
        try:
            fields = [(*k.pt, k.size, k.angle, k.response) for k in keypoints]
        except (AttributeError, TypeError) as error:
            raise InputError(f"keypoints is not a sequence of cv2.KeyPoint: {error}") from error
        if descriptors is None and not fields:
            descriptors = np.empty((0, 1), np.uint8 if metric == "hamming" else np.float32)
        array = as_numbers(descriptors, "descriptors")  # type: ignore[arg-type]
        table = np.array(fields, np.float32).reshape(-1, 5)
        sizes, degrees, scores = table[:, 2:].T
        # OpenCV marks a keypoint that has no angle with -1.
        angles = np.radians((degrees + 180) % 360 - 180) if np.any(degrees != -1) else None
        metric = metric or ("hamming" if array.dtype == np.uint8 else "l2")
        return cls(table[:, :2], array, metric, image_size, sizes / 2, angles, scores)

    def to_opencv(self) -> tuple[list[Any], Array]:
        """Return ``cv2.KeyPoint`` objects, and descriptors: uint8 if bits, and else float32."""
        cv2 = import_extra("cv2", "opencv")
        table = np.empty((len(self), 5))
        table[:, :2] = self.points
        table[:, 2] = 1 if self.scales is None else 2 * self.scales
        table[:, 3] = -1 if self.angles is None else np.degrees(self.angles) % 360
        table[:, 4] = 0 if self.scores is None else self.scores
        descriptors = self.descriptors.astype(np.uint8 if self.metric == "hamming" else np.float32)
        return [cv2.KeyPoint(*row) for row in table.tolist()], descriptors

    def save(self, path: PathLike) -> None:
        """Write the features to one file, for :func:`nearkin.load`."""
        facts = {"metric": self.metric, "image_size": self.image_size, "method": self.method}
        saved.write(path, "Features", self._arrays(), facts)

    @classmethod
    def restore(cls, contents: saved.Saved) -> "Features":
        """Return the features that a saved file holds."""
        fields: dict[str, Any] = {**contents.arrays, **contents.metadata}
        return cls(**fields)


def extract_features(
    image: ImageLike,
    *,
    mask: ImageLike | None = None,
    method: ExtractorChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Features:
    """Find and describe an image's keypoints.

    Parameters
    ----------
    image
        A path, a Pillow image, or an (H, W) or (H, W, C) array.
    mask
        (H, W). Keypoints are kept only where it is set.

    Examples
    --------
    >>> len(extract_features(np.zeros((64, 64), np.uint8)))
    0
    """
    context = Context.of(context, seed, threads, progress)
    pixels = as_image(image)
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        raise InputError(f"image has shape {pixels.shape}; wanted (H, W), or 1 to 4 channels last")
    problem = ExtractionProblem(pixels, None if mask is None else as_mask(mask, pixels.shape))
    extractor = dispatch.select("extractors", method, problem, options)
    features = extractor.run(problem, context, Features)
    return features.replace(image_size=problem.image_size, method=extractor.name)
