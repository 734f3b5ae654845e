"""What every index builder must do. Its structures are read by their default searcher."""

import contextlib
import functools
import json
import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from nearkin import registry, simd
from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.index import persistence
from nearkin.kinds.index.index import Index, build_index
from nearkin.kinds.index.structure import IndexProblem
from nearkin.method import Builder, resolve
from nearkin.storage import load
from nearkin.testing import damage
from nearkin.testing.neighbors import GROUP, every_type, grouped, judge, usual_types
from nearkin.testing.subject import ConformanceError, Subject, require, same

Case = tuple[IndexProblem, Array]


def _builder(subject: Subject) -> Builder:
    assert isinstance(subject.selection.method, Builder)
    return subject.selection.method


def _build(subject: Subject, problem: IndexProblem, context: Context | None = None) -> Index:
    return build_index(problem.vectors, problem.metric, method=subject.choice, context=context)


def _accepted(subject: Subject, cases: Iterable[Case]) -> Iterator[Case]:
    return (case for case in cases if subject.accepts(case[0]))


def _try(subject: Subject, cases: Iterable[Case], recall: float | None = 0.6) -> None:
    for problem, queries in _accepted(subject, cases):
        answer = _build(subject, problem).search(queries, GROUP)
        # Under dot, the longest vectors of unsigned bytes beat the query's own group.
        hard = problem.metric == "dot" and problem.vectors.dtype == np.uint8
        exact = _builder(subject).exact
        judge(answer, problem, queries, GROUP, exact=exact, recall=None if hard else recall)


def check_finds_neighbors(subject: Subject) -> None:
    """It finds the neighbours, for each dtype and metric that it accepts."""
    cases = [*every_type(), *usual_types(dimension=3)]
    require(any(_accepted(subject, cases)), "it declines every dtype and metric")
    _try(subject, every_type())
    _try(subject, [grouped("uint8", "l2", 120, 128), grouped("uint8", "hamming", 120, 32)])


def check_few_rows_and_columns(subject: Subject) -> None:
    """It builds from any number of rows and columns that it accepts, even no rows."""
    for count, dimension in ((0, 4), (1, 4), (2, 1), (17, 3), (70, 1)):
        _try(subject, usual_types(count, dimension), recall=None)


def check_repeated_values(subject: Subject) -> None:
    """Identical rows, zero rows and constant columns lose no neighbours."""
    for problem, queries in usual_types():
        vectors, queries = problem.vectors.copy(), queries.copy()
        vectors[:, 0] = queries[:, 0] = 7
        crowd = np.concatenate([np.repeat(vectors[:1], 200, axis=0), vectors, vectors[:9] * 0])
        _try(subject, [(problem.replace(vectors=crowd), queries)])
        for value in (0, 3):
            flat = problem.replace(vectors=np.full_like(vectors[:90], value))
            _try(subject, [(flat, flat.vectors[:2])], recall=None)
            if _builder(subject).exact and subject.accepts(flat):
                rows = _build(subject, flat).search(queries[:3], 40).indices
                require(np.all(rows == np.arange(40)), "ties must go to the lower row")


def check_far_from_the_origin(subject: Subject) -> None:
    """Moving all vectors far from the origin changes no neighbour."""
    for dtype, offset in (("float32", 1e5), ("float64", 1e11)):
        problem, queries = grouped(dtype, "l2")
        if dtype == "float32" or _builder(subject).exact:
            _try(subject, [(problem.replace(vectors=problem.vectors + offset), queries + offset)])


def check_repeatable(subject: Subject) -> None:
    """One seed gives one structure, on any number of threads, and the vectors stay as they were."""
    for problem, _ in _accepted(subject, usual_types()):

        def build(context: Context, problem: IndexProblem = problem) -> tuple[object, ...]:
            structure = _build(subject, problem, context).structure
            return dict(structure.arrays), dict(structure.metadata)

        subject.behaves(build, problem.vectors)


def check_survives_saving(subject: Subject) -> None:
    """A saved or pickled index gives the same answers: all is in the arrays and JSON metadata."""
    for problem, queries in _accepted(subject, usual_types()):
        index = _build(subject, problem)
        try:
            json.dumps(dict(index.structure.metadata))
        except TypeError as error:
            require(False, f"its metadata must be JSON: {error}")
        with tempfile.TemporaryDirectory() as folder:
            index.save(Path(folder, "index.nk"))
            answers = [
                copy.search(queries)
                for copy in (
                    index,
                    load(Path(folder, "index.nk")),
                    pickle.loads(pickle.dumps(index)),
                )
            ]
        if _builder(subject).deterministic:
            require(same(answers[:2], answers[1:]), "its answers change once saved or pickled")


def check_validates(subject: Subject) -> None:
    """Its ``validate``, if any, raises ValueError for a structure with far too many rows."""
    validate = _builder(subject).validate
    for problem, _ in _accepted(subject, usual_types() if validate else ()):
        assert validate is not None
        structure = _build(subject, problem).structure
        builders = [_builder(subject), *registry.current().entries("index_builders").values()]
        require(
            any(structure.layout in builder.layouts for builder in builders),
            f"declare layouts=({structure.layout!r},), or a file that names another builder will "
            "skip validate",
        )
        try:
            resolve(validate)(attrs.evolve(structure, count=10**6))
        except ValueError:
            continue
        require(False, "validate passed a structure whose arrays are too short for its count")


def check_gives_vectors_back(subject: Subject) -> None:
    """Its ``vectors``, if any, gives the original rows exactly, or None."""
    vectors = _builder(subject).vectors
    for problem, _ in _accepted(subject, every_type() if vectors else ()):
        assert vectors is not None
        few = problem.replace(vectors=problem.vectors[:40])
        rows = np.array([0, 7, 8, 39])
        found = resolve(vectors)(_build(subject, few).structure, rows)
        require(
            found is None or (found.dtype == few.vectors.dtype and same(found, few.vectors[rows])),
            f"vectors() must give the original {few.vectors.dtype} rows ({few.metric}), or None",
        )


def check_grows(subject: Subject) -> None:
    """Added rows are found under the next numbers, and the earlier structure does not change."""
    for problem, queries in _accepted(subject, usual_types(700)):
        index = _build(subject, problem.replace(vectors=problem.vectors[:400]))
        earlier = index.structure
        arrays = {name: array.copy() for name, array in earlier.arrays.items()}
        index.add(problem.vectors[400:])
        require(same(dict(earlier.arrays), arrays), "extend changed the structure it was given")
        judge(index.search(queries, GROUP), problem, queries, GROUP, exact=_builder(subject).exact)
        pickle.loads(pickle.dumps(index))  # This validates the grown structure.


def check_any_simd_level(subject: Subject) -> None:
    """What it builds at one SIMD level is searched rightly at every other."""
    levels = simd.available_levels()
    for problem, queries in _accepted(subject, usual_types()):
        for built_at in levels:
            with simd.use_level(built_at):
                saved = pickle.dumps(_build(subject, problem))
            for level in levels:
                with simd.use_level(level):
                    answer = pickle.loads(saved).search(queries, GROUP)
                try:
                    judge(answer, problem, queries, GROUP, exact=_builder(subject).exact)
                except ConformanceError as error:
                    advice = "no saved array may depend on the width of a vector register"
                    require(False, f"built at {built_at}, searched at {level}: {error}; {advice}")


def check_damage_is_harmless(subject: Subject) -> None:
    """A damaged structure is refused by ``validate``, or else reaches no memory outside itself."""
    for problem, queries in _accepted(subject, usual_types()):
        _, flat = _build(subject, problem).__reduce__()

        def use(*flat: Any, queries: Array = queries[:6]) -> None:
            snapshot, context = persistence.restore(*flat), Context(threads=1)
            engine, structure = snapshot.engine, snapshot.engine.structure
            given = np.resize(queries, (len(queries), structure.dimension)).astype(structure.dtype)
            allowed = damage.fenced(np.arange(structure.count) % 4 > 0)
            attempts: list[Callable[[], object]] = [
                lambda: engine.search(given[:1], GROUP, math.inf, None, context),
                lambda: engine.search(given, 10**3, math.inf, None, context),
                lambda: engine.search(given, GROUP, math.inf, allowed, context),
                lambda: snapshot.vectors(snapshot.parts[0], np.arange(structure.count)),
            ]
            if (extend := snapshot.method.extend) is not None:
                attempts.append(lambda: resolve(extend)(structure, given, context))
            for attempt in attempts:
                with contextlib.suppress(Exception):
                    attempt()

        fatal = damage.first_fatal(functools.partial(damage.damaged, *flat), use)
        require(
            fatal is None,
            f"in a saved index of {problem.vectors.dtype} under {problem.metric}, {fatal}; have "
            "validate raise ValueError for every shape, dtype and offset that a kernel trusts",
        )
