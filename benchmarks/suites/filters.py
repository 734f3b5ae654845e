"""Gaussian filtering and its uses.

One thread, default settings, and decoded `kodak` photos of 768 x 512 unless a row says otherwise.

- **Bilateral.** `sigma_color` is 32 unless given. OpenCV's `bilateralFilter` has a radius of 2
  sigmas, and 1.65 times that `sigma_color`, since it measures colours by L1. Accuracy is the PSNR
  of the 8-bit result against the plain sum, in NumPy, at 500 random pixels, on the worst photo.
- **Dense CRF.** Five rounds from the same costs to labels, the model's construction included, with
  the kernels of pydensecrf's example. The costs come from a network-like guess: a clustering of the
  photo's colours and positions at an eighth of its size, with noise.
- **Non-local means.** Gaussian noise is added and clipped to 8 bits. nearkin estimates its sigma.
  OpenCV's `fastNlMeansDenoising` runs on RGB, which is both faster and better here than its
  `Colored` form, with 5 x 5 patches in an 11 x 11 window and the best `h` for each photo.
- **Many dimensions.** Positions are x and y, at a sigma of 32 pixels, and principal components of
  5 x 5 patches, at 64 levels; values are the colours. Times include building the filter. The cube
  is 2 sigmas wide in all 16 dimensions. `exact` does the same work on any points, so is timed once.
- **Flow.** The mean endpoint error over all pixels with a known flow. OpenCV's DIS and DeepFlow get
  grey frames, converted beforehand. Stereo pairs are treated as flow, with no use of their rows.
- **Memory** is the peak of a new process, and the 24 MP photo is a mosaic of two `sceaux` photos.
  Time counts as linear if it is under 5 times that of 6 MP. User time leaves out the system's work
  in handing over fresh memory, which varies widely on a virtual machine.
"""

import functools
import os
import time

import numpy as np
from PIL import Image

import nearkin as nk
from benchmarks.harness import US, Row, data, duration, peak_memory, race, speed_row, threads_row
from nearkin.io.images import as_image
from nearkin_plugins.nl_means.features import patch_components

PEERS = ["opencv-contrib-python-headless", "pydensecrf2", "scikit-image"]

SIGMA_COLOR = 32


def _photos(*numbers):
    return [as_image(data("kodak", f"kodim{n:02}.png")) for n in numbers or (1, 5, 13, 19, 23)]


def _psnr(found, truth):
    return 10 * np.log10(255**2 / max(np.mean((np.float64(found) - truth) ** 2), 1e-12))


def _brute_force(photo, sigma_space, sigma_color, count=500):
    """Return some pixels, and the bilateral filter there. Past 6 sigmas, weights are under 2e-8."""
    rng, reach = np.random.default_rng(0), int(6 * sigma_space)
    at = tuple(rng.integers(0, size, count) for size in photo.shape[:2])
    colours, means = np.float32(photo), []
    for y, x in zip(*at):
        near = colours[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        dy, dx = np.indices(near.shape[:2], np.float32, sparse=True)
        space = (dy - int(min(y, reach))) ** 2 + (dx - int(min(x, reach))) ** 2
        steps = near - colours[y, x]
        colour = np.einsum("ijk,ijk->ij", steps, steps)
        weights = np.exp(-space / (2 * sigma_space**2) - colour / (2 * sigma_color**2)).ravel()
        means.append(weights @ near.reshape(len(weights), -1) / weights.sum())
    return at, np.array(means)


def bench_bilateral():
    import cv2

    settings = [(sigma, SIGMA_COLOR) for sigma in (2, 3, 4, 6, 8, 16)] + [(16, 16), (16, 64)]
    for sigma, color in settings:
        photos, floor = (_photos(), 1) if sigma < 16 else (_photos(5, 13, 23), 20)
        contestants = {
            US: lambda s=sigma, c=color, some=photos: [nk.bilateral(p, s, c) for p in some],
            "OpenCV": lambda s=sigma, c=color, some=photos: [
                cv2.bilateralFilter(p, 4 * s + 1, 1.65 * c, s) for p in some
            ],
        }
        timings = race(contestants, 3 if sigma < 6 else 1, warm_up=sigma == 2)
        truths = [_brute_force(photo, sigma, color) for photo in photos]
        ours, theirs = (
            min(_psnr(found[at], truth) for found, (at, truth) in zip(timing.result, truths))
            for timing in timings.values()
        )
        sigmas = f"sigma_space {sigma}" if color == SIGMA_COLOR else f"sigmas {sigma} and {color}"
        work = f"`bilateral`, {sigmas}, {len(photos)} photos"
        yield speed_row(work, timings, floor, f"{ours:.1f} dB against {theirs:.1f}", ours >= 45)


def _guessed_costs(photo, count):
    """Return float32 (L, H, W), as a network would."""
    rng, (height, width) = np.random.default_rng(0), photo.shape[:2]
    small = np.asarray(Image.fromarray(photo).reduce(8))
    points = nk.Positions.grid(small.shape[:2], small.shape[1] / 4, small, 50).columns().T
    centres = points[rng.choice(len(points), count, replace=False)]
    logits = -np.linalg.norm(points - centres[:, None], axis=2).reshape(count, *small.shape[:2])
    logits = np.float32(2 * logits + rng.normal(size=logits.shape))
    large = np.stack([Image.fromarray(plane).resize((width, height)) for plane in logits])
    return np.log(np.exp(large).sum(axis=0)) - large


def _pydensecrf(photo, costs):
    from pydensecrf import densecrf

    model = densecrf.DenseCRF2D(photo.shape[1], photo.shape[0], len(costs))
    model.setUnaryEnergy(costs.reshape(len(costs), -1))
    model.addPairwiseGaussian(sxy=3, compat=3)
    model.addPairwiseBilateral(sxy=80, srgb=13, rgbim=photo, compat=10)
    return np.argmax(model.inference(5), axis=0).reshape(photo.shape[:2])


def _crf(photo, costs, threads=None):
    return nk.infer(nk.DenseCRF.from_image(photo, unary=costs), threads=threads).labels


def bench_crf():
    photos = [photo.copy() for photo in _photos(5, 19, 23)]
    for count in (2, 5, 21):
        costs = [_guessed_costs(photo, count) for photo in photos]
        solvers = {US: _crf, "pydensecrf2": _pydensecrf}
        contestants = {
            name: lambda solve=solve, costs=costs: list(map(solve, photos, costs))
            for name, solve in solvers.items()
        }
        timings = race(contestants, 1, warm_up=count == 2)
        same = min(np.mean(a == b) for a, b in zip(*(t.result for t in timings.values())))
        quality = f"{same:.2%} of labels the same, on the worst photo"
        floor = None if count == 5 else 3
        yield speed_row(
            f"Dense CRF, {count} labels, 3 photos", timings, floor, quality, same >= 0.995
        )


def _noisy(photo, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, photo.shape)
    return np.rint(photo + noise).clip(0, 255).astype(np.uint8)


def _opencv_means(noisy, h):
    import cv2

    return cv2.fastNlMeansDenoising(noisy, None, float(h), 5, 11)


def _best_h(noisy, clean, sigma):
    """Climb to the best h, in steps of a twentieth of sigma."""

    @functools.cache
    def score(step):
        return _psnr(_opencv_means(noisy, step * sigma / 20), clean)

    best = 17
    while (better := max((best, best - 1, best + 1), key=score)) != best:
        best = better
    return best * sigma / 20


def bench_nl_means():
    for sigma, clean in {10: _photos(13, 23), 20: _photos(), 40: _photos(5, 19)}.items():
        noisy = [_noisy(photo, sigma) for photo in clean]
        strengths = [_best_h(*pair, sigma) for pair in zip(noisy, clean)]
        contestants = {
            US: lambda noisy=noisy: list(map(nk.nl_means, noisy)),
            "OpenCV": lambda noisy=noisy, hs=strengths: list(map(_opencv_means, noisy, hs)),
        }
        timings = race(contestants, 1, warm_up=sigma == 10)
        ours, theirs = (np.array(list(map(_psnr, t.result, clean))) for t in timings.values())
        lead = (ours - theirs).min()
        quality = f"{ours.mean():.2f} dB against {theirs.mean():.2f}; least lead {lead:+.2f}"
        work = f"`nl_means`, noise {sigma}, {len(clean)} photos"
        yield speed_row(work, timings, 3, quality, lead >= 0)


def _patch_points(dimension, height, width):
    photo = _photos(5)[0][:height, :width]
    components = patch_components(photo, 5, dimension - 2, nk.Context())
    points = nk.Positions.grid((height, width), 32, components, 64).columns().T
    return np.ascontiguousarray(points, np.float32), photo.reshape(-1, 3)


def _by_method(points, values, methods):
    return {
        name: functools.partial(nk.gaussian_filter, values, points, method=method)
        for name, method in methods.items()
    }


def bench_gkdtree():
    contestants = _by_method(*_patch_points(16, 400, 500), {US: "gkdtree", "`exact`": "exact"})
    timings = race(contestants, 1, warm_up=False)
    accuracy = _psnr(timings[US].result, timings["`exact`"].result)
    work = "`gkdtree`, 16 dimensions, 200k points"
    yield speed_row(work, timings, 20, f"{accuracy:.1f} dB", accuracy >= 35)

    rng = np.random.default_rng(0)
    points = rng.random((200_000, 16), np.float32) * 2
    kinds = {
        "random": rng.random((len(points), 3), np.float32),
        "smooth": np.sin(np.pi * points[:, :3]) / 2 + 0.5,
    }
    for kind, values in kinds.items():
        truth = nk.gaussian_filter(values, points, queries=points[:1000], method="exact")
        timings |= race(_by_method(points, values, {US: "gkdtree"}), 1, warm_up=False)
        accuracy = _psnr(255 * timings[US].result[:1000], 255 * truth)
        work = f"`gkdtree`, the same count filling a cube, {kind} values"
        yield speed_row(work, timings, 20, f"{accuracy:.1f} dB", accuracy >= 35)


def bench_dimensions():
    for dimension in (3, 5, 8, 10, 12, 16, 24):
        points, values = _patch_points(dimension, 250, 400)
        truth = nk.gaussian_filter(values, points, queries=points[::101], method="exact")
        methods = {"lattice": "permutohedral", "tree": "gkdtree"}
        timings = race(_by_method(points, values, methods), 1, warm_up=dimension == 3)
        yield Row(
            f"`permutohedral` / `gkdtree`, {dimension} dimensions, 100k points",
            " / ".join(duration(timing.seconds) for timing in timings.values()),
            " / ".join(f"{_psnr(t.result[::101], truth):.1f}" for t in timings.values()) + " dB",
        )


def _mosaic(side):
    """Return side x side photos of 6 MP."""
    photos = [as_image(data("sceaux", f"100_710{n}.JPG")) for n in (0, 1)]
    return np.vstack([np.hstack([photos[(i + j) % 2] for i in range(side)]) for j in range(side)])


def _seconds_at(side, sigmas):
    photo = _mosaic(side)
    rough = np.asarray(Image.fromarray(photo).reduce(16))[..., 2] / np.float32(255)
    started, computing = time.perf_counter(), os.times().user
    if sigmas:
        nk.bilateral(photo, *sigmas)
    else:
        nk.infer(nk.DenseCRF.from_image(photo, probabilities=rough))
    return np.array([time.perf_counter() - started, os.times().user - computing])


def bench_large():
    for sigmas in (2, 32), (16, 32), (8, 4), (100, 8), (500, 2), None:
        (_, small), (peak, large) = (peak_memory(_seconds_at, side, sigmas) for side in (1, 2))
        work = "`bilateral`, sigmas {} and {}".format(*sigmas) if sigmas else "Dense CRF, 2 labels"
        most = 1500 if sigmas else 3000
        yield Row(
            f"{work}, 24 MP",
            f"**{peak:,.0f} MB**, {duration(large[0])}",
            "{:.1f} times as long as 6 MP; {:.1f} in user time".format(*large / small),
            f"under {most / 1000:g} GB, linear",
            peak < most and large[0] < 5 * small[0],
        )


def _flow_pairs():
    """Yield (name, frames, true offsets, where they are known)."""
    from skimage.data import stereo_motorcycle

    for name in ("RubberWhale", "Urban2"):
        truth = nk.Field.read(data("flow", name, "flow10.flo"))
        frames = [as_image(data("flow", name, f"frame{n}.png")) for n in (10, 11)]
        yield name, frames, truth.offsets, truth.valid
    frames = [as_image(data("stereo", "teddy", f"im{side}.png")) for side in "LR"]
    disparity = np.asarray(Image.open(data("stereo", "teddy", "groundtruth.png")).convert("L")) / 4
    yield "teddy", frames, nk.Field.from_disparity(disparity).offsets, disparity > 0
    *frames, disparity = stereo_motorcycle()
    known = np.isfinite(disparity)
    yield (
        "motorcycle",
        frames,
        nk.Field.from_disparity(np.where(known, disparity, 0)).offsets,
        known,
    )


def bench_flow():
    import cv2

    dis = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    deep = cv2.optflow.createOptFlow_DeepFlow()
    for name, frames, truth, known in _flow_pairs():
        grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
        contestants = {
            US: lambda frames=frames: nk.flow(*frames).offsets,
            "DeepFlow": functools.partial(deep.calc, *grey, None),
            "DIS": functools.partial(dis.calc, *grey, None),
        }
        timings = race(contestants, 1)
        ours, deep_error, dis_error = (
            np.linalg.norm(t.result - truth, axis=2)[known].mean() for t in timings.values()
        )
        quality = (
            f"error {ours:.3f} px; DeepFlow {deep_error:.3f}; DIS medium {dis_error:.3f}, in "
            f"{duration(timings.pop('DIS').seconds)}"
        )
        yield speed_row(f"`flow`, {name}", timings, 3, quality, ours < dis_error)


def bench_threads():
    photo = _photos(23)[0]
    noisy, costs, frames = _noisy(photo, 20), _guessed_costs(photo, 21), next(_flow_pairs())[1]
    jobs = {
        "`bilateral`, sigma_space 4": lambda n: nk.bilateral(photo, 4, threads=n),
        "`bilateral`, sigma_space 16": lambda n: nk.bilateral(photo, 16, threads=n),
        "`nl_means`": lambda n: nk.nl_means(noisy, threads=n),
        "Dense CRF, 21 labels": lambda n: _crf(photo, costs, n),
        "`flow`": lambda n: nk.flow(*frames, threads=n),
    }
    for work, run in jobs.items():
        yield threads_row(work, run)
