"""For commands whose inputs may be pictures or arrays."""

from pathlib import Path

from nearkin.arrays import Array
from nearkin.io.images import as_image
from nearkin.io.npy import read_array


def read_pixels(path: Path) -> Array:
    """Return the array in a ``.npy`` file, or else a picture's pixels."""
    return read_array(path) if path.suffix.lower() == ".npy" else as_image(path)
