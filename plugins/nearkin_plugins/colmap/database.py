"""Writes a COLMAP database through pycolmap, which knows the schema of its own version."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import nearkin as nk
from nearkin.arrays import Array
from nearkin.errors import import_extra
from nearkin.io.files import PathLike, replacing
from nearkin.options import convert
from nearkin_plugins.colmap.pairs import ViewPair
from nearkin_plugins.colmap.views import Camera, View, names_of, require_all

_SQLITE = b"SQLite format 3\0"
# COLMAP's first pixel has its centre at (0.5, 0.5).
_TO_OURS = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


def check_database(database: PathLike, overwrite: bool) -> None:
    """Raise an error unless the file is new, or is a closed database that may be replaced."""
    path = Path(os.path.realpath(convert(database, Path, "database")))
    if path.exists():
        if not convert(overwrite, bool, "overwrite"):
            raise nk.InputError(f"{database} exists; to replace it, pass overwrite (--overwrite)")
        if not path.is_file():
            raise nk.InputError(f"{database} is not a file")
        with path.open("rb") as file:
            if file.read(len(_SQLITE)) not in (_SQLITE, b""):
                raise nk.InputError(f"{database} is not a database, so it will not be replaced")
    # SQLite would apply another database's log to the new one.
    for log in (f"{path}-wal", f"{path}-journal"):
        if os.path.exists(log):
            raise nk.InputError(
                f"{log} shows that {database} is open, or was not closed. Close the program that "
                "has it, or delete that file"
            )


def _keypoints(features: nk.Features) -> Array:
    columns = [features.points + 0.5]
    if features.scales is not None and features.angles is not None:
        columns += [features.scales, features.angles]
    return np.column_stack(columns).astype(np.float32)


def _write_views(
    pycolmap: Any, db: Any, views: Sequence[View], cameras: Sequence[Camera], context: nk.Context
) -> None:
    """Give view i the id i + 1, and each camera a rig of its own."""
    sensors: dict[int, tuple[int, int]] = {}
    for camera in cameras:
        width, height = camera.size
        own = pycolmap.Camera(
            model=camera.model, width=width, height=height, params=camera.parameters
        )
        own.has_prior_focal_length = camera.is_known
        own.camera_id = db.write_camera(own)
        rig = pycolmap.Rig()
        rig.add_ref_sensor(own.sensor_id)
        sensors |= dict.fromkeys(camera.views, (own.camera_id, db.write_rig(rig)))
    for row, (view, name) in enumerate(zip(views, names_of(views))):
        context.check()
        camera_id, rig_id = sensors[row]
        image = pycolmap.Image(name=name, camera_id=camera_id, image_id=row + 1)
        db.write_image(image, use_image_id=True)
        frame = pycolmap.Frame()
        frame.rig_id = rig_id
        frame.add_data_id(image.data_id)
        db.write_frame(frame)
        db.write_keypoints(image.image_id, _keypoints(view.features))
        if view.features.method == "sift":  # COLMAP can then match further pairs itself.
            kind = pycolmap.FeatureExtractorType.SIFT
            descriptors = pycolmap.FeatureDescriptors(kind, view.features.descriptors)
            db.write_descriptors(image.image_id, descriptors)


def _geometry(pycolmap: Any, pair: ViewPair) -> Any:
    geometry, kinds = pycolmap.TwoViewGeometry(), pycolmap.TwoViewGeometryConfiguration
    if pair.inliers is None or pair.fundamental is None:
        geometry.config = kinds.DEGENERATE
        return geometry
    geometry.config = kinds.UNCALIBRATED
    geometry.inlier_matches = pair.matches[pair.inliers]
    geometry.F = _TO_OURS.T @ pair.fundamental @ _TO_OURS
    if pair.homography is not None:
        geometry.config = kinds.PLANAR_OR_PANORAMIC
        geometry.H = np.linalg.inv(_TO_OURS) @ pair.homography @ _TO_OURS
    return geometry


def _check_rows(
    views: Sequence[View], cameras: Sequence[Camera], pairs: Sequence[ViewPair]
) -> None:
    require_all(views, View, "views", "read_view")
    require_all(cameras, Camera, "cameras", "find_cameras")
    require_all(pairs, ViewPair, "pairs", "verify_pairs")
    if sorted(row for camera in cameras for row in camera.views) != list(range(len(views))):
        raise nk.InputError(f"the cameras are not those of these {len(views)} views")
    if len({view.path for view in views}) < len(views):
        raise nk.InputError("a photo is among the views twice")
    if len({(pair.a, pair.b) for pair in pairs}) < len(pairs):
        raise nk.InputError("a pair of views is listed twice")
    for pair in pairs:
        if not 0 <= pair.a < pair.b < len(views) or np.any(
            pair.matches >= [len(views[row].features) for row in (pair.a, pair.b)]
        ):
            raise nk.InputError(f"the matches of pair ({pair.a}, {pair.b}) are of other views")


def write_colmap(
    database: PathLike,
    views: Sequence[View],
    cameras: Sequence[Camera],
    pairs: Sequence[ViewPair],
    *,
    overwrite: bool = False,
    context: nk.Context | None = None,
) -> dict[str, Any]:
    """Write a new database, whole or not at all, and return a summary of it.

    Mapping reads only the pairs that :func:`nearkin.verify_pairs` has verified.
    """
    pycolmap, context = import_extra("pycolmap", "colmap"), nk.Context.of(context)
    check_database(database, overwrite)
    _check_rows(views, cameras, pairs)
    with replacing(database) as scratch:
        with pycolmap.Database.open(scratch) as db, pycolmap.DatabaseTransaction(db):
            _write_views(pycolmap, db, views, cameras, context)
            for pair in pairs:
                context.check()
                db.write_matches(pair.a + 1, pair.b + 1, pair.matches)
                db.write_two_view_geometry(pair.a + 1, pair.b + 1, _geometry(pycolmap, pair))
        check_database(database, overwrite)  # Another program may have made it meanwhile.
    verified = [pair for pair in pairs if pair.inliers is not None]
    linked = {row for pair in verified for row in (pair.a, pair.b)}
    return {
        "database": Path(database),
        "photos": len(views),
        "cameras": len(cameras),
        "keypoints": sum(len(view.features) for view in views),
        "pairs": len(pairs),
        "verified": len(verified),
        "unmatched": [name for row, name in enumerate(names_of(views)) if row not in linked],
    }
