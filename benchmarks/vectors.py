"""Real vectors for the search benchmarks, with queries, true neighbours and a measure of recall.

Each set is made once and then read from the cache. Queries never come from the same source as the
base: descriptors are of other objects, and lines of text are from other files.
"""

import functools
import sysconfig
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import harness
from nearkin.arrays import Array
from nearkin.io.files import replacing

#: What pip must install to make the sets.
NEEDS = ("opencv-contrib-python-headless", "onnxruntime", "tokenizers", "huggingface-hub")
DEPTH = 10
_DESCRIPTORS, _DESCRIPTOR_QUERIES = 200_000, 10_000
_LINES, _LINE_QUERIES = 50_000, 2_000
_MODEL = "Xenova/all-MiniLM-L6-v2"
_MOST_TOKENS = 14


@dataclass(frozen=True)
class Dataset:
    """A base, queries, and the rows of each query's ``DEPTH`` true neighbours, nearest first."""

    base: Array
    queries: Array
    truth: Array
    metric: str

    def distances(self, rows: Array) -> Array:
        """Return the true distance from each of the first queries to each of its ``rows``."""
        queries, found = self.queries[: len(rows), None], self.base[rows]
        if self.metric == "hamming":
            return np.unpackbits(queries ^ found, axis=2).sum(axis=2, dtype=np.float64)
        if self.metric == "l2":
            return np.linalg.norm(queries.astype(np.float64) - found, axis=2)
        products = (queries.astype(np.float64) * found).sum(axis=2)
        return 1 - products if self.metric == "cosine" else -products

    def recall(self, rows: Array) -> float:
        """Return recall@k of the (n, k) answers to the first n queries, for k up to ``DEPTH``.

        A row that ties with the true k-th neighbour counts. A repeated or missing row does not.
        """
        rows = np.sort(np.asarray(rows).astype(np.int64), axis=1)
        k = rows.shape[1]
        fresh = np.diff(rows, axis=1, prepend=-1) > 0
        bound = self.distances(self.truth[: len(rows), k - 1 : k])
        return float(np.mean(fresh & (self.distances(rows) <= bound + 1e-6)))


def true_neighbors(base: Array, queries: Array, metric: str) -> Array:
    """Return the ``DEPTH`` nearest rows by faiss's full scan. Cosine needs unit vectors."""
    import faiss

    if metric == "hamming":
        return np.asarray(faiss.knn_hamming(queries, base, DEPTH)[1])
    code = faiss.METRIC_L2 if metric == "l2" else faiss.METRIC_INNER_PRODUCT
    return np.asarray(faiss.knn(queries.astype("f4"), base.astype("f4"), DEPTH, code)[1])


def _cached(name: str, metric: str, make: Callable[[], tuple[Array, Array]]) -> Dataset:
    path = harness.cache(f"{name}.npz")
    if not path.exists():
        base, queries = make()
        with replacing(path) as scratch:
            np.savez(
                scratch, base=base, queries=queries, truth=true_neighbors(base, queries, metric)
            )
    with np.load(path) as saved:
        return Dataset(saved["base"], saved["queries"], saved["truth"], metric)


def _descriptors(extractor: str, **settings: int) -> tuple[Array, Array]:
    """Return the base from the first groups of UKBench, and queries from the last ones."""
    import cv2

    photos = sorted(harness.data("ukbench").glob("*.jpg"))
    detector = getattr(cv2, extractor).create(**settings)

    def describe(photo: Path) -> Array:
        found = detector.detectAndCompute(cv2.imread(str(photo), cv2.IMREAD_GRAYSCALE), None)[1]
        return (
            np.empty((0, detector.descriptorSize()), "u1") if found is None else found.astype("u1")
        )

    parts: list[Array] = []
    for photo in photos[:-100]:
        parts.append(describe(photo))
        if sum(map(len, parts)) >= _DESCRIPTORS:
            break
    else:
        raise harness.SkipError("ukbench has too few photos")
    pool = np.concatenate([describe(photo) for photo in photos[-100::4]])
    queries = np.random.default_rng(0).permutation(pool)[:_DESCRIPTOR_QUERIES]
    return np.concatenate(parts)[:_DESCRIPTORS], queries


@functools.cache
def sift() -> Dataset:
    """Return 200,000 SIFT descriptors (uint8, 128 columns, l2) and 10,000 queries."""
    return _cached("sift", "l2", lambda: _descriptors("SIFT"))


@functools.cache
def orb() -> Dataset:
    """Return 200,000 ORB descriptors (32 bytes, hamming) and 10,000 queries."""
    return _cached("orb", "hamming", lambda: _descriptors("ORB", nfeatures=2000))


def _lines(files: Iterable[Path]) -> list[str]:
    """Return the distinct lines, of code or prose, that hold four words or more."""
    lines = (
        " ".join(line.lower().split())
        for file in files
        for line in file.read_text("utf-8", "replace").splitlines()
    )
    return list(dict.fromkeys(line for line in lines if line.count(" ") >= 3))


def _embed(lines: list[str]) -> Array:
    import huggingface_hub
    import onnxruntime
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(_MODEL, "tokenizer.json")
    )
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_length=_MOST_TOKENS)
    encode = tokenizer.compile().encode
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    weights = huggingface_hub.hf_hub_download(_MODEL, "onnx/model_quantized.onnx")
    model = onnxruntime.InferenceSession(weights, settings)
    tokens = [encode(line).ids for line in lines]
    lengths = np.array([len(ids) for ids in tokens])
    embedded = np.empty((len(lines), 384), np.float32)
    for length in np.unique(lengths):  # Lines of one length need no padding.
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, len(rows) // 32 + 1):
            ids = np.array([tokens[row] for row in batch])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            embedded[batch] = model.run(None, inputs)[0].mean(axis=1)
    return embedded / np.linalg.norm(embedded, axis=1, keepdims=True)


def _embeddings() -> tuple[Array, Array]:
    library = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "dist-packages", "test", "encodings", "pydoc_data"}
    files = [
        f for f in sorted(library.rglob("*.py")) if not left_out & {*f.relative_to(library).parts}
    ]
    base = _lines(file for number, file in enumerate(files) if number % 12)
    queries = sorted({*_lines(files[::12])} - {*base})
    if len(base) < _LINES or len(queries) < _LINE_QUERIES:
        raise harness.SkipError(f"{library} holds too little source")
    rng = np.random.default_rng(0)
    chosen = [base[row] for row in np.sort(rng.choice(len(base), _LINES, replace=False))]
    chosen += [queries[row] for row in rng.choice(len(queries), _LINE_QUERIES, replace=False)]
    embedded = _embed(chosen)
    return embedded[:_LINES], embedded[_LINES:]


@functools.cache
def embeddings() -> Dataset:
    """Return 50,000 unit float32 embeddings (384 columns, cosine) and 2,000 queries.

    They are of lines from the Python library's source and docstrings, cut to 14 tokens, by the
    ONNX export of all-MiniLM-L6-v2 that has 8-bit weights.
    """
    return _cached("embeddings", "cosine", _embeddings)
