"""Aligns two point clouds, however they lie: graph matching, then ICP on the kd-tree.

    python align_clouds.py first.npy second.npy

It prints the 4 x 4 matrix that moves the first cloud onto the second.
"""

import sys

import numpy as np
from scipy.spatial.transform import Rotation

import nearkin as nk

RINGS, LAYERS = 5, 9


def thinned(cloud, cell):
    """Return one point from each cell of a grid."""
    return cloud[np.unique(np.floor(cloud / cell), axis=0, return_index=True)[1]]


def normals(points, cloud):
    """Return the direction in which the cloud is thinnest at each point."""
    near = cloud[nk.build_index(cloud, method="kdtree").search(points, k=20).indices]
    near -= near.mean(axis=1, keepdims=True)
    return np.linalg.eigh(near.mT @ near)[1][..., 0]


def spin_images(points, cloud, radius):
    """Count each point's neighbours by their distance, and their height over its surface."""
    starts, distances, rows = nk.build_index(cloud, method="kdtree").search_radius(points, radius)
    owners = np.repeat(np.arange(len(points)), np.diff(starts))
    heights = np.einsum("md,md->m", cloud[rows] - points[owners], normals(points, cloud)[owners])
    heights *= np.sign(np.bincount(owners, heights))[owners]  # A normal may face either way.
    places = np.column_stack([owners, distances / radius, heights / radius])
    limits = [(0, len(points)), (0, 1), (-0.4, 0.7)]
    counts = np.histogramdd(places, (len(points), RINGS, LAYERS), limits)[0]
    return np.sqrt(counts.reshape(len(points), -1))


def rough_alignment(a, b, cell):
    """Match a few points of a to points of b that look alike and lie as far apart."""
    few, many = thinned(a, 4 * cell), thinned(b, 1.5 * cell)
    looks = spin_images(few, a, 8 * cell), spin_images(many, b, 8 * cell)
    problem = nk.GraphProblem.from_points(
        few,
        many,
        edges="complete",
        descriptors=looks,
        metric="cosine",
        descriptor_weight=0.1,
        candidates=5,
        scale=1.5 * cell,
        outliers=True,
    )
    rows_a, rows_b = nk.match_graphs(problem, method="rrwm").pairs.T
    return nk.verify(few[rows_a], many[rows_b], model="rigid", threshold=2 * cell).matrix


def icp(a, b, matrix, cell, rounds=20):
    """Move each point of a towards the plane at its nearest point of b, time and again."""
    index, facing = nk.build_index(b, method="kdtree"), normals(b, b)
    for reach in np.geomspace(3 * cell, cell / 2, rounds):
        moved = a @ matrix[:3, :3].T + matrix[:3, 3]
        rows = index.search(moved, k=1, max_distance=reach).indices[:, 0]
        moved, partners = moved[rows >= 0], b[rows[rows >= 0]]
        planes, centre = facing[rows[rows >= 0]], moved.mean(axis=0)
        slopes = np.hstack([np.cross(moved - centre, planes), planes])
        step = np.linalg.lstsq(slopes, np.einsum("md,md->m", partners - moved, planes))[0]
        update = np.eye(4)
        update[:3, :3] = Rotation.from_rotvec(step[:3]).as_matrix()
        update[:3, 3] = step[3:] + centre - update[:3, :3] @ centre
        matrix = update @ matrix
    return matrix


def align(a, b):
    """Return the rigid 4 x 4 matrix that moves cloud a onto cloud b, or None if none fits."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    cell = np.sqrt(b.var(axis=0).sum()) / 20
    coarse = thinned(a, cell)
    matrix = rough_alignment(coarse, thinned(b, cell), cell)
    return None if matrix is None else icp(coarse, thinned(b, cell / 2), matrix, cell)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    found = align(*map(nk.read_points, sys.argv[1:]))
    if found is None:
        sys.exit("No rigid motion fits these clouds.")
    np.savetxt(sys.stdout, found, "%.9g")
