"""Files of vectors: .npy, and the .fvecs, .bvecs and .ivecs of the TEXMEX corpora.

In the last three, each row is its length as a little-endian int32 and then its values: float32,
uint8 or int32.
"""

import numpy as np

from nearkin.arrays import Array, as_array
from nearkin.errors import FormatError, InputError
from nearkin.io import mapped
from nearkin.io.files import PathLike, existing_file, replacing
from nearkin.io.npy import read_array, write_array

_VECS = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}
SUFFIXES = (".npy", *_VECS)


def check_suffix(path: PathLike) -> str:
    """Return the suffix of a file of vectors, in lower case."""
    for suffix in SUFFIXES:
        if str(path).lower().endswith(suffix):
            return suffix
    raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}")


def read_vectors(path: PathLike) -> Array:
    """Return the (n, dimension) array of a .npy, .fvecs, .bvecs or .ivecs file, memory-mapped."""
    path = existing_file(path)
    suffix = check_suffix(path)
    if suffix == ".npy":
        return read_array(path)
    size = path.stat().st_size
    if size < 4:
        raise FormatError(f"{path} holds no vectors")
    dtype = np.dtype(_VECS[suffix])
    dimension = int(np.fromfile(path, "<i4", 1)[0])
    width = 4 + dimension * dtype.itemsize
    if dimension < 1 or size % width:
        raise FormatError(
            f"{path} is cut short or not a {suffix} file: its {size:,} bytes do not make whole "
            f"rows of {dimension:,} values"
        )
    records = np.memmap(path, np.uint8, "r", shape=(size // width, width))
    for start, batch in mapped.batches(records):
        wrong = np.flatnonzero(batch[:, :4].view("<i4") != dimension)
        if len(wrong):
            raise FormatError(f"in {path}, row {start + wrong[0]} does not have {dimension} values")
    return records[:, 4:].view(dtype)


def write_vectors(path: PathLike, vectors: Array) -> None:
    """Write an (n, dimension) array in the format that the suffix names."""
    suffix = check_suffix(path)
    if suffix == ".npy":
        write_array(path, vectors)
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        for _, batch in mapped.batches(vectors):
            values = as_array(batch, f"the array for {path}", _VECS[suffix], infinite=True)
            lengths = np.full((len(batch), 1), batch.shape[1], "<i4")
            file.write(np.hstack([lengths.view(np.uint8), values.view(np.uint8)]).data)
