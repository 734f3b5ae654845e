"""Two photos.

From two files to a homography, over the 20 pairs of `oxford_affine`. The peers are OpenCV's SIFT as
RootSIFT, the ratio test at 0.8 through FLANN (4 trees, 32 checks) or `faiss.knn`, and USAC MAGSAC
at 3 px; the faster one counts. A pair's error is the mean distance between where the found and the
true homography put the first photo's corners. Unrelated pairs are photos of different objects in
`ukbench`. The other rows use the motorcycle pair that scikit-image ships. On two threads,
PoseLib's sampling stays serial, and the photo with more keypoints sets the pace.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage
from PIL import Image

import nearkin as nk
from benchmarks.harness import US, Row, data, duration, race, speed_row, threads_row
from nearkin_plugins.two_view.compare import corner_error

PEERS = ["opencv-contrib-python-headless", "faiss-cpu"]
MOTORCYCLE = [Path(skimage.data_dir, f"motorcycle_{side}.png") for side in ("left", "right")]
PIPELINE = Path(__file__).parents[2] / "examples" / "pipelines" / "match.toml"


def _oxford():
    return [
        (folder / "img1.png", folder / f"img{n}.png", np.loadtxt(folder / f"H1to{n}p"))
        for folder in sorted(data("oxford_affine").iterdir())
        for n in range(2, 7)
    ]


def _opencv_features(path):
    import cv2

    keypoints, found = cv2.SIFT_create().detectAndCompute(cv2.imread(str(path), 0), None)
    return cv2.KeyPoint_convert(keypoints), np.sqrt(found / found.sum(axis=1, keepdims=True))


def _flann(a, b):
    import cv2

    index = cv2.flann_Index(b, {"algorithm": 1, "trees": 4})
    return index.knnSearch(a, 2, params={"checks": 32})[::-1]


def _faiss(a, b):
    import faiss

    return faiss.knn(a, b, 2)


def _opencv(path_a, path_b, nearest, model="homography"):
    import cv2

    (points_a, a), (points_b, b) = _opencv_features(path_a), _opencv_features(path_b)
    squares, rows = nearest(a, b)
    kept = squares[:, 0] < 0.8**2 * squares[:, 1]
    fit = cv2.findHomography if model == "homography" else cv2.findFundamentalMat
    return fit(points_a[kept], points_b[rows[kept, 0]], cv2.USAC_MAGSAC, 3.0)[0]


def bench_oxford():
    import cv2  # noqa: F401
    import faiss  # noqa: F401

    pairs = _oxford()
    jobs = {
        US: lambda a, b: nk.match_images(a, b, "homography").matrix,
        "OpenCV + FLANN": lambda a, b: _opencv(a, b, _flann),
        "OpenCV + faiss": lambda a, b: _opencv(a, b, _faiss),
    }
    for job in jobs.values():
        job(*MOTORCYCLE)
    contestants = {name: lambda f=job: [f(a, b) for a, b, _ in pairs] for name, job in jobs.items()}
    timings = race(contestants, rounds=1, warm_up=False)
    under = {}
    for name, timing in timings.items():
        errors = [
            corner_error(found, truth, *Image.open(a).size)
            for found, (a, _, truth) in zip(timing.result, pairs)
        ]
        under[name] = np.array([sum(error < limit for error in errors) for limit in (3, 5)])
    best = np.max([counts for name, counts in under.items() if name != US], axis=0)
    quality = "pairs under 3 / 5 px: " + "; ".join(f"{n} {a} / {b}" for n, (a, b) in under.items())
    work = "`match_images`, 20 Oxford pairs"
    yield speed_row(work, timings, 2, quality, bool(np.all(under[US] >= best - 1)))


def bench_threads():
    pairs = _oxford()[::5]

    def run(count):
        return [nk.match_images(a, b, "homography", threads=count) for a, b, _ in pairs]

    yield threads_row("`match_images`, 4 Oxford pairs", run, 1.7)


def bench_unrelated():
    photos = sorted(data("ukbench").glob("*.jpg"))
    features = [nk.extract_features(path) for path in photos[::16]]
    matches = [nk.match_descriptors(a, b) for i, a in enumerate(features) for b in features[:i]]
    for model in ("homography", "fundamental"):
        found = sum(nk.verify(m.points_a, m.points_b, model).matrix is not None for m in matches)
        yield Row(f"Unrelated pairs given a {model} model", f"{found} of {len(matches)}")


def _process(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def bench_interfaces():
    import cv2  # noqa: F401
    import faiss  # noqa: F401

    left, right = MOTORCYCLE
    contestants = {
        US: lambda: nk.match_images(left, right),
        "OpenCV + faiss": lambda: _opencv(left, right, _faiss, "fundamental"),
    }
    yield speed_row("`match_images`, the motorcycle pair", race(contestants, rounds=3))

    def direct():
        matches = nk.match_descriptors(nk.extract_features(left), nk.extract_features(right))
        return nk.verify(matches.points_a, matches.points_b)

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "match.toml")
        file.write_text(PIPELINE.read_text().partition("[steps.picture]")[0])
        pipeline = nk.Pipeline.read(file)
    timings = race({US: lambda: pipeline.run(left=left, right=right), "direct": direct}, rounds=25)
    added = timings[US].seconds / timings["direct"].seconds - 1
    measured = f"{added:+.1%} on {duration(timings['direct'].seconds)}"
    yield Row("A pipeline against the direct calls", measured, "", "under 2%", added < 0.02)
    command = race({US: _process("-m", "nearkin", "match", left, right)}, rounds=3)
    yield Row("`nearkin match`, start-up included", duration(command[US].seconds))
