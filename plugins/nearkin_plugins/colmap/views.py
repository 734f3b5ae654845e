"""A photo as COLMAP sees it, and its camera."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from PIL import ExifTags

import nearkin as nk
from nearkin.arrays import Array, as_array
from nearkin.errors import import_extra, suggest
from nearkin.io.files import PathLike
from nearkin.io.photos import open_photo, orientation
from nearkin.kinds.features import ExtractorChoice
from nearkin.options import convert
from nearkin.record import Record
from nearkin_plugins.kernels.reduced import fixed_extractor, read_reduced

_MAX_FEATURES = 12_000
_TAGS = ExifTags.Base
_DEFAULT_FOCAL_LENGTH = 1.2  # longer sides, as COLMAP guesses
_FILM_DIAGONAL = 43.27  # mm


@attrs.frozen(eq=False, repr=False)
class View(Record):
    """A photo's features, in the pixels as the file stores them, whatever its EXIF rotation.

    Attributes
    ----------
    zoom
        How many times smaller the photo was when they were extracted.
    lens
        The camera's make and model, its focal length, and that for 35 mm film; "" where unknown.
    """

    path: Path
    features: nk.Features
    zoom: float = 1.0
    lens: tuple[str, ...] = ("", "", "", "")

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        if self.features.image_size is None:
            raise nk.InputError(f"the features of {self.path} have no image_size")
        return self.features.image_size


@attrs.frozen(eq=False, repr=False)
class Camera(Record):
    """A camera in COLMAP's terms, where the first pixel's centre is (0.5, 0.5).

    Attributes
    ----------
    views
        The rows of the views that share it.
    is_known
        False if the focal length is a guess.
    """

    model: str
    size: tuple[int, int]
    parameters: Array
    is_known: bool
    views: tuple[int, ...]


def require_all(items: Sequence[object], kind: type, name: str, stage: str) -> None:
    """Raise an error unless these are the results of a stage, as when one was left out."""
    for item in items:
        if not isinstance(item, kind):
            raise nk.InputError(f"{name} holds {type(item).__name__}; wanted what {stage} returns")


def _as_stored(features: nk.Features, size: tuple[int, int], turn: int) -> nk.Features:
    """Undo an EXIF orientation: first its flips, and then its swap of the axes."""
    flips = np.array([turn in (2, 3, 6, 7), turn in (3, 4, 7, 8)])
    axes = slice(None, None, -1 if turn >= 5 else 1)
    far = np.array(size, features.points.dtype) - 1
    points = np.where(flips, far - features.points, features.points)[:, axes]
    angles = features.angles
    if angles is not None:
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        x, y = np.where(flips, -directions, directions)[:, axes].T
        angles = np.arctan2(y, x)
    return attrs.evolve(
        features, points=points, angles=angles, image_size=size[::-1] if turn >= 5 else size
    )


def read_view(
    image: PathLike,
    *,
    extractor: ExtractorChoice = "auto",
    max_size: int = 3200,
    context: nk.Context | None = None,
) -> View:
    """Extract the features of a photo's file, reduced to a longest side of ``max_size``.

    Unless told otherwise, the extractor keeps 12,000 keypoints.
    """
    context = nk.Context.of(context)
    if convert(max_size, int, "max_size") < 32:
        raise nk.InputError(f"max_size is {max_size}; wanted 32 or more")
    with open_photo(image) as photo:
        exif, turn = photo.getexif(), orientation(photo)
        inner = exif.get_ifd(ExifTags.IFD.Exif)
        tags = exif.get(_TAGS.Make), exif.get(_TAGS.Model), inner.get(_TAGS.FocalLength)
        lens = tuple(str(tag or "") for tag in (*tags, inner.get(_TAGS.FocalLengthIn35mmFilm)))
    reduced = read_reduced(image, max_size, context)
    features = reduced.features(fixed_extractor(extractor, _MAX_FEATURES), context)
    if turn != 1:
        features = _as_stored(features, reduced.size, turn)
    zoom = max(reduced.size) / max(reduced.pixels.shape[:2])
    return View(Path(os.path.abspath(image)), features, zoom, lens)


def names_of(views: Sequence[View]) -> list[str]:
    """Return each view's path within the folder that was listed, or else that holds them all."""
    if isinstance(views, nk.Batch) and all(
        view.path.as_posix().endswith(f"/{name}") for view, name in zip(views, views.names)
    ):
        return views.names
    root = os.path.commonpath([view.path.parent for view in views]) if views else ""
    return [view.path.relative_to(root).as_posix() for view in views]


def check_camera(model: str, parameters: Sequence[float] | None) -> Any:
    """Return a pycolmap camera of this model, with the parameters if there are any."""
    pycolmap = import_extra("pycolmap", "colmap")
    known = set(pycolmap.CameraModelId.__members__) - {"INVALID"}
    name = convert(model, str, "camera_model").upper()
    if name not in known:
        raise nk.InputError(f"camera_model is {model!r}; {suggest(name, map(str.lower, known))}")
    camera = pycolmap.Camera.create_from_model_name(0, name, 1.0, 1, 1)
    if parameters is not None:
        values = as_array(parameters, "camera_parameters", np.float64, ("n",))
        if len(values) != len(camera.params) or np.any(values[camera.focal_length_idxs()] <= 0):
            raise nk.InputError(
                f"camera_parameters is {values.tolist()}; {name} wants {camera.params_info}, with "
                "focal lengths over 0"
            )
        camera.params = values
    return camera


def _focal_length(view: View) -> float | None:
    """Return the focal length in pixels that a view's EXIF gives, if any."""
    pycolmap = import_extra("pycolmap", "colmap")
    *_, millimetres, on_film = view.lens
    if on_film.isdecimal():
        return float(int(on_film) / _FILM_DIAGONAL * np.hypot(*view.size))
    if not millimetres:
        return None
    try:  # COLMAP works out the sensor's size, where it can.
        camera = pycolmap.infer_camera_from_image(view.path)
    except (ValueError, RuntimeError):  # It reads fewer formats than Pillow does.
        return None
    return float(camera.mean_focal_length()) if camera.has_prior_focal_length else None


def find_cameras(
    views: Sequence[View],
    *,
    camera_model: str = "SIMPLE_RADIAL",
    camera_parameters: Sequence[float] | None = None,
    shared_camera: bool = False,
) -> list[Camera]:
    """Return the cameras of some views.

    Parameters
    ----------
    camera_model
        One of COLMAP's.
    camera_parameters
        That model's, in COLMAP's order, for one camera that took every photo. By default the focal
        length comes from EXIF, or else is a guess.
    shared_camera
        Let all photos of one size share a camera. By default they do only if their EXIF names one
        camera and focal length.
    """
    pycolmap = import_extra("pycolmap", "colmap")
    require_all(views, View, "views", "read_view")
    given = check_camera(camera_model, camera_parameters)
    is_shared = convert(shared_camera, bool, "shared_camera") or camera_parameters is not None
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row, view in enumerate(views):
        lens = () if is_shared else view.lens if all(view.lens[1:3]) else row
        groups.setdefault((view.size, lens), []).append(row)
    if camera_parameters is not None and len(groups) > 1:
        sizes = " and ".join(f"{width} x {height}" for (width, height), _ in list(groups)[:2])
        raise nk.InputError(f"camera_parameters are for one camera, but photos are {sizes}")
    cameras = []
    for (size, _), rows in groups.items():
        parameters, is_known = given.params, True
        if camera_parameters is None:
            focal = _focal_length(views[rows[0]])
            length, is_known = focal or _DEFAULT_FOCAL_LENGTH * max(size), focal is not None
            made = pycolmap.Camera.create_from_model_name(0, given.model_name, length, *size)
            parameters = made.params
        cameras.append(Camera(given.model_name, size, np.array(parameters), is_known, tuple(rows)))
    return cameras
