"""The problems of the graph matching suite, each with its true targets, and its peers."""

import numpy as np

import nearkin as nk
from benchmarks.harness import data


def shuffled(a, b, inliers, rng):
    """Return both sets in a new order, and the targets, where their first rows correspond."""
    order_a, order_b = rng.permutation(len(a)), rng.permutation(len(b))
    places = np.append(np.argsort(order_b)[:inliers], np.full(len(a) - inliers, -1))
    return a[order_a], b[order_b], places[order_a]


def accuracy(targets, truth):
    return float(np.mean(targets[truth >= 0] == truth[truth >= 0]))


def jittered(count, seed=0, jitter=0.1):
    """Return points about 1 apart, and a copy that is turned, shuffled and slightly moved."""
    rng = np.random.default_rng(seed)
    a = rng.uniform(0, 2 * count**0.5, (count, 2))
    b = a @ [[0.8, 0.6], [-0.6, 0.8]] + rng.normal(0, jitter, a.shape)
    return shuffled(a, b, count, rng)


def cluttered(count, outliers, jitter, seed=0):
    """Return points in the unit square and a turned copy, each with clutter of its own."""
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, count + outliers, 2))
    b[:count] = a[:count] + rng.normal(0, jitter, (count, 2))
    return shuffled(a, b @ [[0.8, 0.6], [-0.6, 0.8]], count, rng)


def bent(count, outliers, seed=0, dimension=2):
    """Return points in the unit square or cube, and a stretched, rippled and turned copy."""
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, count + outliers, dimension))
    ripples = np.sin(4 * np.roll(a[:count], 1, axis=1) + rng.uniform(0, 6, dimension))
    b[:count] = a[:count] * [1.15, 0.9, 1][:dimension] + 0.04 * ripples
    b[:, :2] = b[:, :2] @ [[0.8, 0.6], [-0.6, 0.8]]
    return shuffled(a, b + rng.normal(0, 0.005, b.shape), count, rng)


def house(kept, step=1):
    """Yield pairs of frames 10 to 100 apart, with ``kept`` of the first one's 30 landmarks."""
    (frames,) = np.load(data("keypoints", "cmu_house.npz")).values()
    rng = np.random.default_rng(0)
    for gap in range(10, 101, 10):
        for first in range(0, len(frames) - gap, step):
            order = rng.permutation(30)
            yield shuffled(frames[first][order[:kept]], frames[first + gap][order], kept, rng)


def cars(outliers):
    """Yield each pair of photos' landmarks, with up to this much clutter on both sides."""
    sets, rng = np.load(data("keypoints", "cars.npz")), np.random.default_rng(0)
    for name in (key.removesuffix("_inliers") for key in sets if key.endswith("_inliers")):
        inliers = int(sets[f"{name}_inliers"])
        a, b = (
            np.concatenate([points[:inliers], rng.permutation(points[inliers:])[:outliers]])
            for points in (sets[f"{name}_{side}"][:, :2] for side in (1, 2))
        )
        yield shuffled(a, b, inliers, rng)


def subgraphs(count, jitter, seed=0):
    """Yield 7 of 28 points in the unit square, slightly moved, and all 28."""
    rng = np.random.default_rng(seed)
    for b in rng.random((count, 28, 2)):
        yield shuffled(b[:7] + rng.normal(0, jitter, (7, 2)), b, 7, rng)


def random_graphs(outliers, noise, density, rng):
    """Return the problem of Cho, Lee and Lee's synthetic test, which has 20 inliers."""
    size = 20 + outliers
    weights = rng.random((2, size, size))
    present = rng.random((2, size, size)) < density
    weights[1, :20, :20] = weights[0, :20, :20] + rng.normal(0, noise, (20, 20))
    present[1, :20, :20] = present[0, :20, :20]
    upper = np.triu(weights * present, 1)
    a, b = upper + upper.mT
    order_a, order_b, truth = shuffled(np.arange(size), np.arange(size), 20, rng)
    a, b = a[np.ix_(order_a, order_a)], b[np.ix_(order_b, order_b)]
    return nk.GraphProblem.from_graphs(a, b, scale=0.15**0.5), truth


def qaplib():
    """Yield each instance's name, two matrices and best known value."""
    for path in sorted(data("qaplib").glob("*.dat")):
        numbers = np.array(path.read_text().split(), float)
        best = float(path.with_suffix(".sln").read_text().split()[1])
        yield path.stem, *numbers[1:].reshape(2, int(numbers[0]), -1), best


def fusion_model(problem):
    """Return pylibmgm's form of a problem that is to be made large and has all candidates."""
    import pylibmgm

    rows = np.arange(problem.size)
    matrix = problem.entries(rows[:, None], rows)
    first, second = np.nonzero(np.triu(matrix, 1) > 1e-4)
    graphs = pylibmgm.Graph(0, problem.n_a), pylibmgm.Graph(1, problem.n_b)
    model = pylibmgm.GmModel(*graphs, problem.size, len(first))
    for (i, a), value in zip(problem.pairs().tolist(), matrix.diagonal()):
        model.add_assignment(i, a, -value)
    for edge in zip(first.tolist(), second.tolist(), (-2 * matrix[first, second]).tolist()):
        model.add_edge(*edge)
    return model


def pygmtools_rrwm(a, b, edges, scale):
    """Return the targets that pygmtools finds, from the points on."""
    import pygmtools
    from scipy.spatial import Delaunay

    def graph(points):
        joined = ~np.eye(len(points), dtype=bool)
        if edges == "delaunay":
            starts, ends = Delaunay(points).vertex_neighbor_vertices
            joined[:] = False
            joined[np.repeat(np.arange(len(points)), np.diff(starts)), ends] = True
        pairs = np.argwhere(joined)
        lengths = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
        return None, lengths[:, None].astype(np.float32), pairs

    def kernel(f, g):
        return pygmtools.utils.gaussian_aff_fn(f, g, sigma=scale**2, backend="numpy")

    sizes = np.array([len(a)]), np.array([len(b)])
    matrix = pygmtools.utils.build_aff_mat(
        *graph(a), *graph(b), sizes[0], None, sizes[1], None, edge_aff_fn=kernel, backend="numpy"
    )
    scores = pygmtools.rrwm(matrix, *sizes, backend="numpy")
    return pygmtools.hungarian(scores, backend="numpy").argmax(axis=1)
