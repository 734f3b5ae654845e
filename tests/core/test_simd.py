"""Every family of vector primitives against NumPy, in a kernel built as a third party would."""

import importlib
import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nearkin as nk
from nearkin import simd

DTYPES = {f"{k}{b}": np.dtype(f"{k}{b // 8}") for k in "iuf" for b in (16, 32, 64)}
DTYPES |= {"i8": np.dtype("i1"), "u8": np.dtype("u1")}


def wide(a):
    return a.astype(np.int64)


def groups(a, size):
    return a.reshape(-1, size).sum(axis=1)


def clip(a, name):
    return a.clip(np.iinfo(DTYPES[name]).min, np.iinfo(DTYPES[name]).max)


def ones(a):
    return np.bitwise_count(a)


# The Cython expression: the types of a, b and the result, and the NumPy twin on one vector.
CASES = {
    "dot2_i16(a, b)": ("i16 i16 i32", lambda a, b: groups(wide(a) * b, 2)),
    "dot2_sat_u8(a, b)": ("u8 i8 i16", lambda a, b: clip(groups(wide(a) * b, 2), "i16")),
    "dot4_u8(splat_i32(7), a, b)": ("u8 i8 i32", lambda a, b: 7 + groups(wide(a) * b, 4)),
    "abs_diff8_u8(a, b)": ("u8 u8 i64", lambda a, b: groups(abs(wide(a) - b), 8)),
    "popcount_u8(a)": ("u8 u8 u8", lambda a, b: ones(a)),
    "popcount_u32(a)": ("u32 u32 i32", lambda a, b: ones(a)),
    "lookup16(a, b & 15)": ("u8 u8 u8", lambda a, b: a[np.arange(len(a)) // 16 * 16 + b % 16]),
    "repeat16(p)": ("u8 u8 u8", lambda a, b: np.resize(a[:16], len(a))),
    "<vu8>repeat4(p)": ("u8 u8 u8", lambda a, b: np.resize(a[:4], len(a))),
    "load_pieces(p, 0, 8)": ("u8 u8 u8", lambda a, b: np.resize(a[:8], len(a))),
    "mul_q15_i16(a, b)": ("i16 i16 i16", lambda a, b: (wide(a) * b + 2**14) >> 15),
    "mul_high_i16(a, b)": ("i16 i16 i16", lambda a, b: wide(a) * b >> 16),
    "mul_high_u16(a, b)": ("u16 u16 u16", lambda a, b: wide(a) * b >> 16),
    "average_u8(a, b)": ("u8 u8 u8", lambda a, b: (wide(a) + b + 1) // 2),
    "round_f32(a)": ("f32 f32 i32", lambda a, b: np.rint(a)),
    "truncate_f32(a)": ("f32 f32 i32", lambda a, b: np.trunc(a)),
    "floor_f32(a)": ("f32 f32 f32", lambda a, b: np.floor(a)),
    "sqrt_f32(abs_f32(a))": ("f32 f32 f32", lambda a, b: np.sqrt(abs(a))),
    "exp_f32(a)": ("f32 f32 f32", lambda a, b: np.exp(a.astype(float))),
    "log_f32(abs_f32(a))": ("f32 f32 f32", lambda a, b: np.log(abs(a.astype(float)))),
    "gather_f32(p, b & 3)": ("f32 i32 f32", lambda a, b: a[b & 3]),
    "<vf32>compress_i32(<vi32>a, at_most_bits_f32(a, b))": (
        "f32 f32 f32",
        lambda a, b: np.r_[a[a <= b], a[np.sum(a <= b) :]],
    ),
    "permute_f32(a, b)": ("f32 i32 f32", lambda a, b: a[b % len(a)]),
    "load_f16_f32(<uint16_t*>p)": ("f16 f16 f32", lambda a, b: a[: len(a) // 2]),
    "load_f32_f64(p)": ("f32 f32 f64", lambda a, b: a[: len(a) // 2]),
}
for t in ("u8", "i16", "i32", "f32"):
    same = f"{t} {t} {t}"
    CASES |= {
        f"min_{t}(a, b)": (same, np.minimum),
        f"select_{t}(less_{t}(a, b), b, a)": (same, np.maximum),
        f"splat_{t}(lowest_{t}(a))": (same, lambda a, b: np.full_like(a, a.min())),
        f"splat_{t}(highest_{t}(a))": (same, lambda a, b: np.full_like(a, a.max())),
        f"evens_{t}(a, b)": (same, lambda a, b: np.r_[a, b][::2]),
        f"odds_{t}(a, b)": (same, lambda a, b: np.r_[a, b][1::2]),
        f"zip_low_{t}(a, b)": (same, lambda a, b: np.c_[a, b].ravel()[: len(a)]),
        f"zip_high_{t}(a, b)": (same, lambda a, b: np.c_[a, b].ravel()[len(a) :]),
    }
for t in ("u8", "i16", "u16"):
    CASES[f"add_sat_{t}(a, b)"] = (f"{t} {t} {t}", lambda a, b, t=t: clip(wide(a) + b, t))
    CASES[f"sub_sat_{t}(a, b)"] = (f"{t} {t} {t}", lambda a, b, t=t: clip(wide(a) - b, t))
for t in ("i8", "i16", "i32", "i64"):
    CASES[f"splat_u64(bits_{t}(a))"] = (
        f"{t} {t} u64",
        lambda a, b: np.full(a.nbytes // 8, sum(1 << int(i) for i in np.flatnonzero(a < 0)), "u8"),
    )
for f, t in (("i32", "i16"), ("i32", "u16"), ("i16", "i8"), ("i16", "u8")):
    CASES[f"pack_{f}_{t}(a >> 6, b)"] = (
        f"{f} {f} {t}",
        lambda a, b, t=t: clip(np.r_[a >> 6, b], t),
    )
for f, t in (("u8", "i16"), ("i8", "i16"), ("u8", "i32"), ("i8", "i32"), ("i16", "i32")):
    CASES[f"load_{f}_{t}(p)"] = (
        f"{f} {f} {t}",
        lambda a, b, t=t: a[: a.nbytes // DTYPES[t].itemsize],
    )

HEAD = """
from nearkin.simd.buffers cimport *
from nearkin.simd.maths cimport *
from nearkin.simd.topk cimport *
from nearkin.simd.vector cimport *

WIDTH = LANES8

def smallest(values, distances, rows, double bound):
    cdef TopK top
    topk_start(&top, f64_data(distances), i64_data(rows), len(rows), bound)
    for row in reversed(range(len(values))):
        topk_offer(&top, values[row], row)
    topk_finish(&top)

def tile_product(a, b, out):
    if HAS_TILES:
        tiles_begin()
        tile_zero(0)
        tile_load(1, u8_data(a), 64)
        tile_load(2, i8_data(b), 64)
        tile_dot_u8_i8(0, 1, 2)
        tile_store(0, i32_data(out), 64)
        tiles_end()
    return HAS_TILES

def run(int case, first, second, out):
    cdef void* p = any_data(first)
    cdef void* q = any_data(second)
    cdef void* r = any_data(out)
"""


def source():
    functions, calls = [], []
    for number, (expression, (types, _)) in enumerate(CASES.items()):
        a, b, result = (t.replace("f16", "u16") for t in types.split())
        c_type = {"f32": "float", "f64": "double"}
        pa, pb, pr = (c_type.get(t, f"{DTYPES[t].name}_t") for t in (a, b, result))
        functions.append(
            f"cdef void case{number}({pa}* p, {pb}* q, {pr}* r) noexcept:\n"
            f"    cdef v{a} a = load_{a}(p)\n    cdef v{b} b = load_{b}(q)\n"
            f"    store_{result}(r, {expression})\n"
        )
        calls.append(f"    if case == {number}: case{number}(<{pa}*>p, <{pb}*>q, <{pr}*>r)\n")
    return HEAD + "".join(calls) + "\n" + "\n".join(functions)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("primitives")
    (folder / "src").mkdir()
    (folder / "src/primitives.pxi").write_text(source())
    (folder / "src/primitives.py").write_text(
        "from nearkin import simd\n__getattr__ = simd.dispatch(__name__)"
    )
    script = "from setuptools import setup; from nearkin.simd import build\n"
    (folder / "setup.py").write_text(script + "setup(**build.arguments('src'))")
    levels = {"NEARKIN_BUILD_LEVELS": ",".join(simd.available_levels())}
    command = [sys.executable, "setup.py", "-q", "build_ext", "--build-lib", "src"]
    subprocess.run(command, cwd=folder, env=os.environ | levels, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder / "src")
        yield importlib.import_module("primitives")


def random_vector(rng, name, width):
    if name[0] == "f":
        return rng.uniform(-60, 60, width // DTYPES[name].itemsize).astype(DTYPES[name])
    return rng.integers(0, 256, width, np.uint8).view(DTYPES[name])


def test_each_primitive_equals_its_numpy_twin(kernels, level):
    assert {"base": 16, "avx2": 32}.get(level, 64) == kernels.WIDTH
    rng = np.random.default_rng(0)
    for number, (expression, (types, twin)) in enumerate(CASES.items()):
        for _ in range(20):
            a, b, found = (random_vector(rng, name, kernels.WIDTH) for name in types.split())
            kernels.run(number, a, b, found)
            wanted = twin(a, b).astype(found.dtype)
            if expression.startswith(("exp", "log")):
                np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-30, err_msg=expression)
            else:
                np.testing.assert_array_equal(found, wanted, err_msg=expression)


def test_tiles_multiply_where_the_level_has_them(kernels, level):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 256, (16, 64), np.uint8), rng.integers(-128, 128, (16, 16, 4), np.int8)
    found = np.zeros((16, 16), np.int32)
    assert bool(kernels.tile_product(a, b, found)) == (level == "amx")
    if level == "amx":
        np.testing.assert_array_equal(found, wide(a) @ wide(b).transpose(0, 2, 1).reshape(64, 16))


@pytest.mark.parametrize("k", [1, 5, 32, 33, 100, 400])
@pytest.mark.parametrize("bound", [np.inf, 12])
def test_top_k_is_a_stable_sort_cut_at_the_bound(kernels, k, bound):
    values = np.random.default_rng(k).integers(0, 30, 300).astype(float)
    distances, rows = np.empty(k), np.empty(k, np.int64)
    kernels.smallest(values, distances, rows, bound)
    wanted = [row for row in np.argsort(values, kind="stable") if values[row] <= bound][:k]
    assert rows.tolist() == wanted + [-1] * (k - len(wanted))
    assert distances.tolist() == values[wanted].tolist() + [np.inf] * (k - len(wanted))


def test_a_kernel_refuses_the_wrong_array(kernels):
    with pytest.raises(TypeError, match="element type"):
        kernels.smallest([1.0], np.empty(2, np.float32), np.empty(2, np.int64), 1.0)
    with pytest.raises(ValueError, match="contiguous"):
        kernels.smallest([1.0], np.empty(4)[::2], np.empty(2, np.int64), 1.0)


def test_the_environment_caps_the_level(monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", "Base")
    assert simd.available_levels.__wrapped__() == ("base",)
    monkeypatch.setenv("NEARKIN_SIMD", "sse9")
    with pytest.raises(nk.InputError, match="base, avx2"):
        simd.available_levels.__wrapped__()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this is the ARM build already")
def test_the_header_compiles_for_arm():
    compiler = shutil.which("aarch64-linux-gnu-gcc") or pytest.skip("needs an ARM cross-compiler")
    header = os.path.join(nk.get_include(), "nearkin/simd/vector.h")
    assert subprocess.run([compiler, "-Werror", "-fsyntax-only", "-xc", header]).returncode == 0
