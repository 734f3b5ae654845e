"""Lloyd's algorithm, made to need about a third of the usual distances.

Early rounds only have to move the centroids roughly, so they see a part of the sample, which grows
to the whole by the last. Each round but the last also overshoots the means, since the next would
mostly go on the same way (Drezner 1995). Seeds, and replacements for empty clusters, are drawn in
proportion to their squared distance (Arthur and Vassilvitskii 2007), several at a time.
"""

import math

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels import scan
from nearkin_plugins.kernels.coding import encode
from nearkin_plugins.kernels.rows import dtype_code, metric_code
from nearkin_plugins.kmeans import KMeans, _kernels

_SMALLEST_SAMPLE = 1 << 14
_SMALLEST_PART = 1 << 12
# The first round sees this share of the sample, or this many vectors a centroid if that is more.
_FIRST_SHARE = 1 / 10
_FIRST_PER_CENTROID = 16
_OVERSHOOT = 0.7
_SEEDING_ROUNDS = 12
_SEEDING_PER_CENTROID = 6
_ELEMENTS_AT_ONCE = 1 << 24
_WORTH_A_THREAD = 1 << 20


def cluster(problem: nk.ClusterProblem, options: KMeans, context: nk.Context) -> nk.Clustering:
    """Return the centroids of a sample of the vectors."""
    vectors, count = problem.vectors, problem.count
    require_memory(count * vectors.shape[1] * (200 if _of_bits(problem) else 40), "the centroids")
    if count == len(vectors):
        return nk.Clustering(_as_centroids(problem, vectors), problem.metric)
    rng = np.random.default_rng(context.seed)
    size = min(len(vectors), max(count * options.sample, _SMALLEST_SAMPLE))
    sample = rng.choice(len(vectors), size, replace=False)
    first = min(size, max(size * _FIRST_SHARE, count * _FIRST_PER_CENTROID, _SMALLEST_PART))
    sizes = np.geomspace(size, first, options.iterations).round().astype(int)[::-1]
    pool = np.sort(sample[: max(count * _SEEDING_PER_CENTROID, _SMALLEST_PART // 2)])
    with context.pool(), context.task("clustering", int(sizes.sum())) as task:
        centroids = _with_seeds(
            problem, _as_centroids(problem, vectors[sample[:1]]), pool, rng, context
        )
        for left, part in zip(range(len(sizes), 0, -1), sizes):
            rows = np.sort(sample[:part])
            labels = _nearest(problem, centroids, rows, context)[0]
            centroids = _moved(problem, centroids, rows, labels, _OVERSHOOT * (left > 1), context)
            if len(centroids) < count:
                spare = np.sort(rng.choice(rows, min(part, len(pool)), replace=False))
                centroids = _with_seeds(problem, centroids, spare, rng, context)
            task.advance(int(part))
    return nk.Clustering(centroids, problem.metric)


def _of_bits(problem: nk.ClusterProblem) -> bool:
    return problem.metric == "hamming"


def _as_centroids(problem: nk.ClusterProblem, points: Array) -> Array:
    if _of_bits(problem):
        return points.copy()
    if problem.metric == "cosine":
        points = points.astype(np.float64)
        for order in (np.inf, 2):  # The first keeps the squares in range.
            lengths = np.linalg.norm(points, order, axis=1, keepdims=True)
            points /= np.where(lengths > 0, lengths, 1)
    centroids = points.astype(np.float64 if problem.vectors.itemsize == 8 else np.float32)
    if not np.isfinite(centroids).all():
        raise nk.InputError("vectors has values too large or small to average; scale them")
    return centroids


def _nearest(
    problem: nk.ClusterProblem,
    centroids: Array,
    rows: Array,
    context: nk.Context,
    measured: bool = False,
) -> tuple[Array, ...]:
    """Return each row's label and, if ``measured``, its distance as a squared one would rise."""
    vectors, (count, dimension) = problem.vectors, centroids.shape
    if problem.metric == "l2" and (dimension <= 12 or centroids.size <= 2048):
        centre = centroids[0].astype(np.float64)
        with np.errstate(all="ignore"):
            spread = np.abs(vectors[rows[:: len(rows) // 16 + 1]] - centre).max()
            unit = 1 / (max(spread, np.abs(centroids - centre).max()) or 1)
            placed = ((centroids - centre) * unit).astype(np.float32)

        def few(part: Array) -> tuple[Array, ...]:
            chosen = vectors.take(part, axis=0)
            labels, squares = _kernels.nearest_few(chosen, dtype_code(chosen), centre, unit, placed)
            return labels.astype(np.int64), np.sqrt(squares, dtype=np.float64) / unit

        work = 4 * count * (dimension + 2) + 64 * dimension
        return scan.in_batches(few, rows, dimension, work, context, most=1 << 14)

    coding = encode(centroids, problem.metric, context)

    def many(part: Array) -> tuple[Array, ...]:
        chosen = vectors.take(part, axis=0)
        if not measured:
            return (scan.nearest_rows(coding, chosen, 1, scan.usual_caution(coding))[:, 0],)
        distances, labels = scan.nearest(coding, chosen, 1, caution=scan.usual_caution(coding))
        return labels[:, 0], distances[:, 0] if problem.metric == "l2" else np.sqrt(distances[:, 0])

    return scan.in_batches(many, rows, dimension, scan.work_of(coding, count, 1), context)


def _with_seeds(
    problem: nk.ClusterProblem,
    centroids: Array,
    pool: Array,
    rng: np.random.Generator,
    context: nk.Context,
) -> Array:
    """Return ``centroids`` made up to the full count, with rows of the pool far from them all."""
    parts, missing = [centroids], problem.count - len(centroids)
    step = math.ceil(missing / _SEEDING_ROUNDS)
    distances = np.full(len(pool), np.inf)
    while missing:
        distances = np.minimum(distances, _nearest(problem, parts[-1], pool, context, True)[1])
        # The lowest keys are a draw without replacement, weighted by the squared distance.
        with np.errstate(all="ignore"):
            keys = np.sqrt(rng.exponential(size=len(pool))) / distances
        size = min(step, missing, problem.count - missing) if distances.any() else missing
        chosen = pool[np.sort(np.argpartition(keys, size - 1)[:size])]
        parts.append(_as_centroids(problem, problem.vectors[chosen]))
        missing -= size
    return np.concatenate(parts)


def _moved(
    problem: nk.ClusterProblem,
    centroids: Array,
    rows: Array,
    labels: Array,
    overshoot: float,
    context: nk.Context,
) -> Array:
    """Return the new centroids of the clusters that are not empty."""
    vectors, (count, dimension) = problem.vectors, centroids.shape
    sums = np.zeros((count, dimension * (8 if _of_bits(problem) else 1)))
    codes = dtype_code(vectors), metric_code(problem.metric)
    step = max(1, _ELEMENTS_AT_ONCE // sums.shape[1])
    shares = min(context.workers, 1 + len(rows) * sums.shape[1] // _WORTH_A_THREAD)

    def add_up(share: int) -> None:
        """Sum whole clusters, so that no sum's order depends on the threads."""
        own = slice(None) if shares == 1 else np.flatnonzero(labels * shares // count == share)
        own_rows, own_labels = rows[own], labels[own]
        for start in range(0, len(own_rows), step):
            context.check()
            part = slice(start, start + step)
            _kernels.add_up(vectors, *codes, own_rows[part], own_labels[part], sums)

    context.map(add_up, range(shares))
    sizes = np.bincount(labels, minlength=count)
    kept = sizes > 0
    means = sums[kept] / sizes[kept, None]
    if _of_bits(problem):
        return np.packbits(means > 0.5, axis=1)
    with np.errstate(all="ignore"):
        means = _as_centroids(problem, means)
        return _as_centroids(problem, means + overshoot * (means - centroids[kept]))
