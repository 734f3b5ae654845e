"""The layout ``faiss-ivf/1``.

serialized : (bytes,) uint8
    The index, as faiss writes it.
center : (dimension,) float64
    Taken from every vector under l2, since faiss loses precision far from the origin.
"""

import contextlib
import math
from collections.abc import Iterator

import attrs
import faiss
import numpy as np
from numpy.typing import NDArray

import nearkin as nk
from nearkin_faiss import LAYOUT, FaissLists, FaissProbes


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    earlier = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(count)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(earlier)


def _prepared(vectors: NDArray, metric: str, center: NDArray) -> NDArray:
    floats = (vectors - center).astype(np.float32)
    if metric == "cosine":
        faiss.normalize_L2(floats)
    return floats


def _opened(structure: nk.Structure) -> faiss.IndexIVF:
    if "faiss" not in structure.cache:
        structure.cache["faiss"] = faiss.deserialize_index(structure.arrays["serialized"])
    return structure.cache["faiss"]


def build(problem: nk.IndexProblem, options: FaissLists, context: nk.Context) -> nk.Structure:
    """Train an inverted file on the vectors, and add them to it."""
    count, dimension = problem.vectors.shape
    center = np.zeros(dimension)
    if problem.metric == "l2" and count:
        center = problem.vectors.mean(axis=0, dtype=np.float64)
    floats = _prepared(problem.vectors, problem.metric, center)
    lists = max(1, min(options.lists or math.isqrt(count), count))
    metric = faiss.METRIC_L2 if problem.metric == "l2" else faiss.METRIC_INNER_PRODUCT
    try:
        index = faiss.index_factory(dimension, f"IVF{lists},{options.codes}", metric)
        if not isinstance(index, faiss.IndexIVF):
            raise nk.InputError(f"codes is {options.codes!r}; wanted one kind, such as 'SQ8'")
        index.cp.seed = context.seed % 2**31
        index.cp.min_points_per_centroid = 1
        if count:
            with _threads(context.workers):
                index.train(floats)
                index.add(floats)
    except RuntimeError as error:
        raise nk.InputError(f"faiss cannot build codes={options.codes!r}: {error}") from error
    return problem.structure(LAYOUT, {"serialized": faiss.serialize_index(index), "center": center})


def extend(structure: nk.Structure, vectors: NDArray, context: nk.Context) -> nk.Structure:
    """Add rows to a copy, since other threads may be searching the original."""
    index = faiss.deserialize_index(structure.arrays["serialized"])
    with _threads(context.workers):
        index.add(_prepared(vectors, structure.metric, structure.arrays["center"]))
    arrays = {**structure.arrays, "serialized": faiss.serialize_index(index)}
    return attrs.evolve(structure, arrays=arrays)


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless faiss reads an index of the stated size."""
    structure.expect("center", "float64", structure.dimension)
    structure.expect("serialized", "uint8", None)
    try:
        index = _opened(structure)
    except RuntimeError as error:
        raise ValueError(f"faiss cannot read it: {error}") from error
    if (index.ntotal, index.d) != (structure.count, structure.dimension):
        raise ValueError(f"faiss finds {index.ntotal} x {index.d} vectors in it")


def search(
    problem: nk.SearchProblem, options: FaissProbes, context: nk.Context
) -> tuple[NDArray, NDArray]:
    """Search, and put faiss's scores in nearkin's units, where smaller is nearer."""
    structure = problem.structure
    index = _opened(structure)
    parameters = faiss.SearchParametersIVF(nprobe=min(options.probes, index.nlist))
    if problem.allowed is not None:  # faiss borrows these two, so they need names here.
        bitmap = np.packbits(problem.allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        parameters.sel = selector
    queries = _prepared(problem.queries, structure.metric, structure.arrays["center"])
    with _threads(context.workers):
        scores, rows = index.search(queries, problem.k, params=parameters)
    if structure.metric == "l2":
        distances = np.sqrt(np.maximum(scores, 0))
    else:
        distances = (structure.metric == "cosine") - scores
    missing = (rows < 0) | (distances > problem.max_distance)
    distances[missing], rows[missing] = np.inf, -1
    order = np.lexsort((rows, distances))
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


def settings(structure: nk.Structure, k: int) -> list[dict[str, int]]:
    """Return numbers of probes, from one list to all, for ``recall=`` to try in turn."""
    probes = np.geomspace(1, _opened(structure).nlist, 30).round()
    return [{"probes": int(count)} for count in np.unique(probes)]
