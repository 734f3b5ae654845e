"""Reading memory-mapped arrays in batches, without the file piling up in this process's memory."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.arrays import Array

_BATCH_BYTES = 1 << 23
_LARGE_FILE = 1 << 26


def _mapping(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return array if isinstance(array, mmap.mmap) and memoryview(array).readonly else None


def is_mapped(array: Array) -> bool:
    """Return whether an array is a view of a file that was mapped read-only."""
    return _mapping(array) is not None


def release(array: Array) -> None:
    """Hand the pages of a large read-only map back to the system's cache. It stays readable."""
    mapping = _mapping(array)
    if mapping is not None and len(mapping) >= _LARGE_FILE and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def _batch_rows(array: Array) -> int:
    return max(1, _BATCH_BYTES // max(1, array[:1].nbytes))


def batches(array: Array) -> Iterator[tuple[int, Array]]:
    """Yield the number of a row, and a view of a few megabytes of rows from there."""
    size = _batch_rows(array)
    for start in range(0, len(array), size):
        yield start, array[start : start + size]
        release(array)


def take(array: Array, rows: Array) -> Array:
    """Return a copy of rising ``rows``."""
    taken = np.empty((len(rows), *array.shape[1:]), array.dtype)
    first = 0
    while first < len(rows):
        last = int(rows.searchsorted(rows[first] + _batch_rows(array)))
        taken[first:last] = array[rows[first:last]]
        release(array)
        first = last
    return taken
