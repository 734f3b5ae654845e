"""The array boundary: check and convert once, so that kernels can trust what they get."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nearkin.errors import InputError, TooLargeError

Array: TypeAlias = NDArray[Any]

_SURELY_FITS = 1 << 28
_CHECKED_AT_ONCE = 1 << 20


def _plain_tensor(value: Any) -> Any:
    """Return a PyTorch or JAX tensor in a form that NumPy takes, and anything else as it is."""
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if str(getattr(value, "dtype", "")).endswith("bfloat16"):
        return value.float() if hasattr(value, "float") else value.astype(np.float32)
    return value


def as_numbers(value: ArrayLike, name: str) -> Array:
    """Return a list, array or CPU tensor as an array of real numbers, uncopied where possible."""
    try:
        array = value if type(value) is np.ndarray else np.asarray(_plain_tensor(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "buif":
        found = f"{type(value).__name__} of {array.dtype}" if array.ndim else repr(value)[:80]
        raise InputError(f"{name} is {found}; wanted an array of real numbers")
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries; fill or drop them first")
    return array


def as_array(
    value: ArrayLike,
    name: str,
    dtype: DTypeLike | None = None,
    shape: Sequence[int | str] | None = None,
    *,
    infinite: bool = False,
) -> Array:
    """Return ``value`` as a C-contiguous, native, aligned array, copied only if it must be.

    Parameters
    ----------
    value, name
        The argument, and what to call it in errors.
    dtype
        The type to convert to. Conversion to integers must be exact.
    shape
        The size of each axis, or a name where any size will do: ``("n", 2)``.
    infinite
        Whether infinities have a meaning. NaN never has.

    Examples
    --------
    >>> as_array([[1, 2]], "points", np.float32, ("n", 2))
    array([[1., 2.]], dtype=float32)
    """
    array = as_numbers(value, name)
    if shape is not None:
        array = _shaped(array, name, shape)
    wanted = array.dtype.newbyteorder("=") if dtype is None else np.dtype(dtype)
    if array.dtype != wanted or not (array.flags.c_contiguous and array.flags.aligned):
        require_memory(array.size * wanted.itemsize, f"a copy of {name}")
        with np.errstate(all="ignore"):
            converted = array.astype(wanted, order="C")
        if wanted.kind != "f" and not np.can_cast(array.dtype, wanted):
            _reject(array, converted != array, name, f"values that fit {wanted}", 0)
        array = converted
    check_finite(array, name, infinite=infinite)
    return array


def _shaped(array: Array, name: str, shape: Sequence[int | str]) -> Array:
    if array.shape == shape:
        return array
    if array.shape == (0,) and len(shape) > 1 and isinstance(shape[0], str):
        array = array.reshape([0, *(size if isinstance(size, int) else 0 for size in shape[1:])])
    if array.ndim != len(shape) or any(
        size != found for size, found in zip(shape, array.shape) if not isinstance(size, str)
    ):
        raise InputError(f"{name} has shape {array.shape}; wanted ({', '.join(map(str, shape))})")
    return array


def check_finite(array: Array, name: str, *, infinite: bool = False) -> None:
    """Raise an error that names the first row with NaN or, unless allowed, an infinity."""
    if array.dtype.kind != "f" or not array.size:
        return
    if array.size <= _CHECKED_AT_ONCE and np.count_nonzero(np.isfinite(array)) == array.size:
        return
    rows = np.atleast_1d(array)
    step = max(1, _CHECKED_AT_ONCE * len(rows) // rows.size)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        good = block == block if infinite else np.isfinite(block)
        if not good.all():
            _reject(block, ~good, name, "numbers" if infinite else "finite numbers", start)


def _reject(array: Array, bad: Array, name: str, wanted: str, first_row: int) -> None:
    if np.any(bad):
        place = tuple(np.argwhere(np.atleast_1d(bad))[0])
        found = np.atleast_1d(array)[place]
        raise InputError(f"{name} has {found} in row {first_row + place[0]}; wanted {wanted}")


def read_only(array: Array) -> Array:
    """Return a view that cannot be written through; ``array`` itself keeps its flags."""
    if not array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = False
    return view


def _aligned(allocate: Callable[..., Array], shape: Sequence[int], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned_empty(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Return an uninitialised array that starts on a cache line, for the fastest vector loads."""
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Return zeros that start on a cache line. Large ones cost nothing until they are touched."""
    return _aligned(np.zeros, shape, dtype)


@functools.cache
def _memory_size() -> int:
    import psutil

    size: int = psutil.virtual_memory().total
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else ""
    return min(size, int(limit)) if limit.isdecimal() else size


def require_memory(size: float, purpose: str) -> None:
    """Refuse, before anything is allocated, a need of ``size`` bytes that cannot be met."""
    if size > _SURELY_FITS and size > 0.9 * _memory_size():
        raise TooLargeError(
            f"{purpose} needs {size / 1e9:,.1f} GB of memory, and this machine has "
            f"{_memory_size() / 1e9:,.1f} GB"
        )
