"""Compiles a package's Cython, for its ``setup.py``: ``setup(**build.arguments("src"))``.

This file imports nothing from nearkin, because nearkin's own ``setup.py`` runs it.

``NEARKIN_BUILD_LEVELS=base,avx2`` builds fewer levels. ``NEARKIN_BUILD_PORTABLE=1`` builds every
level from the portable primitives, slowly but for any processor, to test levels that it lacks.
``NEARKIN_BUILD_FLAGS`` goes to the C compiler last, so it overrides our own flags.
"""

import multiprocessing
import os
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from Cython.Build import cythonize
from setuptools import Extension
from setuptools.command.build_ext import build_ext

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
_FLAGS = ["-O3", "-g0", "-fwrapv", "-fno-math-errno", "-ffp-contract=fast", "-Wno-psabi"]
_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "binding": False,
    "auto_pickle": False,
}


class _Build(build_ext):  # type: ignore[misc]
    """Uses clang-cl on Windows, since Microsoft's compiler has no vector extensions."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
            for extension in self.extensions:
                extension.extra_compile_args = [f"/clang:{f}" for f in extension.extra_compile_args]
        super().build_extensions()


def _extension(name: str, source: Path, level: str | None) -> Extension:
    width, instructions = _LEVELS[level or "base"]
    flags = [*_FLAGS, f"-DNK_BYTES={width}", f"-DNK_TILES={int(level == 'amx')}"]
    if os.environ.get("NEARKIN_BUILD_PORTABLE"):
        flags.append("-DNK_PORTABLE")
    elif level and _is_x86():
        flags += [f"-m{instruction}" for instruction in instructions]
    flags += os.environ.get("NEARKIN_BUILD_FLAGS", "").split()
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


def _written(path: Path, text: str) -> Path:
    """Write a file unless it is so already, since a new date would have it compiled again."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return path


def _sources(roots: tuple[str, ...]) -> Iterator[tuple[Extension, list[str]]]:
    """Yield each module for Cython to translate, with its levels if it is a kernel module."""
    for root in map(Path, roots):
        for source in sorted(root.rglob("*.p[xy][ix]")):
            inner = source.relative_to(root)
            module = ".".join(inner.with_suffix("").parts)
            if source.suffix == ".pyx":
                yield _extension(module, source, None), []
            elif source.suffix == ".pxi" and source.with_suffix(".py").exists():
                stub = _GENERATED / "levels" / inner.with_name(f"{inner.stem}_level.pyx")
                _written(stub, f'include "{inner.as_posix()}"\n')
                yield _extension(f"{module}_level", stub, None), _levels(source)


def _at_level(translated: Extension, level: str) -> Extension:
    """Return one build of a kernel module. Its C is the same at each level but for the name."""
    name, source = f"{translated.name.removesuffix('level')}{level}", Path(translated.sources[0])
    leaf = name.rpartition(".")[2]
    text = f'#define PyInit_{source.stem} PyInit_{leaf}\n#include "{source.name}"\n'
    extension = _extension(name, _written(source.with_stem(leaf), text), level)
    extension.depends.append(source.as_posix())
    return extension


def arguments(*roots: str) -> dict[str, Any]:
    """Return the arguments of ``setup`` that build all the Cython in the given source folders."""
    jobs = os.cpu_count() or 1
    sources = list(_sources(roots))
    levels = {extension.name: its_levels for extension, its_levels in sources}
    translated = cythonize(
        [extension for extension, _ in sources],
        build_dir=str(_GENERATED),
        include_path=[_INCLUDE, *roots],
        compiler_directives=_DIRECTIVES,
        # Worker processes run setup.py again wherever they are not forked.
        nthreads=jobs if multiprocessing.get_start_method() == "fork" else 0,
        quiet=True,
    )
    modules = [extension for extension in translated if not levels[extension.name]]
    modules += [_at_level(each, level) for each in translated for level in levels[each.name]]
    return {
        "ext_modules": modules,
        "cmdclass": {"build_ext": _Build},
        "options": {"build_ext": {"parallel": jobs}},
    }
