"""Gives the BLAS that faiss bundles the right kernels.

That OpenBLAS is old, and takes a newer processor for a much weaker one unless it is told.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from benchmarks.harness import Row
from nearkin import simd

_CORES = {"avx2": "Haswell", "avx512": "SkylakeX", "amx": "SkylakeX"}


def use_best_kernels() -> None:
    """Set the environment, which OpenBLAS reads when it is loaded."""
    if simd.level() in _CORES:
        os.environ["OPENBLAS_CORETYPE"] = _CORES[simd.level()]
        os.environ.pop("OPENBLAS_L2_SIZE", None)


def _listed(benchmark: Callable[[], Iterable[Row]]) -> list[Row]:
    return list(benchmark())


def held_to_avx2(benchmark: Callable[[], Iterable[Row]]) -> list[Row]:
    """Return the rows of a module-level function, run where nothing may use more than AVX2."""
    settings = {"OPENBLAS_CORETYPE": "Haswell", "NEARKIN_SIMD": "avx2", "FAISS_SIMD_LEVEL": "AVX2"}
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, settings), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(_listed, benchmark).result()
