"""Building the layout ``ivf/1``. A *place* is a position in the order of the lists.

=============  ========================  ======================================================
``vectors``    (count, dimension)        The vectors, by place.
``rows``       int32 (count,)            The row at each place; rising within a list.
``starts``     int64 (lists + 1,)        List i holds the places from ``starts[i]`` to the next.
``centroids``  (lists, columns)          Floats, in the :class:`Space` of the index.
``centre``     float64 (dimension,)      With ``axes`` only: the projection, as in
``axes``       float32 (dimension, n)    ``kernels/projection.py``. Under hamming, of the bits.
=============  ========================  ======================================================
"""

import math
from collections.abc import Mapping

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, aligned_empty, check_finite, require_memory
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.ivf import IVF, LAYOUT, MOST_ROWS
from nearkin_plugins.ivf.router import Router, Space
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.projection import fit_projection

_LISTS_PER_ROOT = 2.3
_SAMPLE_PER_LIST = 128
_SAMPLE_ELEMENTS = 1 << 28
_BYTES_AT_ONCE = 1 << 22


def _columns(metric: Metric, dimension: int) -> int:
    return dimension * (8 if metric == "hamming" else 1)


def _usual_lists(count: int) -> int:
    """Return a number of centroids that fills whole blocks of the scan."""
    lists = round(_LISTS_PER_ROOT * math.sqrt(count))
    return max(1, lists) if lists < 64 else 32 * round(lists / 32)


def build(problem: nk.IndexProblem, options: IVF, context: nk.Context) -> nk.Structure:
    """Cluster a sample of the vectors, and sort them all by their nearest centroid."""
    base, metric = problem.vectors, problem.metric
    require_memory(base.nbytes * 1.25 + 24 * len(base), "the lists of vectors")
    lists = min(len(base), options.lists or _usual_lists(len(base)))
    affordable = _SAMPLE_ELEMENTS // _columns(metric, base.shape[1])
    size = min(len(base), max(4 * lists, min(lists * _SAMPLE_PER_LIST, affordable)))
    chosen = np.random.default_rng(context.seed).choice(len(base), size, replace=False)
    sample = Space(metric).points(base.take(np.sort(chosen), axis=0), context)
    model = {}
    if options.axes is not None:
        projection = fit_projection(
            sample,
            options.axes,
            centred=metric != "dot",
            normalise=metric == "cosine",
            context=context,
        )
        model = {"centre": projection.centre, "axes": projection.matrix}
        sample = projection.apply(sample, context=context)
    by = Space.of(metric, model).clustered_by
    model["centroids"] = nk.kmeans(sample, lists or 1, metric=by, context=context).centroids
    labels = _labels(metric, model, base, context)
    return problem.structure(LAYOUT, model | _sorted(base, labels, lists, context))


def extend(structure: nk.Structure, added: Array, context: nk.Context) -> nk.Structure:
    """Put more vectors in the lists."""
    arrays, count = structure.arrays, structure.count + len(added)
    if count > MOST_ROWS:
        raise nk.TooLargeError(f"an ivf index holds at most {MOST_ROWS:,} vectors")
    require_memory(count * (3 * added[0].nbytes + 24), "the lists of vectors")
    lists = len(arrays["centroids"])
    earlier = np.repeat(np.arange(lists), np.diff(arrays["starts"]))
    labels = np.concatenate([earlier, _labels(structure.metric, arrays, added, context)])
    fresh = _sorted(np.concatenate([arrays["vectors"], added]), labels, lists, context)
    rows = np.concatenate([arrays["rows"], np.arange(structure.count, count, dtype=np.int32)])
    return attrs.evolve(structure, arrays={**arrays, **fresh, "rows": rows[fresh["rows"]]})


def _labels(metric: Metric, model: Mapping[str, Array], base: Array, context: nk.Context) -> Array:
    if not len(base):
        return np.empty(0, np.int64)
    space = Space.of(metric, model)
    router = Router(model["centroids"], space.clustered_by)

    def label(part: Array) -> tuple[Array]:
        return (router.nearest(space.points(part, context), 1)[:, 0].clip(0),)

    return scan.in_batches(label, base, 1, router.work(1), context, label="filling lists")[0]


def _sorted(base: Array, labels: Array, lists: int, context: nk.Context) -> dict[str, Array]:
    # Short integers are sorted by counting.
    order = np.argsort(labels.astype(np.min_scalar_type(lists)), kind="stable")
    placed = aligned_empty(base.shape, base.dtype)
    context.map_chunks(
        lambda start, stop: base.take(order[start:stop], 0, placed[start:stop], "clip"),
        len(base),
        _BYTES_AT_ONCE // (base.shape[1] * base.itemsize) + 1,
    )
    starts = np.append(0, np.bincount(labels, minlength=lists).cumsum())
    return {"vectors": placed, "rows": order.astype(np.int32), "starts": starts}


def vectors(structure: nk.Structure, rows: Array) -> Array:
    """Return the vectors at ``rows``."""
    if "places" not in structure.cache:
        places = np.empty(structure.count, np.int32)
        places[structure.arrays["rows"]] = np.arange(structure.count, dtype=np.int32)
        structure.cache["places"] = places
    return np.asarray(structure.arrays["vectors"].take(structure.cache["places"][rows], axis=0))


def validate(structure: nk.Structure) -> None:
    """Raise ValueError unless the lists hold each row once, and the centroids fit the vectors."""
    count, columns = structure.count, _columns(structure.metric, structure.dimension)
    structure.expect("vectors", structure.dtype, count, structure.dimension)
    if "axes" in structure.arrays:
        structure.expect("centre", "float64", columns)
        columns = structure.expect("axes", "float32", columns, None).shape[1]
        Space.of(structure.metric, structure.arrays)
    wide = structure.arrays["centroids"].itemsize == 8
    centroids = structure.expect("centroids", "float64" if wide else "float32", None, columns)
    check_finite(centroids, "centroids")
    starts = structure.expect("starts", "int64", len(centroids) + 1)
    if starts[0] != 0 or starts[-1] != count or np.any(starts[1:] < starts[:-1]):
        raise ValueError("starts must rise from 0 to the count")
    rows = structure.expect("rows", "int32", count)
    seen = np.zeros(count, bool)
    seen[rows[(rows >= 0) & (rows < count)]] = True
    if not seen.all():
        raise ValueError("rows must hold each row once")
