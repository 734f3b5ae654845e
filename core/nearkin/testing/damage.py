"""Damaged copies of a saved index, and a child process in which to try them.

Checksums catch accidents, but they can be skipped or worked out again. What then keeps a bad
offset from a kernel is the builder's ``validate``, or the kernel's own checks.
"""

import contextlib
import faulthandler
import mmap
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from nearkin.arrays import Array

#: What was done, and the arrays and metadata that came of it.
Damaged = tuple[str, dict[str, Array], dict[str, Any]]

_PATIENCE = 60
_FENCE_BYTES = 1 << 24


def fenced(array: Array) -> Array:
    """Return a copy that ends where its mapped file does, so that reading past it is a crash."""
    size = (array.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    with tempfile.TemporaryFile() as file:
        file.seek(size - array.nbytes)
        file.write(array.tobytes())
        file.truncate(size + _FENCE_BYTES)
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        file.truncate(size)
    return np.frombuffer(mapping, array.dtype, array.size, size - array.nbytes).reshape(array.shape)


def _arrays_like(array: Array) -> Iterator[tuple[str, Array]]:
    for axis, size in enumerate(array.shape):
        for kept in sorted({0, size // 2, max(size - 1, 0)} - {size}):
            yield f"cut to {kept} along axis {axis}", array.take(range(kept), axis)
    if array.dtype.itemsize > 1:
        yield "made of bytes", np.zeros(array.shape, np.uint8)
    if array.dtype.kind == "b" or not array.size:
        return
    values: list[float] = [np.nan, np.inf, 0]
    if array.dtype.kind != "f":
        limits = np.iinfo(array.dtype)
        values = sorted({0, limits.max, limits.min // 2, min(limits.max, 10**9)})
    for value in values:
        for place, part in (("all", slice(None)), ("all but the ends", slice(1, -1))):
            changed = array.copy()
            changed.reshape(-1)[part] = value
            yield f"with {place} set to {value}", changed


def damaged(arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> Iterator[Damaged]:
    """Yield copies of a flattened index, each with one thing wrong in its structure."""
    for name, array in arrays.items():
        if name.startswith("structure."):
            yield f"{name} missing", {n: a for n, a in arrays.items() if n != name}, dict(facts)
            for what, changed in _arrays_like(array):
                yield f"{name} {what}", {**arrays, name: fenced(changed)}, dict(facts)
    whole = {name: fenced(array) for name, array in arrays.items()}
    for key, value in facts["metadata"].items():
        for wrong in (-1, 0, 1 << 20, 1 << 40) if type(value) in (int, float) else ():
            metadata = {**facts["metadata"], key: type(value)(wrong)}
            yield f"the metadata {key!r} set to {wrong}", whole, {**facts, "metadata": metadata}
    changes: dict[str, list[Any]] = {
        "count": [facts["count"] + 1, 10**6],
        "dimension": [1, facts["dimension"] + 1, 4096],
        "dtype": ["uint8", "float64"],
        "metric": ["l2", "cosine", "dot", "l1", "hamming"],
    }
    for key, values in changes.items():
        for value in values:
            if value != facts[key]:
                yield f"the {key} set to {value}", whole, {**facts, key: value}
    yield "nothing wrong, but each array at the very end of a file", whole, dict(facts)


def first_fatal(cases: Callable[[], Iterator[Damaged]], use: Callable[..., None]) -> str | None:
    """Return the first case that crashes or hangs ``use(arrays, metadata)``. It may well raise."""
    if "fork" not in multiprocessing.get_all_start_methods():
        return None  # Windows: a spawned process would not see unpackaged plugins.
    processes = multiprocessing.get_context("fork")
    reader, writer = processes.Pipe(duplex=False)

    def work() -> None:
        faulthandler.disable()
        warnings.simplefilter("ignore")
        for what, arrays, facts in cases():
            writer.send(what)
            with contextlib.suppress(Exception):
                use(arrays, facts)

    child = processes.Process(target=work)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of idle threads.
        child.start()
    writer.close()
    last = "its first case"
    try:
        while reader.poll(_PATIENCE):
            last = reader.recv()
        return f"{last} made it hang"
    except EOFError:
        child.join()
        return f"{last} made it crash" if child.exitcode else None
    finally:
        child.kill()
        child.join()
        reader.close()
