"""``nearkin compare``: extractors and matchers, side by side on the user's own pairs."""

import itertools
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nearkin as nk
from nearkin import dispatch
from nearkin.arrays import Array
from nearkin.io.files import existing_file
from nearkin.io.folders import PHOTO_SUFFIXES
from nearkin.io.images import as_image
from nearkin.io.tables import read_matrix, read_rows
from nearkin_plugins.two_view.job import match_images


class Pair(NamedTuple):
    """Two photos, and the true homography from the first to the second if it is known."""

    a: Path
    b: Path
    truth: Array | None


def read_pairs(path: Path) -> list[Pair]:
    """Return the pairs that a text file lists. Lines above the first pair are its heading."""
    pairs: list[Pair] = []
    for number, cells in read_rows(path):
        is_pair = sum(Path(cell).suffix.lower() in PHOTO_SUFFIXES for cell in cells[:2]) > 0
        if not is_pair and not pairs:
            continue
        if len(cells) not in (2, 3):
            raise nk.FormatError(
                f"{path}, line {number}: found {cells}; wanted two photos and maybe a homography. "
                "Separate names that have spaces with commas or tabs"
            )
        a, b, *truth = (existing_file(path.parent / cell) for cell in cells)
        pairs.append(Pair(a, b, read_matrix(truth[0], 3, 3) if truth else None))
    if not pairs:
        raise nk.FormatError(f"{path} lists no pair of photos")
    return pairs


def corner_error(found: Array | None, truth: Array, width: int, height: int) -> float:
    """Return the mean distance between where two homographies put an image's corners."""
    if found is None:
        return np.inf
    corners = np.array([[0, width - 1, width - 1, 0], [0, 0, height - 1, height - 1], [1, 1, 1, 1]])
    with np.errstate(all="ignore"):
        ours, theirs = (moved[:2] / moved[2] for moved in (found @ corners, truth @ corners))
        return float(np.fmin(np.hypot(*(ours - theirs)).mean(), np.inf))


def _trial(pair: Pair, model: str, methods: dict[str, str], context: nk.Context) -> dict[str, Any]:
    a, b = as_image(pair.a), as_image(pair.b)
    started = time.perf_counter()
    result = match_images(
        a, b, model, extractor=methods["extractor"], matcher=methods["matcher"], context=context
    )
    found = {"a": pair.a.name, "b": pair.b.name, **methods, "inliers": len(result)}
    found["seconds"] = round(time.perf_counter() - started, 4)
    if pair.truth is not None and model == "homography":
        found["error"] = corner_error(result.matrix, pair.truth, a.shape[1], a.shape[0])
    return found


def _summary(trials: list[dict[str, Any]]) -> dict[str, Any]:
    summary = {
        "matched": f"{sum(trial['inliers'] > 0 for trial in trials)}/{len(trials)}",
        "median inliers": statistics.median(trial["inliers"] for trial in trials),
        "median seconds": statistics.median(trial["seconds"] for trial in trials),
    }
    if errors := [trial["error"] for trial in trials if "error" in trial]:
        summary["median error"] = statistics.median(errors)
        summary["under 3 px"] = f"{sum(error < 3 for error in errors)}/{len(errors)}"
    return summary


def compare(
    pairs: Path,
    /,
    *,
    extractor: list[str] | None = None,
    matcher: list[str] | None = None,
    model: str | None = None,
    context: nk.Context,
) -> dict[str, Any]:
    """Run each extractor with each matcher on your own pairs: inliers, time and error.

    Times leave out reading the photos and a method's first call. The error is the mean distance,
    in pixels, between where the found and the true homography put the first photo's corners.

    Parameters
    ----------
    pairs
        A text or CSV file. Each line has two photos and, optionally, a text file of the 3x3
        homography from the first to the second. Paths are relative to the file.
    extractor
        An extractor to try. It can be repeated.
    matcher
        A matcher to try. It can be repeated.
    model
        By default homography if any is given, or else fundamental.
    """
    listed = read_pairs(pairs)
    model = model or ("homography" if any(p.truth is not None for p in listed) else "fundamental")
    chosen = {"extractor": extractor or ["auto"], "matcher": matcher or ["auto"]}
    for role, names in chosen.items():
        for name in names:
            dispatch.candidates(f"{role}s", name)
    details, summaries = [], []
    with context.task(
        "pairs", len(listed) * len(chosen["extractor"]) * len(chosen["matcher"])
    ) as task:
        quiet = nk.Context.of(context, progress=False)
        for combination in itertools.product(*chosen.values()):
            methods = dict(zip(chosen, combination))
            _trial(listed[0], model, methods, quiet)  # Loading code or weights is not timed.
            trials = []
            for pair in listed:
                trials.append(_trial(pair, model, methods, quiet))
                task.advance()
            details += trials
            summaries.append({**methods, **_summary(trials)})
    return {"model": model, "pairs": details, "summary": summaries}
