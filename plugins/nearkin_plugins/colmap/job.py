"""``export_colmap`` and ``nearkin colmap``: the stages, in order."""

import functools
import re
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import nearkin as nk
from nearkin import dispatch
from nearkin.batch import attempt_each
from nearkin.cli.printing import message
from nearkin.io.files import PathLike
from nearkin.io.folders import list_folder
from nearkin.kinds.features import ExtractorChoice
from nearkin.kinds.geometry import VerifierChoice
from nearkin.kinds.matches import MatcherChoice
from nearkin_plugins.colmap import pairs as pairing
from nearkin_plugins.colmap.database import check_database, write_colmap
from nearkin_plugins.colmap.pairs import Pairing
from nearkin_plugins.colmap.views import View, check_camera, find_cameras, read_view

MOST_PHOTOS = 20_000


def _frame_order(name: str) -> str:
    """Return a key under which frame9 comes before frame10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _read(extractor: nk.Choice, max_size: int, path: Path, context: nk.Context) -> View:
    if str(path).encode(errors="replace").decode() != str(path):
        raise nk.InputError(f"the name of {path} is not UTF-8, which COLMAP needs")
    return read_view(path, extractor=extractor, max_size=max_size, context=context)


def export_colmap(
    folder: PathLike,
    database: PathLike,
    *,
    overwrite: bool = False,
    pairs: Pairing = "auto",
    neighbors: int = 20,
    camera_model: str = "SIMPLE_RADIAL",
    camera_parameters: Sequence[float] | None = None,
    shared_camera: bool = False,
    max_size: int = 3200,
    extractor: ExtractorChoice = "auto",
    matcher: MatcherChoice = "auto",
    verifier: VerifierChoice = "auto",
    executor: Executor | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: nk.Progress | None = None,
    context: nk.Context | None = None,
) -> dict[str, Any]:
    """Make a COLMAP database of the photos in a folder, and return a summary of it.

    The options are those of the stages: :func:`nearkin.read_view`, :func:`nearkin.find_cameras`,
    :func:`nearkin.pick_pairs`, :func:`nearkin.match_pairs`, :func:`nearkin.verify_pairs` and
    :func:`nearkin.write_colmap`. A file that cannot be read is listed under ``"skipped"``.
    """
    context = nk.Context.of(context, seed, threads, progress)
    # All that can be refused is refused before any work is done.
    check_camera(camera_model, camera_parameters)
    check_database(database, overwrite)
    for kind, choice in (("extractors", extractor), ("matchers", matcher), ("verifiers", verifier)):
        dispatch.candidates(kind, choice)
    names = sorted(list_folder(folder).photos, key=_frame_order)
    if len(names) > MOST_PHOTOS:
        raise nk.TooLargeError(f"there are {len(names):,} photos; the limit is {MOST_PHOTOS:,}")
    pairing.check_pairing(len(names), pairs, neighbors)

    paths = [Path(folder, name).absolute() for name in names]
    read = functools.partial(_read, extractor, max_size)
    outcomes = dict(zip(names, list(attempt_each(read, paths, context, executor, "Extracting"))))
    skipped = {name: str(why) for name, why in outcomes.items() if isinstance(why, Exception)}
    kept = {name: view for name, view in outcomes.items() if isinstance(view, View)}
    if len(kept) < 2:
        reason = "".join(f"; {why}" for why in list(skipped.values())[:1])
        raise nk.InputError(f"{folder} has {len(kept)} readable photos; wanted 2 or more{reason}")
    views = nk.Batch(kept.values(), kept)
    cameras = find_cameras(
        views,
        camera_model=camera_model,
        camera_parameters=camera_parameters,
        shared_camera=shared_camera,
    )
    rows = pairing.pick_pairs(views, pairs, neighbors, context=context)
    matched = pairing.match_pairs(views, rows, matcher=matcher, context=context)
    verified = pairing.verify_pairs(views, matched, verifier=verifier, context=context)
    summary = write_colmap(database, views, cameras, verified, overwrite=overwrite, context=context)
    return summary | {"skipped": skipped}


def command(
    folder: Path,
    /,
    *,
    database: Path,
    overwrite: bool = False,
    pairs: Pairing = "auto",
    neighbors: int = 20,
    camera_model: str = "SIMPLE_RADIAL",
    camera_parameters: str | None = None,
    shared_camera: bool = False,
    max_size: int = 3200,
    extractor: ExtractorChoice = "auto",
    matcher: MatcherChoice = "auto",
    verifier: VerifierChoice = "auto",
    context: nk.Context,
) -> dict[str, Any]:
    """Extract, match and verify a folder of photos, as a database for COLMAP's mappers.

    Parameters
    ----------
    folder
        The photos. Give COLMAP the same folder as its image path.
    database
        The file to write.
    overwrite
        Replace the database if it exists.
    pairs
        Which photos to match. By default all up to 60 photos, and then by retrieval.
    neighbors
        How many partners a photo gets, in sequence or by retrieval.
    camera_model
        One of COLMAP's.
    camera_parameters
        That model's, as COLMAP takes them, such as "1380,1382,760,503". By default from EXIF.
    shared_camera
        Let all photos of one size share a camera, even if their EXIF does not say so.
    max_size
        The longest side that photos are reduced to.
    extractor
        What finds the keypoints; by default up to 12,000 a photo.
    matcher
        What pairs them.
    verifier
        What fits the geometry.
    """
    try:
        words = None if camera_parameters is None else camera_parameters.replace(",", " ").split()
        parameters = None if words is None else [float(word) for word in words]
    except ValueError as error:
        raise nk.InputError(f"--camera-parameters wants numbers with commas: {error}") from error
    summary = export_colmap(
        folder,
        database,
        overwrite=overwrite,
        pairs=pairs,
        neighbors=neighbors,
        camera_model=camera_model,
        camera_parameters=parameters,
        shared_camera=shared_camera,
        max_size=max_size,
        extractor=extractor,
        matcher=matcher,
        verifier=verifier,
        context=context,
    )
    for reason in summary["skipped"].values():
        message(f"skipped: {reason}")
    return summary | {"skipped": list(summary["skipped"])}
