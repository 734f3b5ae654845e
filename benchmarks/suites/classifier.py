"""Classification.

From the files of `scene15` to the test labels, with 30 training and 30 test photos a class. The
peer has the same recipe: OpenCV's SIFT on the same grid as RootSIFT, 400 words from faiss's
k-means, three levels, the intersection kernel through faiss's L1 distances, and scikit-learn's SVM
for each class. nearkin's default words and cost were chosen on this set.
"""

import numpy as np

import nearkin as nk
from benchmarks import retrieval
from benchmarks.harness import US, data, race, speed_row, threads_row

PEERS = ["opencv-contrib-python-headless", "faiss-cpu", "scikit-learn"]
_WORDS = 400


def _split(name):
    paths = sorted(data("scene15", name).glob("*/*.jpg"))
    return paths, np.array([path.parent.name for path in paths])


def _dense(path, sift, grids):
    import cv2

    image = cv2.imread(str(path), 0)
    if image.shape not in grids:
        y, x = (np.mgrid[0 : image.shape[0] - 15 : 8, 0 : image.shape[1] - 15 : 8] + 7.5).reshape(
            2, -1
        )
        cells = (y * 4 // image.shape[0] * 4 + x * 4 // image.shape[1]).astype(int)
        grids[image.shape] = [cv2.KeyPoint(*point, 16 / 6, 0) for point in zip(x, y)], cells
    keypoints, cells = grids[image.shape]
    found = sift.compute(image, keypoints)[1]
    return np.sqrt(found / found.sum(axis=1, keepdims=True).clip(1)), cells


def _pyramid(words, descriptors, cells):
    bins = cells * _WORDS + words.search(descriptors, 1)[1][:, 0]
    fine = np.bincount(bins, minlength=16 * _WORDS).reshape(2, 2, 2, 2, _WORDS) / len(bins)
    levels = fine / 2, fine.sum(axis=(1, 3)) / 4, fine.sum(axis=(0, 1, 2, 3)) / 4
    return np.concatenate([level.ravel() for level in levels]).astype(np.float32)


def _peer(train, labels, test):
    import cv2
    import faiss
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC

    sift, grids = cv2.SIFT_create(), {}
    found = [_dense(path, sift, grids) for path in (*train, *test)]
    words = retrieval.faiss_words(np.concatenate([d for d, _ in found[: len(train)]]), _WORDS)
    vectors = np.array([_pyramid(words, *each) for each in found])
    alike = 1 - faiss.pairwise_distances(vectors, vectors[: len(train)], faiss.METRIC_L1) / 2
    svm = OneVsRestClassifier(SVC(C=10, kernel="precomputed")).fit(alike[: len(train)], labels)
    return svm.predict(alike[len(train) :])


def bench_scene15():
    import cv2  # noqa: F401
    import faiss  # noqa: F401

    (train, labels), (test, truth) = _split("train"), _split("test")
    model = nk.ImageClassifier()
    jobs = {
        US: lambda: model.fit(train, labels).predict(test),
        "OpenCV + faiss + scikit-learn": lambda: _peer(train, labels, test),
    }
    timings = race(jobs, rounds=3, warm_up=False)
    ours, theirs = (np.mean(timing.result == truth) for timing in timings.values())
    quality = f"{ours:.1%} right (73% wanted) against {theirs:.1%}"
    yield speed_row("`scene15`, train and predict", timings, 4, quality, ours >= 0.73)

    def run(count):
        return nk.ImageClassifier(threads=count).fit(train, labels).predict(test)

    yield threads_row("`scene15`, train and predict", run, rounds=1)
