"""Running a benchmark in a new process, where the BLAS that faiss bundles has the right kernels.

That OpenBLAS is old, and takes a newer processor for a much weaker one unless it is told.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock

from benchmarks.harness import Row
from nearkin import simd

_CORES = {"avx2": "Haswell", "avx512": "SkylakeX", "amx": "SkylakeX"}


def _listed(benchmark: Callable[..., Iterable[Row]], *arguments: Any) -> list[Row]:
    return list(benchmark(*arguments))


def rows_of(
    benchmark: Callable[..., Iterable[Row]], *arguments: Any, avx2: bool = False
) -> list[Row]:
    """Return the rows of a module-level function; with all held to AVX2, if that is asked."""
    level = "avx2" if avx2 else simd.level()
    settings = {"OPENBLAS_CORETYPE": _CORES[level]} if level in _CORES else {}
    if level == "avx2":
        settings |= {"NEARKIN_SIMD": "avx2", "FAISS_SIMD_LEVEL": "AVX2"}
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, settings), ProcessPoolExecutor(1, spawn) as pool:
        os.environ.pop("OPENBLAS_L2_SIZE", None)
        return pool.submit(_listed, benchmark, *arguments).result()
