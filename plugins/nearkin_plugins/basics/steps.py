"""Steps that read files and make lists."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import nearkin as nk
from nearkin.arrays import Array
from nearkin.io.files import PathLike
from nearkin.io.folders import list_folder
from nearkin.io.images import as_image

MOST_PAIRS = 10_000_000


class Pair(NamedTuple):
    """Two items of a list, and their names."""

    a: Any
    b: Any
    name_a: str
    name_b: str


def read_image(image: nk.ImageLike) -> Array:
    """Return a photo's upright pixels: (H, W), or (H, W, C) in RGB order."""
    return as_image(image)


def list_photos(folder: PathLike) -> nk.Batch[Path]:
    """Return the photos in a folder, at any depth, in the order of their names."""
    names = list_folder(folder).photos
    return nk.Batch((Path(folder, name) for name in names), names)


def pair_up(items: Sequence[Any], window: int | None = None) -> nk.Batch[Pair]:
    """Return every pair of items; or, with a ``window``, each item with that many after it.

    Examples
    --------
    >>> pair_up([5, 6, 7], window=1).names
    ['0--1', '1--2']
    """
    batch = nk.Batch.of(items)
    if window is not None and window < 1:
        raise nk.InputError(f"window is {window}; wanted 1 or more")
    reach = min(window or len(batch), max(len(batch) - 1, 0))
    count = reach * len(batch) - reach * (reach + 1) // 2
    if count > MOST_PAIRS:
        raise nk.TooLargeError(f"that makes {count:,} pairs, over {MOST_PAIRS:,}; set a window")
    pairs = [
        Pair(batch[i], batch[j], batch.names[i], batch.names[j])
        for i in range(len(batch))
        for j in range(i + 1, min(i + reach + 1, len(batch)))
    ]
    return nk.Batch(pairs, (f"{pair.name_a}--{pair.name_b}" for pair in pairs))
