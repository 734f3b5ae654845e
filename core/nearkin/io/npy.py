"""NumPy's own .npy files."""

import tokenize

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import FormatError
from nearkin.io.files import PathLike, existing_file, replacing


def read_array(path: PathLike) -> Array:
    """Return a file's array, memory-mapped and read-only. Pickled objects are refused."""
    file = existing_file(path)
    try:
        array: Array = np.lib.format.open_memmap(file, "r")
    except (
        ValueError,
        EOFError,
        SyntaxError,
        OverflowError,
        TypeError,
        tokenize.TokenError,
    ) as error:
        raise FormatError(f"{path} is damaged, or not a .npy file of numbers: {error}") from error
    return array


def write_array(path: PathLike, array: Array) -> None:
    """Write an array, never leaving half a file."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.save(file, array, allow_pickle=False)
