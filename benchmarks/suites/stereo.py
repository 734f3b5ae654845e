"""Stereo.

From two colour arrays to disparities, over the same range. The peer is OpenCV's SGBM in its 3-way
mode with blocks of 3, which is its fastest mode and had the fewest bad pixels overall of the 16
settings tried. Its views are padded so that it answers along the left border, and its gaps are
filled from the background; neither is timed. A pixel is bad if it is visible in both views and off
by over 1, as delivered. The truth of tsukuba is whole and that of teddy is in quarters, as our
output is, so the figures are also given with both sides rounded to whole pixels. The constants of
`stereo` were chosen on these same four pairs.
"""

from functools import partial

import numpy as np

import nearkin as nk
from benchmarks import stereo_pairs
from benchmarks.harness import US, Row, data, duration, race, threads_row

PEERS = ["opencv-contrib-python-headless"]


def _ours(pair, threads=None):
    return nk.stereo(pair.left, pair.right, pair.labels - 1, threads=threads).disparity


def bench_pairs():
    import cv2

    for name in ("tsukuba", "teddy", "venus", "motorcycle"):
        pair = stereo_pairs.pair(data(), name)
        peer = stereo_pairs.sgbm(pair, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
        ours, theirs = race({US: partial(_ours, pair), "SGBM": peer}, rounds=3).values()
        maps = ours.result, stereo_pairs.filled(theirs.result)
        bad, rounded = (
            [pair.bad(change(found)) for found in maps] for change in (np.array, np.rint)
        )
        slower = ours.seconds / theirs.seconds
        yield Row(
            f"`stereo`, {name}",
            f"**{bad[0]:.2f}%** bad against SGBM's {bad[1]:.2f}%, in {slower:.1f}x its time "
            f"({duration(ours.seconds)} against {duration(theirs.seconds)})",
            f"rounded: {rounded[0]:.2f}% against {rounded[1]:.2f}%",
            "2/3 of them, within 10x",
            bool(bad[0] <= 2 / 3 * bad[1] and slower <= 10),
        )


def bench_threads():
    yield threads_row(
        "`stereo`, motorcycle", partial(_ours, stereo_pairs.pair(data(), "motorcycle"))
    )
