"""The peers of photo search: OpenCV's features, faiss's words, and ASMK or Hamming embedding."""

import numpy as np

WORDS = 4096


def ns_score(ranked, queries=None):
    """Return the mean number of each query's group of four among its first four results."""
    queries = range(len(ranked)) if queries is None else queries
    return np.mean([sum(r // 4 == q // 4 for r in row[:4]) for q, row in zip(queries, ranked)])


def opencv_features(path):
    """Return a photo's RootSIFT descriptors."""
    import cv2

    _, found = cv2.SIFT_create().detectAndCompute(cv2.imread(str(path), 0), None)
    return np.sqrt(found / found.sum(axis=1, keepdims=True))


def faiss_words(descriptors, words=WORDS, rounds=4, sample=48):
    """Return a flat index of centroids, trained with as large a sample as ours."""
    import faiss

    kmeans = faiss.Kmeans(
        128, words, niter=rounds, max_points_per_centroid=sample, min_points_per_centroid=1
    )
    kmeans.train(descriptors)
    return kmeans.index


class Asmk:
    """The `asmk` package's binary kernel and inverted file, on given words."""

    def __init__(self, words, features):
        from asmk import codebook, inverted_file, kernel

        book = codebook.Codebook(None, size=words.ntotal)
        book.centroids = words.reconstruct_n()
        self.words, self.kernel = words, kernel.ASMKKernel(book, binary=True)
        self.lists = inverted_file.IVF.initialize_empty(codebook_size=words.ntotal, use_idf=False)
        for photo, descriptors in enumerate(features):
            codes, own = self.kernel.aggregate_image(descriptors, words.search(descriptors, 1)[1])
            self.lists.add(codes, own, np.full(len(own), photo))

    def search(self, descriptors, nearest=1, threshold=0.1875):
        query = self.kernel.aggregate_image(descriptors, self.words.search(descriptors, nearest)[1])
        return asmk_ranking(self.lists, self.kernel, *query, threshold)


def asmk_ranking(lists, kernel, codes, words, threshold):
    def similarity(*arguments):
        return kernel.similarity(*arguments, alpha=3, similarity_threshold=threshold)

    return lists.search(codes, words, similarity_func=similarity, topk=10)[0]


class HammingEmbedding:
    """64-bit codes with IDF and weights by distance and for bursts, in vectorised NumPy."""

    def __init__(self, words, features):
        self.words, self.count = words, len(features)
        self.axes = np.linalg.qr(np.random.default_rng(0).normal(size=(128, 64)))[0].astype("f4")
        descriptors = np.concatenate(features)
        assigned = words.search(descriptors, 1)[1][:, 0]
        order = np.argsort(assigned, kind="stable")
        self.starts = np.searchsorted(assigned[order], np.arange(words.ntotal + 1))
        self.photos = np.arange(self.count).repeat(list(map(len, features)))[order]
        rotated = (descriptors @ self.axes)[order]
        self.medians, self.idf = np.zeros((words.ntotal, 64), "f4"), np.zeros(words.ntotal)
        for word in np.unique(assigned):
            own = slice(self.starts[word], self.starts[word + 1])
            self.medians[word] = np.median(rotated[own], axis=0)
            self.idf[word] = np.log(self.count / len(np.unique(self.photos[own]))) ** 2
        self.codes = self._codes(rotated, assigned[order])
        self.norms = np.sqrt(np.bincount(self.photos, self.idf[assigned[order]]))

    def _codes(self, rotated, words):
        return np.packbits(rotated > self.medians[words], axis=1).view(np.uint64)[:, 0]

    def search(self, descriptors, nearest=1, threshold=22):
        words = self.words.search(descriptors, nearest)[1].ravel()
        codes = self._codes((descriptors @ self.axes).repeat(nearest, axis=0), words)
        lengths = self.starts[words + 1] - self.starts[words]
        own = np.arange(len(words)).repeat(lengths)
        rows = np.arange(len(own)) + (self.starts[words] - lengths.cumsum() + lengths)[own]
        distances = np.bitwise_count(codes[own] ^ self.codes[rows])
        near = distances <= threshold
        own, photos = own[near], self.photos[rows[near]]
        _, burst, sizes = np.unique(own * self.count + photos, False, True, True)
        weights = np.exp(-((distances[near] / 16) ** 2)) * self.idf[words[own]]
        scores = np.bincount(photos, weights / np.sqrt(sizes[burst]), self.count) / self.norms
        return np.argsort(-scores)[:10]
