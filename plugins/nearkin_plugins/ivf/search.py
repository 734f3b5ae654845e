"""Searching the lists. Without ``axes``, the answer is exact among the lists that are probed."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.ivf import Probe
from nearkin_plugins.ivf.router import Router, Space
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.coding import bytes_a_row, uncoded
from nearkin_plugins.kernels.slab import Route, Slab

_LONGEST_SHORTLIST = 256
_ROWS_AT_ONCE = 1 << 14
_ROWS_SAMPLED = 64


class _Subset(NamedTuple):
    """The allowed rows; as masks of the places and of the lists that hold any; and their counts."""

    allowed: Array | None
    places: Array | None
    lists: Array | None
    list_count: int
    row_count: int


@attrs.define
class _Reader:
    """What searches derive from a structure. The slab is projected if the index has axes."""

    space: Space
    router: Router
    slab: Slab
    usual_size: float  # of the list that a random row is in
    subset: _Subset | None = None  # the latest: removed rows give every search the same one


def _reader(structure: nk.Structure, context: nk.Context) -> _Reader:
    arrays = structure.arrays
    space, base = Space.of(structure.metric, arrays), arrays["vectors"]
    slab = Slab(base, structure.metric)
    if space.projection is not None:
        require_memory(9 * len(base) * arrays["axes"].shape[1], "the projected vectors")
        parts = context.map_chunks(
            lambda start, stop: space.points(base[start:stop], context), len(base), _ROWS_AT_ONCE
        )
        slab = Slab(np.concatenate(parts), space.probed_by)
    usual_size = np.square(np.diff(arrays["starts"])).sum() / structure.count
    sample = space.points(base[:: len(base) // _ROWS_SAMPLED + 1].copy(), context)
    router = Router(arrays["centroids"], space.probed_by, sample)
    return _Reader(space, router, slab, float(usual_size))


def derived_bytes(structure: nk.Structure) -> int:
    """Return the size of the codes that searches keep, and of any projected vectors."""
    arrays = structure.arrays
    if "axes" not in arrays:
        return structure.count * bytes_a_row(arrays["vectors"], structure.metric)
    point = np.empty((1, arrays["axes"].shape[1]), np.float32)
    return structure.count * (point.nbytes + bytes_a_row(point, "l2"))


def _subset(structure: nk.Structure, allowed: Array | None) -> _Subset:
    starts = structure.arrays["starts"]
    sizes = counts = np.diff(starts)
    places = None if allowed is None else allowed.take(structure.arrays["rows"])
    if places is not None:
        counts = np.zeros_like(sizes)
        counts[sizes > 0] = np.add.reduceat(places, starts[:-1][sizes > 0], dtype=np.int64)
    used, total = counts > 0, int(counts.sum())
    return _Subset(allowed, places, None if used.all() else used, int(used.sum()), total)


def search(problem: nk.SearchProblem, options: Probe, context: nk.Context) -> tuple[Array, Array]:
    """Return each query's neighbours, from more lists if those probed hold fewer than k."""
    structure, queries = problem.structure, problem.queries
    scan.check_magnitudes(problem, structure.arrays["vectors"])
    if "reader" not in structure.cache:
        structure.cache["reader"] = _reader(structure, context)
    reader: _Reader = structure.cache["reader"]
    subset = reader.subset
    if subset is None or subset.allowed is not problem.allowed:
        subset = reader.subset = _subset(structure, problem.allowed)
    lists = max(subset.list_count, 1)
    wanted = min(lists, options.probes or max(8, math.isqrt(len(reader.router.centroids))))
    # Fewer allowed rows lie farther apart, and the lists must hold k of them with some to spare.
    rows_left = max(subset.row_count, 1)
    probes = max(
        round(wanted * structure.count / rows_left), math.ceil(2 * problem.k * lists / rows_left)
    )

    def find(chosen: Array) -> tuple[Array, Array]:
        return _find(problem, reader, subset, chosen, min(probes, lists), options, context)

    distances, rows = find(queries)
    while probes < lists and problem.max_distance == math.inf and rows[:, -1].min() < 0:
        short, probes = np.flatnonzero(rows[:, -1] < 0), 4 * probes
        distances[short], rows[short] = find(queries[short])
    scan.check_distances(problem, distances, rows)
    return distances, rows


def _find(
    problem: nk.SearchProblem,
    reader: _Reader,
    subset: _Subset,
    queries: Array,
    probes: int,
    options: Probe,
    context: nk.Context,
) -> tuple[Array, Array]:
    structure, k, limit = problem.structure, problem.k, scan.limit_of(problem)
    base, starts, rows = (structure.arrays[name] for name in ("vectors", "starts", "rows"))
    space, router = reader.space, reader.router
    projected = space.projection is not None

    def lists(part: Array) -> scan.Lists:
        points = part if projected else space.points(part, context)
        chosen = router.probe(points, probes, subset.lists)
        return scan.Lists(starts, None if projected else rows, chosen)

    route = Route(lists, min(len(base), probes * reader.usual_size), router.work(probes))
    if not projected:
        return reader.slab.search(queries, k, limit, subset.places, context, route)
    kept, plain = min(k * options.shortlist, len(base)), uncoded(base, structure.metric)
    quiet = nk.Context.of(context, progress=False)

    def shortlist_and_rerank(part: Array) -> tuple[Array, Array]:
        points = space.points(part, quiet)
        places = reader.slab.search(points, kept, math.inf, subset.places, quiet, route)[1]
        return scan.nearest_among(plain, part, places, rows, k, limit)

    work = scan.work_of(plain, kept, 0) + route.work
    distances, found = scan.in_batches(
        shortlist_and_rerank, queries, kept, work, context, len(queries), "searching"
    )
    return distances, found


def settings(structure: nk.Structure, k: int) -> Iterator[dict[str, int]]:
    """Yield ever more probes; with axes, a shortlist that grows as their root."""
    lists, probes = len(structure.arrays["centroids"]), 1
    projected = "axes" in structure.arrays
    while True:
        shortlist = 1 + math.isqrt(probes // 2)
        yield {"probes": probes, "shortlist": shortlist} if projected else {"probes": probes}
        if probes >= lists:
            break
        probes = min(lists, max(probes + 1, round(probes * 1.07)))
    while projected and shortlist < _LONGEST_SHORTLIST:
        shortlist *= 2
        yield {"probes": probes, "shortlist": shortlist}
