"""The SIMD layer: write a kernel once, and run the build that suits the processor.

A *kernel module* is three files with one name. ``NAME.pxi`` holds the Cython, ``NAME.pyi`` its
signatures, and ``NAME.py`` the single line ``__getattr__ = simd.dispatch(__name__)``.
:mod:`nearkin.simd.build` compiles the ``.pxi`` once per level, and ``NAME.function`` is then the
function from the best build. Kernels cimport ``vector``, ``buffers``, ``topk``, ``random`` and
``maths`` from this package.
"""

import contextlib
import functools
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from nearkin.errors import InputError, PluginError

LEVELS = ("base", "avx2", "avx512", "amx")

_forced: str | None = None


@functools.cache
def available_levels() -> tuple[str, ...]:
    """Return the levels that this machine runs, lowest first, up to ``NEARKIN_SIMD``."""
    from nearkin.simd import _cpu

    cap = os.environ.get("NEARKIN_SIMD", "").strip().lower() or LEVELS[-1]
    if cap not in LEVELS:
        raise InputError(f"NEARKIN_SIMD is {cap!r}; use one of {', '.join(LEVELS)}")
    return LEVELS[: min(_cpu.highest_level(), LEVELS.index(cap)) + 1]


def level() -> str:
    """Return the level in use."""
    return _forced or available_levels()[-1]


@contextlib.contextmanager
def use_level(name: str) -> Iterator[None]:
    """Run the whole process at one of the available levels for a while; meant for tests."""
    global _forced
    if name not in available_levels():
        raise InputError(f"level is {name!r}; this machine has {', '.join(available_levels())}")
    earlier, _forced = _forced, name
    try:
        yield
    finally:
        _forced = earlier


@functools.cache
def _build_for(module: str, highest: str) -> ModuleType:
    for name in reversed(LEVELS[: LEVELS.index(highest) + 1]):
        if importlib.util.find_spec(f"{module}_{name}"):
            return importlib.import_module(f"{module}_{name}")
    raise PluginError(f"{module} is not compiled; reinstall its package")


def dispatch(module: str) -> Callable[[str], Any]:
    """Return a module ``__getattr__`` that reads from the best build of ``module``."""

    def attribute(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(_build_for(module, level()), name)

    return attribute
