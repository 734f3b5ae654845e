"""Indexes saved by earlier versions open, and search rightly at every SIMD level.

Run this file as a script to save the layouts that have no file yet. It never replaces one.
"""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk
from nearkin import registry
from nearkin.io import saved
from nearkin.testing.neighbors import GROUP, grouped, judge

FOLDER = Path(__file__).parents[2] / "fixtures" / "indexes"
DATA = {"l2": "uint8", "cosine": "float32", "hamming": "uint8"}
COUNT, BUILT, REMOVED = 75, 70, [3, 72]
BUILDERS = {
    name: builder
    for name, builder in registry.current().entries("index_builders").items()
    if registry.current().origin(builder).built_in
}


def inputs(metric):
    """The vectors and queries, which are saved too, since random streams may change."""
    path = FOLDER / f"{metric}.npy"
    if not path.exists():
        problem, queries = grouped(DATA[metric], metric, COUNT, 16)
        np.save(path, np.concatenate([problem.vectors, queries]))
    vectors, queries = np.split(np.load(path), [COUNT])
    return nk.IndexProblem(vectors, metric), queries


def fresh_indexes():
    for metric in DATA:
        problem, _ = inputs(metric)
        for name, builder in BUILDERS.items():
            if builder.objection(problem) is None:
                ids = np.arange(BUILT) * 2
                index = nk.build_index(problem.vectors[:BUILT], metric, method=name, ids=ids)
                index.add(problem.vectors[BUILT:], np.arange(BUILT, COUNT) * 2)
                index.remove(np.array(REMOVED) * 2)
                layout = index.structure.layout.replace("/", "")
                yield FOLDER / f"{name}-{layout}-{metric}.nk", index


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.nk")), ids=lambda path: path.stem)
def test_a_saved_index_still_searches_rightly(path, level):
    index = nk.load(path)
    (problem, queries), alive = inputs(index.metric), ~np.isin(np.arange(COUNT), REMOVED)
    assert np.array_equal(index.ids, np.flatnonzero(alive) * 2)
    distances, ids = index.search(queries, GROUP - 1)
    exact = BUILDERS[index.method].exact
    judge(
        (distances, ids // 2), problem, queries, GROUP - 1, exact=exact, recall=0.9, allowed=alive
    )
    assert index.add(queries[0]) == [2 * COUNT - 1]


def test_every_built_in_layout_has_a_file():
    assert [path.name for path, _ in fresh_indexes() if not path.exists()] == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_forked_during_a_write_can_write():
    index = nk.build_index([[0.0]])
    child = multiprocessing.get_context("fork").Process(target=index.add, args=([1.0],))
    with index._writing:
        child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_added_rows_of_a_foreign_dtype_are_refused(tmp_path):
    sound = saved.read(FOLDER / "ivf-ivf1-l2.nk")
    arrays = {**sound.arrays, "part1.vectors": sound.arrays["part1.vectors"].astype("i1")}
    saved.write(tmp_path / "mixed.nk", sound.tag, arrays, sound.metadata)
    with pytest.raises(nk.FormatError, match="int8 vectors among uint8"):
        nk.load(tmp_path / "mixed.nk")


if __name__ == "__main__":
    for path, index in fresh_indexes():
        if not path.exists():
            index.save(path)
