"""Inputs of the photo search suite that are made from the real data, and kept between runs."""

import shutil

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

import nearkin as nk
from benchmarks import retrieval
from benchmarks.harness import cache, data
from nearkin_plugins.photo_index.describing import THUMBNAIL, Coded


def ukbench():
    return sorted(data("ukbench").glob("*.jpg"))


def _made(name, make):
    """Return a path in the cache, which `make` fills if it is new."""
    path, scratch = cache(name), cache(f"part-{name}")
    if not path.exists():
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        make(scratch)
        scratch.rename(path)
    return path


def ukbench_index():
    return _made("ukbench-index", lambda out: nk.PhotoIndex.build(data("ukbench"), out=out))


def peer_features():
    """Return OpenCV's descriptors of each `ukbench` photo, and faiss's words for them."""
    import faiss

    def make(folder):
        found = list(map(retrieval.opencv_features, ukbench()))
        words = retrieval.faiss_words(np.concatenate(found), rounds=10)
        np.savez(folder / "all.npz", words.reconstruct_n(), *found)

    centroids, *found = np.load(_made("ukbench-opencv", make) / "all.npz").values()
    words = faiss.IndexFlatL2(128)
    words.add(centroids)
    return words, found


def twelve_megapixels():
    """Return a folder of JPEGs, each 4032 x 3024, tiled from the two photos of `sceaux`."""

    def make(folder):
        both = np.vstack([Image.open(path) for path in sorted(data("sceaux").glob("*.JPG"))])
        for at in range(64):
            rows, columns = np.arange(3024) + 67 * at, np.arange(4032) + 45 * at
            shifted = both.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
            Image.fromarray(shifted).save(folder / f"{at:02}.jpg", quality=92)

    return _made("12mp", make)


def large_index(count=100_000, words=65_536):
    """Return an index whose photos each draw 1,000 (word, code) pairs from those of `ukbench`."""

    def make(folder):
        rng, small = np.random.default_rng(0), nk.load(ukbench_index())
        found = [nk.extract_features(p, **small._state.model.reader.extractor) for p in ukbench()]
        pooled = rng.permutation(np.concatenate([each.descriptors for each in found[::2]]))
        learnt = small.encoder.arrays | {"words": pooled[:words]}
        encoder = nk.Encoder.rebuild(learnt, small.encoder.facts | {"photos": count})
        real = [encoder.encode(features) for features in found[1::2]]
        pool = {name: np.concatenate([s[name] for s in real]) for name in ("words", "codes")}

        def photo():
            rows = rng.integers(len(pool["words"]), size=1000)
            own, first = np.unique(pool["words"][rows], return_index=True)
            noise = np.bitwise_and.reduce(rng.integers(2**64, size=(3, len(own), 2), dtype="u8"))
            norm = np.sqrt([len(own)], dtype=np.float32)
            signature = {"words": own, "codes": pool["codes"][rows[first]] ^ noise, "norm": norm}
            return Coded([1] * 6, np.zeros(THUMBNAIL, "u1"), signature, np.empty((0, 0), "u1"))

        index = nk.PhotoIndex.build(ukbench()[:1], vocabulary=encoder, rerank=False)
        index.remove(index.paths)
        for start in range(0, count, 4096):
            batch = {f"{at:06}.jpg": photo() for at in range(start, min(start + 4096, count))}
            index._state = index._state.with_photos(batch, nk.Context())
            index.save(folder)

    return _made("100k-photos", make)


def duplicates():
    """Return a folder in which a file is a copy of another only if their names agree up to "~"."""

    def make(folder):
        rng = np.random.default_rng(0)
        originals = [*ukbench()[200:], *sorted(data("kodak").iterdir())]
        for path in originals:
            shutil.copy(path, folder)
        for path in [*originals[:-5:4], *originals[-5:]]:
            photo, stem = Image.open(path), folder / path.stem
            shutil.copy(path, f"{stem}~same{path.suffix}")
            photo.save(f"{stem}~again.jpg", quality=int(rng.integers(40, 90)))
            size = np.rint(np.array(photo.size) * rng.uniform(0.25, 0.8)).astype(int)
            resampling = int(rng.integers(1, 4))  # Lanczos, bilinear or bicubic
            small = photo.resize(size.tolist(), resampling)
            small.save(f"{stem}~small.{rng.choice(['jpg', 'webp'])}", quality=80)
            photo.crop((4, 3, *photo.size)).save(f"{stem} cropped.jpg", quality=90)
            ImageEnhance.Brightness(photo).enhance(1.1).save(f"{stem} brighter.jpg", quality=90)
            ImageDraw.Draw(photo).text((300, 200), "proof", "white", font_size=16, stroke_width=1)
            photo.save(f"{stem} marked.jpg", quality=90)
        glow = np.array(Image.radial_gradient("L").resize((640, 480))) / 30
        for at in range(40):
            frame = rng.poisson((at % 4) * (1 + glow)).astype(np.uint8)
            frame[0, 0] = 5 * at
            Image.fromarray(frame).save(folder / f"dark{at}.jpg", quality=90)

    return _made("duplicates", make)
