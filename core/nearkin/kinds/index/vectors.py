"""The boundary for vectors: the dtypes and metrics that builders and searchers are given."""

import math
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nearkin.arrays import Array, as_array, as_numbers
from nearkin.errors import InputError, suggest
from nearkin.io import mapped

Metric: TypeAlias = Literal["l2", "cosine", "dot", "l1", "hamming"]

METRICS: tuple[Metric, ...] = get_args(Metric)
DTYPES = tuple(map(np.dtype, ("uint8", "int8", "float16", "float32", "float64")))


def as_metric(metric: object) -> Metric:
    """Return a known metric's name, in lower case."""
    for known in METRICS:
        if isinstance(metric, str) and metric.lower() == known:
            return known
    raise InputError(f"metric is {metric!r}; {suggest(metric, METRICS)}")


def _exactly(vectors: Array, dtypes: tuple[DTypeLike, ...]) -> Array:
    """Return ``vectors`` in the first dtype that changes no value, or else in float64."""
    for dtype in dict.fromkeys(np.dtype(one) for one in dtypes):
        if vectors.dtype == dtype:
            return vectors
        with np.errstate(all="ignore"):
            if len(vectors) <= 16 or (vectors[:16].astype(dtype) == vectors[:16]).all():
                converted = vectors.astype(dtype)
                if (converted == vectors).all():
                    return converted
    return vectors.astype(np.float64, copy=False)


def as_vectors(vectors: ArrayLike, name: str, metric: Metric) -> Array:
    """Return checked (n, dimension) vectors in one of ``DTYPES``, with no value changed."""
    array = as_numbers(vectors, name)
    if metric == "hamming":
        if array.dtype.kind in "bf" and array.size:
            raise InputError(
                f"{name} is {array.dtype}; hamming wants uint8, as np.packbits(bits, axis=1) gives"
            )
        array = as_array(array, name, np.uint8, ("n", "bytes"))
    else:
        array = as_array(array, name, None, ("n", "dimension"))
    if array.shape[1] == 0:
        raise InputError(f"{name} has shape {array.shape}; wanted at least one column")
    return array if array.dtype in DTYPES else _exactly(array, (np.uint8, np.int8, np.float32))


def as_mapped_vectors(vectors: ArrayLike, name: str, metric: Metric) -> Array:
    """Return what :func:`as_vectors` does, but leave a mapped file in place, gaps and all."""
    array = as_numbers(vectors, name)
    usable = array.ndim == 2 and array.dtype in DTYPES[: 1 if metric == "hamming" else None]
    if not (usable and array.size and array[0].flags.c_contiguous and array.flags.aligned):
        return as_vectors(array, name, metric)
    if not mapped.is_mapped(array):
        return as_vectors(array, name, metric)
    for start, batch in mapped.batches(array):
        if batch.dtype.kind == "f" and not (finite := np.isfinite(batch)).all():
            row, found = start + np.argmin(finite.all(axis=1)), batch[~finite][0]
            raise InputError(f"{name} has {found} in row {row}; wanted finite numbers")
    return array


def as_like(
    vectors: ArrayLike, name: str, metric: Metric, dimension: int, dtype: DTypeLike
) -> Array:
    """Return vectors to compare with others: in their ``dtype`` if that is exact, else as floats.

    One vector may come without its first axis.
    """
    if type(vectors) is np.ndarray and vectors.dtype == dtype:  # The short way, for one query.
        one = vectors[None] if vectors.ndim == 1 else vectors
        flags = one.flags
        plain = one.shape == (1, dimension) and flags.c_contiguous and flags.aligned
        if plain and (one.itemsize == 1 or math.isfinite(np.vdot(one, one))):
            return one
    array = as_numbers(vectors, name)
    if array.ndim == 1:
        array = array[None] if array.size else array.reshape(0, dimension)
    array = as_vectors(array, name, metric)
    if array.shape[1] != dimension:
        raise InputError(f"{name} has shape {array.shape}; wanted (n, {dimension})")
    return array if array.dtype == dtype else _exactly(array, (dtype, np.float32))
