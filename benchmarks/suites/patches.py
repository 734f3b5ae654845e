"""Patch fields and inpainting.

Fields are of 7x7 RGB patches, from decoded images, with default settings. The peer is G'MIC's
`matchpatch` with 5 rounds and 10 random tries; converting to and from its images is not timed.
Both sides' distances are worked out afresh from their offsets, as the mean Euclidean distance over
all whole patches.

Inpainting fills squares and discs of 48 to 100 pixels, four in each of eight photos, at seeded
random places that no setting was tuned on. The peer is PyPatchMatch with 7x7 patches. PSNR is the
mean over the holes. As it rewards blur, texture is given too: the mean absolute Laplacian in a
hole, over the original's. A sheet of both sides' results is left in `build/benchmarks/`. Memory is
the peak of a new process that reads the photo and fills the hole. The 24 MP photo is the two of
`sceaux`, each beside its mirror image.
"""

import time

import numpy as np
from PIL import Image

import nearkin as nk
from benchmarks.harness import (
    US,
    Row,
    Timing,
    cache,
    data,
    duration,
    peak_memory,
    race,
    speed_row,
    threads_row,
)

PEERS = ["gmic", "pypatchmatch"]

_PAIRS = {
    "MiniCooper frames": ("pairs/MiniCooper_frame10.png", "pairs/MiniCooper_frame11.png"),
    "Sintel frames": ("pairs/sintel_0001.png", "pairs/sintel_0002.png"),
    "unrelated photos": ("kodak/kodim05.png", "kodak/kodim23.png"),
    "unrelated textures": ("kodak/kodim13.png", "kodak/kodim01.png"),
}
_PHOTOS = [f"kodak/kodim{number:02}.png" for number in (1, 5, 13, 19, 23)]
_PHOTOS += ["crf/im1.png", "inpaint/forest.bmp", "pairs/sintel_0001.png"]


def _read(name):
    return np.array(Image.open(data(name)).convert("RGB"))


def _mean_distance(a, b, offsets):
    y, x = np.mgrid[3 : a.shape[0] - 3, 3 : a.shape[1] - 3]
    places = (y + offsets[3:-3, 3:-3, 1]) * b.shape[1] + x + offsets[3:-3, 3:-3, 0]
    pixels, squares = b.reshape(-1, 3).astype(np.float32), np.zeros((*y.shape, 3), np.float32)
    for down, across in np.ndindex(7, 7):
        own = a[down : down + y.shape[0], across : across + y.shape[1]]
        squares += np.square(own - pixels.take(places + (down - 3) * b.shape[1] + across - 3, 0))
    return np.sqrt(squares.sum(axis=2)).mean()


def bench_fields():
    import gmic

    gmic.run("1,1 remove")  # Its first call loads a library of commands.
    for name, files in _PAIRS.items():
        a, b = map(_read, files)
        images = gmic.ImageList([gmic.Image.from_yxc(x.astype(np.float32)) for x in (a, b)])
        peer = race(
            {"G'MIC": lambda x=images: gmic.run("matchpatch[0] [1],7,7,1,5,10,0,0", x)},
            rounds=1,
            warm_up=False,
        )
        places = peer["G'MIC"].result[0].to_numpy()[:, :, 0].transpose(1, 0, 2).astype(int)
        theirs = _mean_distance(a, b, places - np.indices(a.shape[:2])[::-1].transpose(1, 2, 0))
        for method, floor, most in (("auto", 15, 1), ("patchmatch", 4, 1.01)):
            ours = race({US: lambda a=a, b=b, m=method: nk.match_patches(a, b, method=m)}, 3)
            ratio = _mean_distance(a, b, ours[US].result.offsets) / theirs
            work = "`match_patches`" if method == "auto" else f"`{method}`"
            quality = f"distance {ratio:.3f} of G'MIC's"
            yield speed_row(f"{work}, {name}", ours | peer, floor, quality, ratio <= most)


def _holes():
    rng = np.random.default_rng(2009)
    for photo in map(_read, _PHOTOS):
        y, x = np.indices(photo.shape[:2])
        for side, norm in ((48, np.inf), (64, 2), (80, np.inf), (100, 2)):
            top, left = (rng.integers(30, size - side - 30) for size in photo.shape[:2])
            gaps = [y - top - (side - 1) / 2, x - left - (side - 1) / 2]
            around = np.s_[top - 30 : top + side + 30, left - 30 : left + side + 30]
            yield photo, np.linalg.norm(gaps, norm, axis=0) < side / 2, around


def _texture(filled, photo, hole):
    def roughness(image):
        grey = image.mean(axis=2, dtype=np.float32)
        around = grey[2:, 1:-1] + grey[:-2, 1:-1] + grey[1:-1, 2:] + grey[1:-1, :-2]
        return np.abs(4 * grey[1:-1, 1:-1] - around)[hole[1:-1, 1:-1]].mean()

    return roughness(filled) / roughness(photo)


def _scores(cases, results):
    scores = []
    for (photo, hole, around), filled in zip(cases, results):
        psnr = -10 * np.log10(np.square(filled[hole] / 255 - photo[hole] / 255).mean())
        scores.append((psnr, _texture(filled[around], photo[around], hole[around])))
    return np.mean(scores, axis=0)


def _save_sheet(cases, *results):
    """Write each original beside what each side made of it."""
    sheet = Image.new("RGB", (4 * 490, len(cases) // 4 * 164))
    for at, ((photo, _, around), *filled) in enumerate(zip(cases, *results)):
        views = np.hstack([image[around] for image in (photo, *filled)])
        sheet.paste(Image.fromarray(views), (at % 4 * 490, at // 4 * 164))
    sheet.save(cache("inpainting.png"))


def bench_inpaint():
    from patchmatch import patch_match

    cases = list(_holes())
    inputs = [(photo * ~hole[..., None], hole.view(np.uint8)) for photo, hole, _ in cases]
    nk.inpaint(*inputs[0])
    contestants = {
        US: lambda: [nk.inpaint(*given) for given in inputs],
        "PyPatchMatch": lambda: [patch_match.inpaint(*given, patch_size=3) for given in inputs],
    }
    timings = race(contestants, rounds=1, warm_up=False)
    _save_sheet(cases, timings["PyPatchMatch"].result, timings[US].result)
    (psnr, texture), (peer_psnr, peer_texture) = (
        _scores(cases, t.result) for t in timings.values()
    )
    each = {name: Timing(timing.seconds / len(cases), None) for name, timing in timings.items()}
    quality = (
        f"{psnr:.2f} dB against {peer_psnr:.2f}; texture {texture:.2f} against {peer_texture:.2f}"
    )
    good_enough = psnr >= peer_psnr and 0.8 <= texture <= 1.2
    yield speed_row(f"`inpaint`, mean of {len(cases)} holes", each, 5, quality, good_enough)


def _large_case(megapixels, height, width):
    photo = _read("sceaux/100_7100.JPG")
    if megapixels == 24:
        photo = np.vstack([photo, _read("sceaux/100_7101.JPG")[::-1]])
        photo = np.hstack([photo, photo[:, ::-1]])
    hole = np.zeros(photo.shape[:2], bool)
    hole[1000 : 1000 + height, 900 : 900 + width] = True
    return photo, hole


def _fill_large(megapixels, height, width):
    photo, hole = _large_case(megapixels, height, width)
    nk.inpaint(photo[950:1050, 850:950], hole[950:1050, 850:950])
    started = time.perf_counter()
    filled = nk.inpaint(photo, hole)
    around = np.s_[999 : 1001 + height, 899 : 901 + width]
    return time.perf_counter() - started, _texture(filled[around], photo[around], hole[around])


def bench_large():
    for megapixels, height, width, most in ((6, 300, 300, 500), (24, 1500, 2000, 2000)):
        peak, (seconds, texture) = peak_memory(_fill_large, megapixels, height, width)
        yield Row(
            f"`inpaint`, a {height}x{width} hole in a {megapixels} MP photo",
            f"**{peak:,.0f} MB**, {duration(seconds)}",
            f"texture {texture:.2f}",
            f"under {most:,} MB, and sharp",
            bool(peak < most and texture >= 0.8),
        )
    small, large = _large_case(6, 300, 300), _large_case(24, 300, 300)
    timings = race({6: lambda: nk.inpaint(*small), 24: lambda: nk.inpaint(*large)}, rounds=3)
    ratio = timings[24].seconds / timings[6].seconds
    measured = f"**{ratio:.2f}** of the time ({duration(timings[24].seconds)})"
    yield Row(
        "`inpaint`, that 300x300 hole in 4 times the photo", measured, "", "under 2", ratio < 2
    )


def bench_threads():
    a, b = map(_read, _PAIRS["unrelated photos"])
    holes = _large_case(6, 300, 300), _large_case(24, 1500, 2000), next(_holes())[:2]
    jobs = {
        "`match_patches`": (9, lambda **n: nk.match_patches(a, b, **n).offsets),
        "`patchmatch`": (3, lambda **n: nk.match_patches(a, b, method="patchmatch", **n).offsets),
        "`inpaint`, the 48x48 hole": (9, lambda **n: nk.inpaint(*holes[2], **n)),
        "`inpaint`, the 300x300 hole": (5, lambda **n: nk.inpaint(*holes[0], **n)),
        "`inpaint`, the 1500x2000 hole": (2, lambda **n: nk.inpaint(*holes[1], **n)),
        "`retarget`, 768x512 to 512x512": (3, lambda **n: nk.retarget(b, width=512, **n)),
        "`morph`, 8 frames of 768x512": (1, lambda **n: nk.morph(a, b, frames=8, **n)),
    }
    for work, (rounds, job) in jobs.items():
        results = {}

        def run(count, job=job, results=results):
            results[count] = job(threads=count)

        row = threads_row(work, run, 1.6, rounds)
        same = np.array_equal(results[1], results[2])
        quality = "the same result" if same else "another result"
        yield Row(row.work, row.measured, quality, row.target, row.met and same)
