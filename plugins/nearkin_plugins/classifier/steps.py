"""The classifier on folders, where a file that cannot be read costs only itself."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import nearkin as nk
from nearkin.batch import attempt_each
from nearkin.io.files import PathLike
from nearkin.io.folders import list_folder
from nearkin.kinds.features import ExtractorChoice
from nearkin_plugins.classifier.estimator import MOST_PHOTOS, ImageClassifier
from nearkin_plugins.kernels.histograms import Kernel
from nearkin_plugins.kernels.reduced import read_reduced

_SMALLEST = 1  # Any size shows whether a file decodes.


def _decode(path: Path, context: nk.Context) -> None:
    read_reduced(path, _SMALLEST, context)


def _readable(paths: Sequence[Path], context: nk.Context) -> list[Path]:
    """Return the photos that decode, with a warning for each other."""
    errors = list(attempt_each(_decode, paths, context, label="Checking photos"))
    if paths and all(errors):
        raise nk.InputError(f"no photo can be read: {errors[0]}")
    for error in filter(None, errors):
        warnings.warn(f"skipped: {error}", stacklevel=3)
    return [path for path, error in zip(paths, errors) if error is None]


def train_classifier(
    folder: PathLike,
    *,
    kernel: Kernel = "intersection",
    cost: float = 10.0,
    words: int = 400,
    levels: int = 3,
    max_size: int = 400,
    extractor: ExtractorChoice = "dense_sift",
    context: nk.Context | None = None,
) -> ImageClassifier:
    """Return a classifier of the photos in a folder, each labelled by the subfolder that it is in.

    The options are those of :class:`nearkin.ImageClassifier`, where ``cost`` is ``C``.
    """
    context, names = nk.Context.of(context), list_folder(folder).photos
    if loose := [name for name in names if "/" not in name]:
        raise nk.InputError(f"{Path(folder, loose[0])} has no label; put it in a label's subfolder")
    if len(names) > MOST_PHOTOS:
        raise nk.TooLargeError(f"there are {len(names):,} photos; the limit is {MOST_PHOTOS:,}")
    paths = _readable([Path(folder, name) for name in names], context)
    labels = [path.relative_to(folder).parts[0] for path in paths]
    model = ImageClassifier(kernel, cost, words, levels, max_size, extractor)
    return model.fit(paths, labels, context=context)


def classify_photos(
    classifier: ImageClassifier,
    photos: PathLike | Sequence[PathLike],
    *,
    context: nk.Context | None = None,
) -> dict[str, object]:
    """Return the label of each photo, by path. A folder stands for the photos in it."""
    context, paths = nk.Context.of(context), []
    for given in map(Path, [photos] if isinstance(photos, str | os.PathLike) else photos):
        paths += [given / n for n in list_folder(given).photos] if given.is_dir() else [given]
    paths = _readable(paths, context)
    return dict(zip(map(str, paths), classifier.predict(paths, context=context).tolist()))
