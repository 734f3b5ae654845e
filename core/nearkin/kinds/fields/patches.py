"""The problem of finding each patch of one image in another."""

from typing import Any

import attrs
import numpy as np

from nearkin.arrays import Array, as_array, as_numbers, require_memory
from nearkin.context import Context
from nearkin.errors import InputError, TooLargeError
from nearkin.io.images import ImageLike, as_image, as_mask, to_grey, white_level, without_alpha
from nearkin.kinds.fields.field import Field, FieldSolverChoice, solve_field
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record

MOST_MATCHES = 1024
MOST_PATCH_VALUES = 1 << 20
_PIXELS_AT_ONCE = 1 << 18
_FARTHEST = 1 << 29  # Beyond any image, and a sum of three still fits 32 bits.


def whole_patches(mask: Array, patch_size: int) -> Array:
    """Return which patches lie wholly in a bool (H, W) mask, by their top-left corners."""
    whole = np.empty([max(side - patch_size + 1, 0) for side in mask.shape], bool)
    rows = max(_PIXELS_AT_ONCE // (mask.shape[1] or 1), 4 * patch_size)
    for top in range(0, len(whole), rows):
        band, covered = mask[top : top + rows + patch_size - 1], 1
        while covered < patch_size:
            step = min(covered, patch_size - covered)
            band = band[step:] & band[:-step]
            band = band[:, step:] & band[:, :-step]
            covered += step
        whole[top : top + rows] = band
    return whole


def _with_channels(pixels: Array) -> Array:
    return pixels[..., None] if pixels.ndim == 2 else pixels


def comparable(a: Array, b: Array) -> tuple[Array, Array]:
    """Return two images as (H, W, C), with the same channels and in the units of the first."""
    a, b = _with_channels(a), _with_channels(b)
    if max(a.shape[2], b.shape[2]) > 4:
        if a.shape[2] != b.shape[2]:
            raise InputError(
                f"the images have {a.shape[2]} and {b.shape[2]} channels; wanted equal"
            )
        return a, b
    if a.shape[2] != b.shape[2]:
        a, b = without_alpha(a), without_alpha(b)
    if a.shape[2] > b.shape[2]:
        b = b.repeat(3, axis=2)
    elif a.shape[2] < b.shape[2]:
        grey = to_grey(b)[..., None]
        b = grey if b.dtype == np.uint8 else grey * np.float32(white_level(b))
    both_floats = a.dtype.kind == b.dtype.kind == "f"
    if a.dtype != b.dtype and not both_floats and white_level(a) != white_level(b):
        b = b * np.float32(white_level(a) / white_level(b))
    return np.ascontiguousarray(a), np.ascontiguousarray(b)


def _count(value: object, name: str, least: int) -> int:
    number: int = convert(value, int, name)
    if number < least:
        raise InputError(f"{name} is {number}; wanted {least} or more")
    return number


@attrs.frozen(eq=False, repr=False)
class PatchProblem(Record):
    """For each pixel of ``source``, find the patches of ``target`` nearest to the one around it.

    The cost of a match is the Euclidean distance between the two patches. Only whole patches are
    compared: a pixel within ``patch_size // 2`` of a border shares the offsets and costs of the
    nearest pixel whose patch fits. A missing match has offset 0 and infinite cost.

    Attributes
    ----------
    source, target
        (H, W, C) and (H', W', C).
    patch_size
        The side of a patch, which is odd.
    k
        None, or how many different matches each pixel gets, along an axis of their own.
    source_mask
        None, or bool (H, W): the pixels that want a match.
    target_mask
        None, or bool (H', W'): matched patches lie wholly where it is set.
    search_range
        None, or the largest (abs(dx), abs(dy)). One number stands for both.
    exclusion_radius
        None, or r: no match has both abs(dx) <= r and abs(dy) <= r.
    start
        None, or int32 (H, W, j, 2): offsets to start from. No result is worse than an allowed one.
    allowed
        None without a target mask; else which patches of the target lie in it, as bool
        (H' - patch_size + 1, W' - patch_size + 1), by their top-left corners.
    """

    source: Array
    target: Array
    patch_size: int = 7
    k: int | None = None
    source_mask: Array | None = None
    target_mask: Array | None = None
    search_range: tuple[int, int] | None = None
    exclusion_radius: int | None = None
    start: Array | None = None
    allowed: Array | None = attrs.field(default=None, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        source, target = comparable(as_image(self.source, "a"), as_image(self.target, "b"))
        size = _count(self.patch_size, "patch_size", 1)
        if size % 2 == 0:
            raise InputError(f"patch_size is {size}; wanted an odd number, as patches are centred")
        if size**2 * source.shape[2] > MOST_PATCH_VALUES:
            raise TooLargeError(
                f"a patch of {size} x {size} x {source.shape[2]} is past the limit of "
                f"{MOST_PATCH_VALUES:,} values"
            )
        checked: dict[str, Any] = {"source": source, "target": target, "patch_size": size}
        if self.k is not None:
            checked["k"] = _count(self.k, "k", 1)
            if self.k > MOST_MATCHES:
                raise TooLargeError(f"k is {self.k}; the limit is {MOST_MATCHES}")
        require_memory(16 * source[..., 0].size * checked.get("k", 1), "the field")
        if self.source_mask is not None:
            checked["source_mask"] = as_mask(self.source_mask, source.shape, "source_mask")
        if self.target_mask is not None:
            checked["target_mask"] = as_mask(self.target_mask, target.shape, "target_mask")
            checked["allowed"] = whole_patches(checked["target_mask"], size)
        if self.search_range is not None:
            checked["search_range"] = _as_range(self.search_range)
        if self.exclusion_radius is not None:
            radius = _count(self.exclusion_radius, "exclusion_radius", 0)
            checked["exclusion_radius"] = min(radius, _FARTHEST)
        if self.start is not None:
            checked["start"] = _as_start(self.start, source.shape)
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        Record.__attrs_post_init__(self)


def _as_range(value: Any) -> tuple[int, ...]:
    pair = value if np.ndim(value) else (value, value)
    if len(pair) != 2:
        raise InputError(
            f"search_range is {value!r}; wanted one number, or one for x and one for y"
        )
    return tuple(min(_count(side, "search_range", 0), _FARTHEST) for side in pair)


def _as_start(start: Field | Array, shape: tuple[int, ...]) -> Array:
    offsets = start.offsets if isinstance(start, Field) else as_numbers(start, "start")
    axes: tuple[int | str, ...] = (*shape[:2], "k", 2) if offsets.ndim == 4 else (*shape[:2], 2)
    offsets = as_array(offsets, "start", None, axes)
    if offsets.dtype != np.int32:
        offsets = np.rint(offsets, dtype=np.promote_types(offsets.dtype, np.float32))
    offsets = offsets.clip(-_FARTHEST, _FARTHEST).astype(np.int32, copy=False)
    return offsets if offsets.ndim == 4 else offsets[:, :, None]


def match_patches(
    a: ImageLike,
    b: ImageLike,
    *,
    patch_size: int = 7,
    k: int | None = None,
    source_mask: ImageLike | None = None,
    target_mask: ImageLike | None = None,
    search_range: int | tuple[int, int] | None = None,
    exclusion_radius: int | None = None,
    start: Field | Array | None = None,
    method: FieldSolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Field:
    """Find, for the patch around each pixel of ``a``, the most similar patch of ``b``.

    Costs are Euclidean distances between patches. Only whole patches are compared, so a pixel near
    a border shares the match of the nearest pixel whose patch fits.

    Parameters
    ----------
    a, b
        Paths, Pillow images, or (H, W) or (H, W, C) arrays with any number of channels. Their
        sizes may differ.
    patch_size
        The side of a patch; odd.
    k
        Find this many matches for each pixel, and give offsets as (H, W, k, 2).
    source_mask
        The pixels of ``a`` that want a match.
    target_mask
        The pixels of ``b`` that matched patches may cover.
    search_range
        The largest offset along either axis, or a pair for x and y.
    exclusion_radius
        Offsets no larger than this along both axes are ruled out, to match an image to itself.
    start
        A field, or (H, W, 2) or (H, W, k, 2) offsets, to improve on.

    Examples
    --------
    >>> b = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    >>> match_patches(b[5:, 2:], b).offsets[10, 10].tolist()
    [2, 5]
    """
    context = Context.of(context, seed, threads, progress)
    given: list[Any] = [a, b, patch_size, k, source_mask, target_mask, search_range]
    given += [exclusion_radius, start]
    problem = PatchProblem(*given)
    return solve_field(problem, method, context, options)
