"""``nk.PartModel``."""

import math
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

import nearkin as nk
from nearkin.arrays import Array, as_array
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.kinds.mrf import SolverChoice
from nearkin.options import convert
from nearkin.record import Record
from nearkin_plugins.parts import layout
from nearkin_plugins.parts.appearance import PICTURE_SIZE, Appearance, picture_of
from nearkin_plugins.parts.detection import Detection
from nearkin_plugins.parts.scene import Scene

MOST_PARTS, MOST_POSES = 32, 500
SMALLEST_SIDE, LARGEST_SIDE, MOST_ELONGATED = 8, 1e6, 12
_LEADS = 2
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def _within(value: Any, kind: type, name: str, low: float, high: float) -> Any:
    number = convert(value, kind, name)
    if not low <= number <= high:
        raise nk.InputError(f"{name} is {value!r}; wanted {low:g} to {high:g}")
    return number


def _as_boxes(boxes: ArrayLike) -> Array:
    rows = as_array(boxes, "boxes", np.float64, ("n", 4)).copy()
    if not 2 <= len(rows) <= MOST_PARTS:
        raise nk.InputError(f"boxes has {len(rows)} rows; wanted 2 to {MOST_PARTS} parts")
    for row, (left, top, right, bottom) in enumerate(rows.tolist()):
        short, long = sorted([right - left, bottom - top])
        if not SMALLEST_SIDE <= short <= long <= min(MOST_ELONGATED * short, LARGEST_SIDE):
            raise nk.InputError(
                f"box {row} is {rows[row].tolist()}; wanted (left, top, right, bottom), with sides "
                f"of {SMALLEST_SIDE} pixels or more, and at most {MOST_ELONGATED} to 1"
            )
    return rows


def _centres_and_sizes(boxes: Array) -> tuple[Array, Array]:
    low, high = boxes.view(complex).T
    return (low + high - 1 - 1j) / 2, high - low


def _distinct(poses: Array, likeness: Array, cell: float, count: int) -> tuple[Array, Array]:
    """Return the best poses, without those that have settled where a better one has."""
    order = np.argsort(-likeness, kind="stable")
    centres, zooms = poses[order].T
    near = abs(centres[:, None] - centres) < cell * abs(zooms)
    near &= abs(zooms[:, None] / zooms - 1) < 0.15
    repeated = np.tril(near, -1).any(axis=1)
    kept = order[~repeated & (likeness[order] > layout.LEAST_LIKENESS)][:count]
    return poses[kept], likeness[kept]


@attrs.frozen(eq=False, repr=False, init=False)
class PartModel(Record):
    """An object as a few parts, each with its looks, and the ways that they may stand together.

    Parameters
    ----------
    image
        A photo of the object.
    boxes
        Each part's (left, top, right, bottom), as for Pillow's ``crop``: n rows, or {name: box}.
    slack
        How far a part may move from its place, as a share of its size.
    bend
        How far a part may turn against the whole, in degrees.

    Examples
    --------
    >>> model = PartModel("photo.png", {"cup": (170, 20, 410, 200), "spoon": (320, 220, 400, 330)})
    >>> model.find("photo.png").centres.round(-1).tolist()
    [[290.0, 110.0], [360.0, 270.0]]
    """

    names: tuple[str, ...]
    boxes: Array
    pictures: Array = attrs.field(repr=False)
    slack: float
    bend: float

    def __init__(
        self,
        image: nk.ImageLike,
        boxes: Mapping[str, ArrayLike] | ArrayLike,
        *,
        slack: float = 0.2,
        bend: float = 20.0,
    ) -> None:
        named = isinstance(boxes, Mapping)
        rows = _as_boxes(list(boxes.values()) if isinstance(boxes, Mapping) else boxes)  # type: ignore[arg-type]
        names = list(boxes) if named else range(len(rows))  # type: ignore[arg-type]
        scene = Scene(image)
        height, width = scene.grey.shape
        pictures = []
        for name, box, centre, size in zip(names, rows, *_centres_and_sizes(rows)):
            if box.min() < 0 or box[2] > width or box[3] > height:
                raise nk.InputError(
                    f"box {name!r} is {box.tolist()}; the image is {width} wide and {height} high"
                )
            left, top, right, bottom = box.astype(int)
            if not np.ptp(scene.grey[top:bottom, left:right]):
                raise nk.InputError(f"box {name!r} is of one flat shade; wanted a visible part")
            pictures.append(picture_of(scene, centre, size))
        self._set(names, rows, np.stack(pictures), slack, bend)

    def _set(self, names: Any, boxes: Array, pictures: Array, slack: float, bend: float) -> None:
        tolerances = _within(slack, float, "slack", 0.01, 100), _within(bend, float, "bend", 1, 180)
        self.__attrs_init__(tuple(map(str, names)), boxes, pictures, *tolerances)

    def find(
        self,
        image: nk.ImageLike,
        *,
        min_scale: float = 0.7,
        max_scale: float = 1.4,
        max_angle: float = 180.0,
        poses: int = 30,
        solver: SolverChoice = "gbp",
        seed: int | None = None,
        threads: int | None = None,
        progress: nk.Progress | None = None,
        context: nk.Context | None = None,
    ) -> Detection:
        """Return the best arrangement of the parts in a photo. Its score tells if it is the object.

        Parameters
        ----------
        image
            The photo to search.
        min_scale, max_scale
            The sizes to scan for, relative to the example's.
        max_angle
            The turns to scan for, in degrees either way.
        poses
            The most poses of each part among which the MRF chooses.
        solver
            The MRF solver.
        """
        context = nk.Context.of(context, seed, threads, progress)
        centres, sizes = _centres_and_sizes(self.boxes)
        least = SMALLEST_SIDE / 2 / np.minimum(sizes.real, sizes.imag).min()
        min_scale = _within(min_scale, float, "min_scale", least, 100)
        scales = min_scale, _within(max_scale, float, "max_scale", min_scale, 100)
        angle = math.radians(_within(max_angle, float, "max_angle", 0, 180))
        count = _within(poses, int, "poses", 1, MOST_POSES)
        scene, parts = Scene(image), range(len(sizes))
        looks = [Appearance(*part, angle) for part in zip(self.pictures, sizes)]

        def scan(part: int) -> tuple[Array, Array]:
            fitted = looks[part].fit(scene, looks[part].scan(scene, scales, 2 * count, context))
            return _distinct(*fitted, looks[part].cell, count)

        def follow(part: int) -> tuple[Array, Array]:
            """Also try where the others' best poses say that it is, in case the scan missed it."""
            hints = [
                [centre + zoom * (centres[part] - centres[other]), zoom]
                for other in parts
                for centre, zoom in scanned[other][0][: _LEADS * (other != part)]
            ]
            fitted = looks[part].fit(scene, np.array(hints, complex).reshape(-1, 2))
            tried, likeness = (np.concatenate(pair) for pair in zip(scanned[part], fitted))
            return _distinct(tried, likeness, looks[part].cell, count)

        with nk.Context(threads=1).blas():  # The products are tiny, and the parts run at once.
            scanned = context.map(scan, parts, "parts")
            candidates, likenesses = zip(*context.map(follow, parts))
        slacks = self.slack * np.sqrt(sizes.real * sizes.imag)
        model = layout.mrf_over(candidates, likenesses, centres, slacks, math.radians(self.bend))
        result = nk.infer(model, method=solver, context=context)

        placed, likeness = (
            np.full((len(sizes), 2), complex(np.nan, np.nan)),
            np.full(len(sizes), np.nan),
        )
        for part in np.flatnonzero(result.labels):
            label = result.labels[part] - 1
            placed[part], likeness[part] = candidates[part][label], likenesses[part][label]
        outlines = _CORNERS[:, 0] * sizes.real[:, None] + 1j * _CORNERS[:, 1] * sizes.imag[:, None]
        corners = placed[:, :1] + placed[:, 1:] * outlines
        return Detection(
            1 - result.energy,
            self.names,
            result.labels > 0,
            placed[:, :1].copy().view(float),
            np.angle(placed[:, 1]),
            abs(placed[:, 1]),
            corners[..., None].view(float),
            likeness,
            result.method,
            scene.pixels,
        )

    def save(self, path: PathLike) -> None:
        """Write the model to one file, for :func:`nearkin.load`."""
        facts = {"names": self.names, "slack": self.slack, "bend": self.bend}
        saved.write(path, "PartModel", {"boxes": self.boxes, "pictures": self.pictures}, facts)

    @classmethod
    def restore(cls, contents: saved.Saved) -> Self:
        """Return the model that a saved file holds."""
        boxes, facts = _as_boxes(contents.arrays["boxes"]), contents.metadata
        shape = len(facts["names"]), PICTURE_SIZE, PICTURE_SIZE
        pictures = as_array(contents.arrays["pictures"], "pictures", np.float32, shape)
        if len(pictures) != len(boxes) or abs(pictures).max() > 1:
            raise ValueError("its pictures do not suit its boxes")
        model = cls.__new__(cls)
        model._set(facts["names"], boxes, pictures, facts["slack"], facts["bend"])
        return model


def find_parts(
    model: PartModel,
    image: nk.ImageLike,
    *,
    min_scale: float = 0.7,
    max_scale: float = 1.4,
    max_angle: float = 180.0,
    poses: int = 30,
    solver: SolverChoice = "gbp",
    context: nk.Context | None = None,
) -> Detection:
    """Run :meth:`PartModel.find`, as a step of a pipeline."""
    limits = {"min_scale": min_scale, "max_scale": max_scale, "max_angle": max_angle}
    return model.find(image, poses=poses, solver=solver, context=context, **limits)  # type: ignore[arg-type]
