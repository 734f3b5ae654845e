"""The rules for field solvers. Each check passes over the problems that a method declines."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nearkin.arrays import Array
from nearkin.context import Context
from nearkin.kinds.disparity import StereoProblem
from nearkin.kinds.fields import Field, PatchProblem
from nearkin.testing.motion import check_flow_behaves as check_flow_behaves
from nearkin.testing.motion import check_flow_frames as check_flow_frames
from nearkin.testing.motion import check_flow_shift as check_flow_shift
from nearkin.testing.subject import Subject, require, same


def _scene(height: int, width: int, channels: int = 3, seed: int = 0) -> Array:
    """Return bytes that, like a photo, change gradually but never repeat."""
    noise = np.random.default_rng(seed).normal(size=(height + 4, width + 4, channels))
    smooth = sliding_window_view(noise, (5, 5), (0, 1)).mean(axis=(3, 4))
    return np.asarray((128 + 200 * smooth + 4 * noise[2:-2, 2:-2]).clip(0, 255), np.uint8)


def true_costs(problem: PatchProblem) -> Array:
    """Return the cost of every match in a small problem, or infinity where it is not allowed.

    The axes are the source's rows and columns, then those of the target's whole patches.
    """
    size, half = problem.patch_size, problem.patch_size // 2
    a, b = (
        sliding_window_view(image.astype(np.float64), (size, size), (0, 1))
        for image in (problem.source, problem.target)
    )
    costs = np.stack([np.sqrt(np.square(row[:, None, None] - b).sum((3, 4, 5))) for row in a])
    y, x, to_y, to_x = np.ix_(*map(np.arange, costs.shape))
    dx, dy = abs(to_x - x), abs(to_y - y)
    if problem.search_range is not None:
        costs[(dx > problem.search_range[0]) | (dy > problem.search_range[1])] = np.inf
    if problem.exclusion_radius is not None:
        costs[np.maximum(dx, dy) <= problem.exclusion_radius] = np.inf
    if problem.target_mask is not None:
        costs[:, :, ~sliding_window_view(problem.target_mask, (size, size)).all((2, 3))] = np.inf
    costs = np.pad(costs, [(half, half), (half, half), (0, 0), (0, 0)], "edge")
    if problem.source_mask is not None:
        costs[~problem.source_mask] = np.inf
    return costs


def verify(problem: PatchProblem, field: Field) -> Array:
    """Require that a field obeys a small problem; return the true k least costs of each pixel."""
    height, width, k = *problem.source.shape[:2], problem.k or 1
    shape = (height, width, 2) if problem.k is None else (height, width, k, 2)
    require(field.offsets.shape == shape, f"offsets are {field.offsets.shape}; give {shape}")
    require(field.offsets.dtype == np.int32, "give the offsets of patches as integers")
    require(field.patch_size == problem.patch_size, "pass the problem's patch_size to the Field")
    require(field.costs is not None, "give the costs of the matches")
    costs = np.reshape(field.costs, (height, width, k))  # type: ignore[arg-type]
    valid, offsets = field.valid.reshape(costs.shape), field.offsets.reshape(*costs.shape, 2)
    truth = true_costs(problem)
    padded = np.pad(
        truth.reshape(height, width, -1), [(0, 0), (0, 0), (0, k)], constant_values=np.inf
    )
    least: Array = np.sort(padded)[..., :k]
    require(
        np.array_equal(valid, least < np.inf),
        "find k matches for each wanted pixel, or all that are allowed, and mark only those valid",
    )
    require(
        np.isinf(costs[~valid]).all() and not offsets[~valid].any(),
        "give a missing match offset 0 and infinite cost",
    )
    y, x, _ = np.nonzero(valid)
    half = problem.patch_size // 2
    to_x = x.clip(half, width - 1 - half) - half + offsets[valid][:, 0]
    to_y = y.clip(half, height - 1 - half) - half + offsets[valid][:, 1]
    inside = (to_x >= 0) & (to_x < truth.shape[3]) & (to_y >= 0) & (to_y < truth.shape[2])
    require(inside.all(), "a matched patch passes the target's border; match whole patches only")
    actual = truth[y, x, to_y, to_x]
    require(np.isfinite(actual).all(), "a match breaks the target mask, range or exclusion radius")
    require(
        np.allclose(costs[valid], actual, 1e-3, 1e-5 * actual.max(initial=0)),
        "each cost must be the Euclidean distance between the two patches",
    )
    require((costs[..., :-1] <= costs[..., 1:]).all(), "put each pixel's best match first")
    distinct = np.unique(np.ravel_multi_index((y, x, to_y, to_x), truth.shape))
    require(len(distinct) == len(x), "a pixel has the same match twice")
    return least


def _solved(subject: Subject, *problems: PatchProblem) -> Iterator[tuple[PatchProblem, Field]]:
    for problem in problems:
        if subject.accepts(problem):
            yield problem, subject.selection.run(problem, Context(threads=1), Field)


def check_patch_quality(subject: Subject) -> None:
    """Matches are whole patches, with true costs that are close to the least."""
    for problem, field in _solved(subject, PatchProblem(_scene(22, 27), _scene(25, 21, seed=1))):
        least = verify(problem, field)
        excess = np.mean(field.costs) / least.mean() - 1  # type: ignore[arg-type]
        require(excess < 0.15, f"its mean cost is {excess:.0%} over the least; search harder")


def check_patch_shift(subject: Subject) -> None:
    """A crop is found where it came from: offsets are (dx, dy), from the source to the target."""
    target = _scene(40, 46)
    for _, field in _solved(subject, PatchProblem(target[9:36, 4:40], target)):
        found = (field.offsets == (4, 9)).all(axis=2).mean()
        require(found > 0.9, f"only {found:.0%} of a crop got its true offset (dx, dy)")


def check_patch_constraints(subject: Subject) -> None:
    """Masks, the search range, the exclusion radius and k are honoured, alone and together."""
    a = _scene(17, 20)
    rows, columns = np.indices(a.shape[:2])
    island = (rows > 11) & (columns > 14)
    rules: list[dict[str, Any]] = [
        {"k": 4},
        {"source_mask": (rows % 16 == 0) | (columns == 9)},
        {"target_mask": (columns < 7) | (rows > 9)},
        {"exclusion_radius": 3},
        {"search_range": (4, 1)},
    ]
    rules += [{key: value for rule in rules[:n] for key, value in rule.items()} for n in (4, 5)]
    rules += [{"target_mask": island, "k": 3}, {"target_mask": island, "search_range": 5}]
    rules += [{"target_mask": rows < 0}, {"source_mask": rows < 0}, {"exclusion_radius": 12}]
    for problem, field in _solved(subject, *(PatchProblem(a, a, 5, **rule) for rule in rules)):
        verify(problem, field)


def check_patch_start(subject: Subject) -> None:
    """An allowed start is kept unless something beats it, and a wild one does no harm."""
    noise = np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)
    start = np.full((9, 9, 2), (50, 31))
    for _, field in _solved(subject, PatchProblem(noise[31:40, 50:59], noise, start=start)):
        require(np.array_equal(field.offsets, start), "it lost a perfect starting field")
    wild = PatchProblem(noise[:9, :9], noise[:12, :15], start=start * -1e12)
    for problem, field in _solved(subject, wild):
        verify(problem, field)


def check_patch_images(subject: Subject) -> None:
    """Any dtype, channel count and patch size works, and so do values far from the origin."""
    a, b = _scene(13, 15, 19), _scene(14, 12, 19, seed=1)
    problems = [
        PatchProblem(a[..., 0], b[..., 0], 1),
        PatchProblem(a[..., :2] > 128, b[..., :2] > 128, 3),
        PatchProblem(a[..., :4], b[..., :4], 11),
        PatchProblem(a[..., :3] * np.uint16(257), b[..., :3] * np.uint16(257)),
        PatchProblem(a, b),
        PatchProblem(a * np.float32(-1e25), b * np.float32(-1e25), 5),
        PatchProblem(a[..., :3] / 255 + 1e9, b[..., :3] / 255 + 1e9),
        PatchProblem(np.zeros((9, 9)), np.zeros((8, 30)), k=2),
    ]
    for problem, field in _solved(subject, *problems):
        verify(problem, field)


def check_patch_tiny_images(subject: Subject) -> None:
    """An image that is smaller than a patch gives no matches, and no error."""
    image = _scene(12, 12)
    pairs = (image[:3], image), (image, image[:, :6]), (image[:0], image), (image, image[:0])
    for problem, field in _solved(subject, *(PatchProblem(*pair) for pair in pairs)):
        require(field.valid.shape == problem.source.shape[:2], "give the field the source's size")
        require(not field.valid.any(), "mark every pixel invalid where no whole patch exists")


def check_patch_repeatability(subject: Subject) -> None:
    """One seed gives one field, whatever the threads or the layout of the arrays."""
    a, b = _scene(150, 36), _scene(22, 22, seed=1)
    problem = PatchProblem(a, b)
    if subject.accepts(problem):
        field = subject.behaves(
            lambda context: subject.selection.run(problem, context, Field), a, b
        )
        strided = PatchProblem(np.asfortranarray(a), b.repeat(2, axis=1)[:, ::2])
        require(
            not subject.selection.method.deterministic
            or same(field, subject.selection.run(strided, Context(seed=1), Field)),
            "the result depends on how the arrays lie in memory",
        )


def _disparities(subject: Subject, *problems: StereoProblem) -> Iterator[Array]:
    for problem in filter(subject.accepts, problems):
        field = subject.selection.run(problem, Context(threads=1), Field)
        shape = (*problem.left.shape[:2], 2)
        require(field.offsets.shape == shape, f"offsets are {field.offsets.shape}; give {shape}")
        require(field.stereo, "answer a stereo problem with Field.from_disparity")
        found = field.disparity
        require(
            ((found >= problem.min_disparity) & (found <= problem.max_disparity)).all(),
            "keep every disparity, guesses too, from min_disparity to max_disparity",
        )
        yield found


def check_stereo_shift(subject: Subject) -> None:
    """A shift is found at any dtype and sign: x of the left view matches x - disparity."""
    scene = _scene(40, 90)
    for shift, wide in ((5, scene), (5, scene[..., 0] / 255), (-3, scene * np.uint16(257))):
        problem = StereoProblem(
            wide[:, 10:74], wide[:, 10 + shift : 74 + shift], 12, min(2 * shift, 0)
        )
        for found in _disparities(subject, problem):
            share = (abs(found - shift) <= 0.5).mean()
            require(share > 0.75, f"only {share:.0%} of a shifted view got disparity {shift}")


def check_stereo_range(subject: Subject) -> None:
    """Disparities stay in range where the truth does not, and on blank or tiny views."""
    scene = _scene(20, 50)
    blanks = [np.zeros(shape) for shape in ((0, 5), (1, 1), (2, 30), (30, 3))]
    problems = [StereoProblem(blank, blank, 8) for blank in blanks]
    list(_disparities(subject, StereoProblem(scene[:, :40], scene[:, 1:41], 9, 4), *problems))


def check_stereo_repeatability(subject: Subject) -> None:
    """One seed gives one disparity map, and the views stay as they were."""
    scene = _scene(100, 50)
    left, right = scene[:, :46].copy(), scene[:, 4:].copy()
    problem = StereoProblem(left, right, 8)
    if subject.accepts(problem):
        subject.behaves(lambda context: subject.selection.run(problem, context, Field), left, right)
