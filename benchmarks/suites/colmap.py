"""COLMAP.

From the 11 files of `fountain` to a database of verified matches between all pairs, with default
settings on both sides and one shared camera. The peer is pycolmap's `extract_features` and
`match_exhaustive`. Each database then goes to `incremental_mapping`, which is not timed. The camera
error is the mean distance from the true centres, once a similarity has aligned the model with them.
"""

import tempfile
from pathlib import Path

import numpy as np

import nearkin as nk
from benchmarks.harness import US, Row, cache, data, race, speed_row, threads_row

PEERS = ["pycolmap"]


def _ours(database, threads=None):
    images = data("fountain", "images")
    nk.export_colmap(images, database, shared_camera=True, overwrite=True, threads=threads)


def _theirs(database):
    import pycolmap

    database.unlink(missing_ok=True)
    pycolmap.extract_features(
        database,
        data("fountain", "images"),
        camera_mode=pycolmap.CameraMode.SINGLE,
        extraction_options={"num_threads": 1},
    )
    pycolmap.match_exhaustive(database, {"num_threads": 1})


def _databases():
    import pycolmap

    pycolmap.logging.minloglevel = 2
    return {name: cache(f"fountain-{name}.db") for name in (US, "pycolmap")}


def bench_speed():
    import pycolmap

    files = _databases()
    jobs = {US: lambda: _ours(files[US]), "pycolmap": lambda: _theirs(files["pycolmap"])}
    timings = race(jobs, rounds=1, warm_up=False)
    counts = []
    for file in files.values():
        with pycolmap.Database.open(file) as db:
            counts.append((db.num_keypoints(), db.num_inlier_matches()))
    (keypoints, inliers), (their_keypoints, their_inliers) = counts
    quality = (
        f"{keypoints:,} keypoints against {their_keypoints:,}; {inliers:,} inliers against "
        f"{their_inliers:,}"
    )
    is_alike = keypoints > 0.9 * their_keypoints
    yield speed_row("`fountain`, folder to database", timings, 4, quality, is_alike)


def camera_error(database, seed=0):
    """Return the views that COLMAP registers, and their centres' mean error in millimetres."""
    import pycolmap

    with tempfile.TemporaryDirectory() as folder:
        options = {"num_threads": 1, "random_seed": seed, "extract_colors": False}
        models = pycolmap.incremental_mapping(database, data("fountain", "images"), folder, options)
    images = max(models.values(), key=lambda model: model.num_reg_images()).images.values()
    found = np.array([image.projection_center() for image in images])
    files = [data("fountain", "gt_cameras_fullres", f"{image.name}.camera") for image in images]
    truth = np.array([np.loadtxt(file, skiprows=7, max_rows=1) for file in files])
    aligned = pycolmap.estimate_sim3d(found, truth) * found
    return len(found), 1000 * np.linalg.norm(aligned - truth, axis=1).mean()


def bench_mapping():
    files = _databases()
    _ours(files[US])
    if not files["pycolmap"].exists():
        _theirs(files["pycolmap"])
    (views, error), (their_views, their_error) = map(camera_error, files.values())
    measured = (
        f"**{views} views**, {error:.2f} mm; from pycolmap's {their_views}, {their_error:.2f} mm"
    )
    met = bool(views == 11 and error <= their_error)
    yield Row("`fountain`, mapped from that database", measured, "", "11, error no higher", met)


def bench_threads():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "database.db")
        yield threads_row("`fountain`, folder to database", lambda n: _ours(file, n), rounds=1)
