"""The kit catches the usual mistakes of builders and searchers, and says what to mend."""

import ctypes

import attrs
import numpy as np
import pytest

import nearkin as nk
from nearkin import registry, simd, testing
from nearkin.testing.neighbors import true_distances


def keep(problem, options=None, context=None, **changes):
    return problem.structure("mine/1", {"vectors": problem.vectors, **changes})


def scan(problem, options=None, context=None):
    structure = problem.structure
    distances = true_distances(problem.queries, structure.arrays["vectors"], structure.metric)
    distances[distances > problem.max_distance] = np.inf
    if problem.allowed is not None:
        distances[:, ~problem.allowed] = np.inf
    rows = np.argsort(distances, kind="stable")[:, : problem.k]
    distances = np.take_along_axis(distances, rows, 1)
    return distances, np.where(distances < np.inf, rows, -1)


def validate(structure):
    structure.expect("vectors", structure.dtype, structure.count, structure.dimension)


def trusting_scan(problem, options, context):
    """Reads by the structure's count, as a compiled kernel would."""
    structure = problem.structure
    size = structure.count * structure.dimension * np.dtype(structure.dtype).itemsize
    ctypes.string_at(structure.arrays["vectors"].ctypes.data, size)
    return scan(problem)


def turned_by_level(structure, way):
    shift = way * simd.LEVELS.index(simd.level())
    return attrs.evolve(structure, arrays={"vectors": np.roll(structure.arrays["vectors"], shift)})


def run_check(kind, name, build=keep, search=scan, **declared):
    class Plugin:
        @staticmethod
        @nk.hookimpl
        def nearkin_index_builders():
            return [nk.Builder("mine", build, exact=True, **{"layouts": ("mine/1",), **declared})]

        @staticmethod
        @nk.hookimpl
        def nearkin_searchers():
            return [nk.Searcher("mine", search, layouts=("mine/1",))]

    with registry.isolated(Plugin):
        testing.checks(kind)[name](testing.Subject(nk.dispatch.candidates(kind, "mine")[0]))


@pytest.mark.parametrize("name", testing.checks("index_builders"))
def test_a_sound_builder_passes(name):
    run_check("index_builders", name, search=trusting_scan, validate=validate)


@pytest.mark.parametrize(
    ("name", "mistake", "advice"),
    [
        ("damage_is_harmless", {"search": trusting_scan}, "cut to 0 along axis 0 made it crash"),
        ("validates", {"validate": lambda structure: None}, "too short for its count"),
        ("validates", {"validate": validate, "layouts": ()}, "declare layouts="),
        ("gives_vectors_back", {"vectors": lambda s, r: s.arrays["vectors"][r] / 2}, "original"),
        ("repeatable", {"build": lambda p, *_: keep(p, n=np.random.rand(2))}, "context.seed"),
        (
            "finds_neighbors",
            {"build": lambda p, *_: keep(p, vectors=p.vectors[::-1])},
            "distances are off",
        ),
        (
            "far_from_the_origin",
            {"build": lambda p, *_: keep(p, vectors=p.vectors.astype(np.float32))},
            "distances are off",
        ),
        (
            "survives_saving",
            {"build": lambda p, *_: attrs.evolve(keep(p), metadata={"n": np.int64(1)})},
            "must be JSON",
        ),
    ],
)
def test_a_builders_mistake_fails_its_check(name, mistake, advice):
    with pytest.raises(testing.ConformanceError, match=advice):
        run_check("index_builders", name, **mistake)


@pytest.mark.skipif(len(simd.available_levels()) < 2, reason="needs two SIMD levels")
def test_a_layout_that_depends_on_the_level_fails():
    with pytest.raises(testing.ConformanceError, match="built at base, searched at avx2"):
        run_check(
            "index_builders",
            "any_simd_level",
            lambda p, *_: turned_by_level(keep(p), 1),
            lambda p, *_: scan(attrs.evolve(p, structure=turned_by_level(p.structure, -1))),
        )


@pytest.mark.parametrize(
    ("name", "search", "advice"),
    [
        ("finds_neighbors", lambda p: (scan(p)[0] ** 2, scan(p)[1]), "l2 is not squared"),
        ("finds_neighbors", lambda p: tuple(map(np.fliplr, scan(p))), "nearest must come first"),
        ("allowed", lambda p: scan(attrs.evolve(p, allowed=None)), "not allowed"),
        ("allowed", lambda p: (scan(p)[0], scan(p)[1].clip(0)), "row -1 at distance inf"),
        ("max_distance", lambda p: scan(attrs.evolve(p, max_distance=np.inf)), "beyond"),
        ("any_k", lambda p: scan(attrs.evolve(p, k=min(p.k, 32))), "must have shape"),
        ("repeatable", lambda p: (scan(p)[0] + len(p.queries), scan(p)[1]), "in a batch"),
        (
            "wider_queries",
            lambda p: scan(attrs.evolve(p, queries=p.queries.astype(int))),
            "distances are off",
        ),
    ],
)
def test_a_searchers_mistake_fails_its_check(name, search, advice):
    with pytest.raises(testing.ConformanceError, match=advice):
        run_check("searchers", name, search=lambda problem, *_: search(problem))
