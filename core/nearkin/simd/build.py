"""Compiles a package's Cython, for its ``setup.py``: ``setup(**build.arguments("src"))``.

This file imports nothing from nearkin, because nearkin's own ``setup.py`` runs it.

``NEARKIN_BUILD_LEVELS=base,avx2`` builds fewer levels. ``NEARKIN_BUILD_PORTABLE=1`` builds every
level from the portable primitives, slowly but for any processor, to test levels that it lacks.
"""

import multiprocessing
import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from setuptools import Extension

_INCLUDE = str(Path(__file__).resolve().parents[2])
_HEADER = Path(__file__).resolve().with_name("vector.h")
_GENERATED = Path("build", "cython")

_BASE = ["sse4.2", "popcnt"]
_AVX2 = [*_BASE, "avx2", "fma", "f16c", "bmi", "bmi2"]
_AVX512 = _AVX2 + [f"avx512{part}" for part in ("f", "dq", "bw", "vl", "vbmi", "vnni", "vpopcntdq")]
# Each level's vector width in bytes, and the instructions that it may use.
_LEVELS = {
    "base": (16, _BASE),
    "avx2": (32, _AVX2),
    "avx512": (64, _AVX512),
    "amx": (64, [*_AVX512, "amx-tile", "amx-int8"]),
}
_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-ffp-contract=fast", "-Wno-psabi"]
_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "binding": False,
    "auto_pickle": False,
}


def _extension(name: str, source: Path, level: str | None) -> Extension:
    width, instructions = _LEVELS[level or "base"]
    flags = [*_FLAGS, f"-DNK_BYTES={width}", f"-DNK_TILES={int(level == 'amx')}"]
    if os.environ.get("NEARKIN_BUILD_PORTABLE"):
        flags.append("-DNK_PORTABLE")
    elif level and _is_x86():
        flags += [f"-m{instruction}" for instruction in instructions]
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=[_INCLUDE],
        extra_compile_args=flags,
        depends=[os.path.relpath(_HEADER)],
    )


def _is_x86() -> bool:
    return sysconfig.get_platform().endswith(("x86_64", "amd64"))


def _levels(source: Path) -> list[str]:
    wanted = os.environ.get("NEARKIN_BUILD_LEVELS") or ",".join(_LEVELS) if _is_x86() else "base"
    # Without tiles, the AMX build would be the AVX-512 one again.
    has_tiles = "HAS_TILES" in source.read_text(encoding="utf-8")
    return [name for name in wanted.split(",") if name != "amx" or has_tiles]


def _stub(module: str, source: Path, root: Path) -> Path:
    stub = _GENERATED.joinpath("levels", *module.split(".")).with_suffix(".pyx")
    line = f'include "{source.relative_to(root).as_posix()}"\n'
    if not stub.exists() or stub.read_text(encoding="utf-8") != line:
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(line, encoding="utf-8")
    return stub


def extensions(root: Path) -> Iterator[Extension]:
    """Yield an extension for each ``.pyx`` under ``root``, and per level for each kernel module."""
    for source in sorted(root.rglob("*.p[xy][ix]")):
        module = ".".join(source.relative_to(root).with_suffix("").parts)
        if source.suffix == ".pyx":
            yield _extension(module, source, None)
        elif source.suffix == ".pxi" and source.with_suffix(".py").exists():
            for level in _levels(source):
                name = f"{module}_{level}"
                yield _extension(name, _stub(name, source, root), level)


def arguments(*roots: str) -> dict[str, Any]:
    """Return the arguments of ``setup`` that build all the Cython in the given source folders."""
    jobs = os.cpu_count() or 1
    modules = cythonize(
        [extension for root in roots for extension in extensions(Path(root))],
        build_dir=str(_GENERATED),
        include_path=[_INCLUDE, *roots],
        compiler_directives=_DIRECTIVES,
        # Worker processes run setup.py again wherever they are not forked.
        nthreads=jobs if multiprocessing.get_start_method() == "fork" else 0,
        quiet=True,
    )
    return {"ext_modules": modules, "options": {"build_ext": {"parallel": jobs}}}
