"""SIFT.

From a decoded grey image to features, with default settings on both sides. The peer is OpenCV's
`SIFT_create().detectAndCompute`; turning its descriptors into RootSIFT is not timed. A correct
match is one that passes the ratio test at 0.8, under exact search, and lies within 3 px of where
the true homography of an `oxford_affine` pair puts it. Memory is the peak of a new process that
reads a 6 MP photo of `sceaux` and extracts from it. For dense SIFT, OpenCV describes the same
points at the same size.

Both sides double the image, take three levels an octave from a sigma of 1.6, and use a contrast
threshold of 0.04 and an edge ratio of 10. OpenCV runs its own widest vector code. The methods
differ in that nearkin blurs in 16-bit integers, from half the resolution, where OpenCV uses
float32; it describes a keypoint from a 14 x 14 grid of gradients, where OpenCV visits every pixel
of the window; and it takes the photo's own blur as 0.25 px, not 0.5. It keeps about an eighth more
keypoints, which explains part of its extra matches.
"""

import numpy as np
from PIL import Image

import nearkin as nk
from benchmarks.harness import US, Row, data, peak_memory, race, speed_row, threads_row

PEERS = ["opencv-contrib-python-headless"]


def _read(paths):
    return [np.asarray(Image.open(path).convert("L")) for path in paths]


def _oxford():
    return sorted(data("oxford_affine").glob("*/img?.png"))


def _large_photo():
    return data("sceaux", "100_7100.JPG")


def _race(images, rounds):
    import cv2

    sift = cv2.SIFT_create()
    contestants = {
        US: lambda: [nk.extract_features(image) for image in images],
        "OpenCV": lambda: [sift.detectAndCompute(image, None) for image in images],
    }
    return race(contestants, rounds)


def _from_opencv(keypoints, descriptors):
    roots = 512 * np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True))
    features = nk.Features.from_opencv(keypoints, np.rint(roots).clip(0, 255))
    return features.replace(points=features.points - 0.25)  # its known bias


def _correct_matches(features):
    by_path, count = dict(zip(_oxford(), features)), 0
    for truth in data("oxford_affine").glob("*/H1to?p"):
        a, b = (by_path[truth.with_name(f"img{n}.png")] for n in ("1", truth.name[-2]))
        matches = nk.match_descriptors(a, b, ratio=0.8, mutual=False)
        moved = np.c_[matches.points_a, np.ones(len(matches.pairs))] @ np.loadtxt(truth).T
        count += np.sum(np.linalg.norm(moved[:, :2] / moved[:, 2:] - matches.points_b, axis=1) < 3)
    return count


def _counts(timings):
    ours = np.mean([len(features) for features in timings[US].result])
    theirs = np.mean([len(keypoints) for keypoints, _ in timings["OpenCV"].result])
    return f"{ours:,.0f} keypoints a photo against {theirs:,.0f}"


def bench_oxford():
    timings = _race(_read(_oxford()), rounds=2)
    ours = _correct_matches(timings[US].result)
    theirs = _correct_matches([_from_opencv(*found) for found in timings["OpenCV"].result])
    quality = (
        f"{ours:,} correct matches against {theirs:,} ({ours / theirs:.0%}); {_counts(timings)}"
    )
    yield speed_row("`sift`, 24 Oxford photos", timings, 2, quality, ours >= 0.95 * theirs)


def bench_sizes():
    sets = {
        "60 small `scene15` photos": sorted(data("scene15").glob("*/*/*.jpg"))[::15],
        "20 `ukbench` photos": sorted(data("ukbench").glob("*.jpg"))[::20],
        "a 6 MP photo": [_large_photo()],
    }
    for name, paths in sets.items():
        timings = _race(_read(paths), rounds=1)
        yield speed_row(f"`sift`, {name}", timings, quality=_counts(timings))


def bench_threads():
    for name, paths in {
        "6 Oxford photos": _oxford()[::4],
        "a 6 MP photo": [_large_photo()],
    }.items():

        def run(count, images=_read(paths)):  # noqa: B008
            return [nk.extract_features(image, threads=count) for image in images]

        yield threads_row(f"`sift`, {name}", run, 1.7, rounds=11)


def _extract(path):
    return len(nk.extract_features(path))


def _extract_with_opencv(path):
    import cv2

    return len(cv2.SIFT_create().detectAndCompute(cv2.imread(str(path), 0), None)[0])


def bench_memory():
    ours, theirs = (peak_memory(f, _large_photo())[0] for f in (_extract, _extract_with_opencv))
    measured = f"**{ours:,.0f} MB** against OpenCV's {theirs:,.0f} MB"
    yield Row("`sift`, peak memory on a 6 MP photo", measured, "", "under 400 MB", ours < 400)


def bench_dense():
    import cv2

    images = _read(sorted(data("scene15").glob("*/*/*.jpg"))[::15])

    def ours():
        return [nk.extract_features(image, method="dense_sift") for image in images]

    grids = [
        [cv2.KeyPoint(x, y, 2 * float(grid.scales[0]), 0) for x, y in grid.points.tolist()]
        for grid in ours()
    ]
    sift = cv2.SIFT_create()
    timings = race({US: ours, "OpenCV": lambda: list(map(sift.compute, images, grids))}, rounds=3)
    yield speed_row("`dense_sift`, 60 `scene15` photos", timings)
