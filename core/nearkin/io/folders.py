"""Finds the photos in a folder, such as a phone's library."""

import os
from pathlib import Path
from typing import NamedTuple

from nearkin.errors import InputError
from nearkin.io.files import PathLike

_SUFFIXES = "avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg pgm png pnm ppm tif tiff webp"
PHOTO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


class Listing(NamedTuple):
    """A folder's photos, as sorted relative paths with ``/``, and how many other files it has."""

    photos: list[str]
    others: int


def list_folder(folder: PathLike) -> Listing:
    """List the photos at any depth, by suffix in any case. Hidden files and folders are left out.

    A folder that cannot be read is an error, never an empty one. Links to folders are not followed.
    """
    if not os.path.isdir(folder):
        raise InputError(f"{os.fspath(folder)} is not a folder")

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}") from error

    photos, others = [], 0
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        within = Path(parent).relative_to(folder)
        for name in files:
            if name.startswith("."):
                continue
            if os.path.splitext(name)[1].lower() in PHOTO_SUFFIXES:
                photos.append((within / name).as_posix())
            else:
                others += 1
    return Listing(sorted(photos), others)
