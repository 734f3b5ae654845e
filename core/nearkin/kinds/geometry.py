"""Verifiers: from matched points to the geometry that explains them, and its inliers."""

from typing import Annotated, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin import dispatch
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record

VerifierChoice = Annotated[Choice, Role("verifiers")]


@attrs.frozen(eq=False, repr=False)
class Geometry(Record):
    """What relates two sets of points. A verifier makes one with :meth:`GeometryProblem.fitted`.

    Attributes
    ----------
    matrix
        None where nothing fits. With homogeneous points, b is ``matrix @ a`` for a transform, and
        ``b @ matrix @ a`` is 0 for a fundamental matrix, as for an essential one on camera rays.
    inliers
        One bool for each match.
    points_a, points_b
        The inliers' positions.
    rotation, translation
        Where the model has them: they take the first frame to the second.
    """

    model: str
    matrix: Array | None
    inliers: Array = attrs.field(repr=False)
    points_a: Array
    points_b: Array = attrs.field(repr=False)
    rotation: Array | None = attrs.field(default=None, repr=False)
    translation: Array | None = attrs.field(default=None, repr=False)
    method: str = ""

    def __len__(self) -> int:
        return len(self.points_a)


@attrs.frozen(eq=False, repr=False)
class GeometryProblem(Record):
    """Matched points, some of them wrong.

    Attributes
    ----------
    points_a, points_b
        float64, both (m, 2) or both (m, 3); m may be 0.
    model
        In lower case. A verifier declines the models that it does not know.
    cameras
        None, or (2, 3, 3): the intrinsic matrix of each view.
    """

    points_a: Array
    points_b: Array
    model: str = "fundamental"
    cameras: Array | None = None

    @classmethod
    def of(
        cls, points_a: ArrayLike, points_b: ArrayLike, model: str, cameras: ArrayLike | None = None
    ) -> "GeometryProblem":
        """Return the checked problem."""
        a, b = _as_rows(points_a, "points_a"), _as_rows(points_b, "points_b")
        shape = a.shape if a.shape[1:] in ((2,), (3,)) else ("m", 2)
        a = as_array(a, "points_a", np.float64, shape)
        b = as_array(b, "points_b", np.float64, a.shape) if b.size or a.size else a
        model = convert(model, str, "model").lower()
        return cls(a, b, model, None if cameras is None else _as_cameras(cameras))

    def fitted(self, matrix: Array, inliers: Array, **pose: Any) -> Geometry:
        """Return the result for a model that fits, with any ``rotation`` and ``translation``."""
        mask = as_array(inliers, "inliers", np.bool_, (len(self.points_a),))
        matrix = as_array(matrix, "matrix", np.float64)
        rows = mask.nonzero()[0]  # Taking rows by number is several times quicker than by mask.
        a, b = self.points_a.take(rows, 0), self.points_b.take(rows, 0)
        return Geometry(self.model, matrix, mask, a, b, **pose)

    def unfitted(self) -> Geometry:
        """Return the result that says that nothing fits."""
        mask = np.zeros(len(self.points_a), bool)
        return Geometry(self.model, None, mask, self.points_a[mask], self.points_b[mask])


def _as_rows(points: ArrayLike, name: str) -> Array:
    rows = as_numbers(points, name)
    return rows[:, 0] if rows.ndim == 3 and rows.shape[1] == 1 else rows  # OpenCV's shape


def _as_cameras(cameras: ArrayLike) -> Array:
    both = as_numbers(cameras, "cameras")
    both = as_array(
        [both, both] if both.shape == (3, 3) else both, "cameras", np.float64, (2, 3, 3)
    )
    if (
        np.any(both[:, 2] != (0, 0, 1))
        or np.any(both[:, 1, 0])
        or np.any(both[:, (0, 1), (0, 1)] <= 0)
    ):
        raise InputError(
            f"cameras is {both.tolist()}; wanted [[fx, s, cx], [0, fy, cy], [0, 0, 1]] for each "
            "view, with fx and fy over 0"
        )
    return both


def verify(
    points_a: ArrayLike,
    points_b: ArrayLike,
    model: str = "fundamental",
    *,
    cameras: ArrayLike | None = None,
    method: VerifierChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Geometry:
    """Fit a model to matched points, and tell the inliers from the rest.

    Parameters
    ----------
    points_a, points_b
        (m, 2), or (m, 3) for the models that allow it. Row i of one matches row i of the other.
    model
        ``"fundamental"``, ``"homography"``, ``"essential"``, ``"rigid"``, ``"similarity"``,
        ``"affine"``, or ``"deformable"``, whose matrix is only the nearest affine map.
    cameras
        For ``"essential"``: one 3x3 intrinsic matrix, or one for each view.
    **options
        The method's, such as ``threshold=``.

    Returns
    -------
    Geometry
        Its matrix is None unless more points fit than chance would explain.

    Examples
    --------
    >>> a = np.random.default_rng(0).uniform(0, 500, (30, 2))
    >>> len(verify(a, 2 * a + 5, model="homography"))
    30
    """
    context = Context.of(context, seed, threads, progress)
    problem = GeometryProblem.of(points_a, points_b, model, cameras)
    verifier = dispatch.select("verifiers", method, problem, options)
    return verifier.run(problem, context, Geometry).replace(method=verifier.name)
