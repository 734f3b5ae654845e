"""Photo search.

The N-S score is the mean number of a `ukbench` query's group of four among its first four results.
The peers use OpenCV's SIFT as RootSIFT and 4,096 words from faiss's k-means (48 descriptors a word:
4 rounds when timed, as ours, and 10 for their N-S score). Their search is the `asmk` package's
binary kernel, or Hamming embedding in NumPy, with one word a descriptor, which was their best
setting. nearkin's defaults were chosen on these same 400 photos.

The 100,000 photos are synthetic: each draws 1,000 (word, code) pairs from real signatures over
65,536 words, with an eighth of the bits flipped. The `asmk` package adds one pair at a time, so its
lists are filled directly, and it scores the same 100,000. The 12 MP JPEGs are tiled from the photos
of `sceaux`. Workers have one thread each, and share the machine's cores with the calling process,
which learns the vocabulary on two threads. Dask's have the memory settings that [the
guide](photo-search.md#large-collections) gives.

For duplicates, 55 of 205 photos each have an identical file, a re-encoded copy (quality 40 to 90)
and a resized one. The negatives are the other views of each object; a cropped, a brighter and a
marked version of those 55; and 40 dark frames. A file that is listed as identical or as a copy is
right only if its group's largest photo has the same original.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import nearkin as nk
from benchmarks import photo_sets, retrieval
from benchmarks.harness import US, Row, data, duration, race, speed_row, threads, threads_row
from benchmarks.photo_sets import ukbench
from benchmarks.retrieval import ns_score
from nearkin_plugins.photo_index.search import best

PEERS = ["opencv-contrib-python-headless", "faiss-cpu", "asmk", "distributed"]


def _size(folder):
    return sum(path.stat().st_size for path in Path(folder).iterdir())


def _build(photos, **settings):
    """Index into a scratch folder, and return the bytes on disk for each photo."""
    with tempfile.TemporaryDirectory() as folder:
        count = len(nk.PhotoIndex.build(photos, out=folder, **settings))
        return (_size(folder) - next(Path(folder).glob("*.encoder.nk")).stat().st_size) / count


def bench_index():
    import cv2  # noqa: F401
    import faiss  # noqa: F401

    def peer():
        descriptors = np.concatenate(list(map(retrieval.opencv_features, ukbench())))
        return retrieval.faiss_words(descriptors).search(descriptors, 1)

    jobs = {US: lambda: _build(data("ukbench")), "OpenCV + faiss": peer}
    timings = race(jobs, rounds=1, warm_up=False)
    quality = f"{timings[US].result / 1000:.0f} KB a photo on disk"
    yield speed_row("Index `ukbench`, folder to saved index", timings, 3, quality)


def _ranking(index, path, **settings):
    return [int(hit.path.stem[-5:]) for hit in index.search(path, **settings)]


def bench_search():
    import cv2  # noqa: F401

    (words, features), paths = photo_sets.peer_features(), ukbench()
    index = nk.load(photo_sets.ukbench_index())
    peers = {
        "ASMK": retrieval.Asmk(words, features),
        "Hamming embedding": retrieval.HammingEmbedding(words, features),
    }
    ours = ns_score([_ranking(index, path) for path in paths])
    theirs = {name: ns_score(list(map(peer.search, features))) for name, peer in peers.items()}
    measured = f"**{ours:.3f}**; " + ", ".join(f"{n} {score:.3f}" for n, score in theirs.items())
    met = bool(ours >= max(theirs.values()) + 0.05)
    yield Row("N-S score of the default search", measured, "", "0.05 higher", met)
    jobs = {
        f"OpenCV + {name}": lambda p=peer: [
            p.search(retrieval.opencv_features(q)) for q in paths[::20]
        ]
        for name, peer in peers.items()
    }
    jobs[US] = lambda: [index.search(path) for path in paths[::20]]
    yield speed_row("20 searches, file to ranked list", race(jobs, rounds=1), 2)


def bench_encoders():
    extractor = nk.load(photo_sets.ukbench_index())._state.model.reader.extractor
    features = [nk.extract_features(path, **extractor) for path in ukbench()]
    found = []
    for name in ("asmk", "hamming", "bof", "vlad"):
        encoder = nk.train_encoder(features, method=name)
        scores = encoder.score(features, [encoder.encode(each) for each in features])
        found.append(f"`{name}` {ns_score(np.argsort(-scores)):.3f}")
    yield Row("N-S score of each encoder, without re-ranking", ", ".join(found))


def _peer_lists(state, words):
    """Return the `asmk` package's inverted file, with the lists of these words filled."""
    from asmk import inverted_file

    lists = inverted_file.IVF.initialize_empty(codebook_size=65_536, use_idf=False)
    packs = [segment.gallery.arrays for segment in state.segments]
    firsts = np.cumsum([0, *map(len, state.segments)])
    lists.n_images = len(state)
    lists.norm_factor = np.concatenate([pack["norm"] for pack in packs]).astype(float) ** 2
    for word in words.tolist():
        rows = [slice(*pack["starts"][word : word + 2].tolist()) for pack in packs]
        codes = np.concatenate([pack["codes"][own] for pack, own in zip(packs, rows)])
        photos = [pack["photos"][own] + first for pack, own, first in zip(packs, rows, firsts)]
        lists.ivf_vecs[word], lists.ivf_image_ids[word] = codes.view("u4"), np.concatenate(photos)
        lists.counts[word] = len(codes)
    return lists


def bench_scoring():
    from asmk import kernel

    folder = photo_sets.large_index()
    index = nk.load(folder)
    state = index._state
    features = [nk.extract_features(p, **state.model.reader.extractor) for p in ukbench()[1::80]]
    queries = [index.encoder.encode(each, query=True) for each in features]
    lists = _peer_lists(state, np.unique(np.concatenate([query["words"] for query in queries])))
    binary = kernel.ASMKKernel(None, binary=True)

    def ours():
        found = [best(state, query, 10, nk.Context()) for query in queries]
        return [[int(segment.names[row][:6]) for _, segment, row in top] for top in found]

    def theirs():
        parts = [(query["codes"].view("u4"), query["words"]) for query in queries]
        return [retrieval.asmk_ranking(lists, binary, *part, 0.1875).tolist() for part in parts]

    timings = race({US: ours, "`asmk`": theirs}, rounds=3)
    shared = np.mean([len({*a} & {*b}) / 10 for a, b in zip(*(t.result for t in timings.values()))])
    size = _size(folder) / len(index) / 1000
    quality = f"{shared:.0%} of the top 10 agree; {size:.1f} KB a photo without re-ranking data"
    work = f"Scoring {len(queries)} queries against 100,000 photos"
    yield speed_row(work, timings, 10, quality, shared > 0.95 and size < 20)

    def add():
        index.add(ukbench()[0])
        index.remove(ukbench()[0])

    command = [sys.executable, "-m", "nearkin", "photos", "search", folder, ukbench()[0]]
    jobs = {
        "Adding and removing a photo": add,
        "`nearkin photos search`": lambda: subprocess.run(command, check=True, capture_output=True),
    }
    for name, timing in race(jobs, rounds=2).items():
        yield Row(f"{name}, among 100,000", duration(timing.seconds))


def bench_large_photos():
    large, small = sorted(photo_sets.twelve_megapixels().iterdir())[:32], ukbench()[::12][:32]
    encoder = nk.load(photo_sets.ukbench_index()).encoder
    for label, settings in (("learning", {}), ("given", {"vocabulary": encoder})):
        jobs = {
            "large": lambda s=settings: _build(large, **s),
            "small": lambda s=settings: _build(small, **s),
        }
        big, usual = race(jobs, rounds=2, warm_up=False).values()
        ratio = big.seconds / usual.seconds
        measured = f"**{ratio:.2f}x** the cost ({duration(big.seconds / 32)} a photo)"
        quality = f"{large[0].stat().st_size / 1e6:.1f} MB files; "
        quality += f"{big.result / 1000:.0f} KB a photo on disk"
        work = f"Index 32 JPEGs of 12 MP against 32 of `ukbench`, {label} the vocabulary"
        yield Row(work, measured, quality, "at most 4x", bool(ratio <= 4))


def _worker_rows(kind, two, one):
    _build(ukbench()[:20], executor=two)
    _build(ukbench()[:2], executor=one)
    cases = {"`ukbench`": data("ukbench"), "64 JPEGs of 12 MP": photo_sets.twelve_megapixels()}
    for name, photos in cases.items():
        jobs = {
            key: lambda e=executor, p=photos: _build(p, executor=e)
            for key, executor in {US: two, "one": one}.items()
        }
        yield speed_row(f"Index {name}, two {kind}", race(jobs, 3, 2, warm_up=False), 1.7)


def bench_workers():
    spawn = multiprocessing.get_context("spawn")
    with threads(1), ProcessPoolExecutor(2, spawn) as two, ProcessPoolExecutor(1, spawn) as one:
        yield from _worker_rows("processes", two, one)


def bench_dask():
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    memory = {"MALLOC_TRIM_THRESHOLD_": str(1 << 28), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
    with (
        mock.patch.dict(os.environ, memory),
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        workers = list(client.nthreads())
        two, one = (client.get_executor(pure=False, workers=workers[:n]) for n in (2, 1))
        yield from _worker_rows("Dask workers", two, one)


def bench_threads():
    photos = ukbench()[:200]
    yield threads_row("Index 200 photos", lambda count: _build(photos, threads=count), rounds=1)


def bench_duplicates():
    folder = photo_sets.duplicates()
    groups = nk.PhotoIndex.build(folder).duplicates()
    listed = [(g.largest, path) for g in groups if g.kind != "similar" for path in g.others]
    right = sum(a.stem.partition("~")[0] == b.stem.partition("~")[0] for a, b in listed)
    true = sum("~" in path.name for path in folder.iterdir())
    dark = sum(path.name.startswith("dark") for group in groups for path in group.others)
    measured = f"precision **{right / len(listed):.1%}**, recall **{right / true:.1%}**"
    quality = f"{right} right of {len(listed)} listed, of {true}; {dark} dark frames in any group"
    yield Row("Identical files and copies", measured, quality)
