"""The problem of optical flow: where each pixel of one frame has gone in the next."""

from typing import Any

import attrs

from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin.io.images import ImageLike, as_image
from nearkin.kinds.fields import Field, FieldSolverChoice, solve_field
from nearkin.kinds.fields.patches import comparable
from nearkin.progress import Progress
from nearkin.record import Record


@attrs.frozen(eq=False, repr=False)
class FlowProblem(Record):
    """Find the motion of every pixel of ``source``, to a fraction of a pixel.

    A solver gives float32 offsets (H, W, 2), all finite. Where a pixel is hidden in ``target`` or
    leaves it, the offset is a guess, which the solver may mark as not valid.

    Attributes
    ----------
    source, target
        Two frames of one size, as (H, W, C), with the same channels and units.
    """

    source: Array
    target: Array

    def __attrs_post_init__(self) -> None:
        a, b = as_image(self.source, "a"), as_image(self.target, "b")
        if a.shape[:2] != b.shape[:2]:
            raise InputError(f"a is {a.shape[:2]} pixels and b is {b.shape[:2]}; wanted one size")
        require_memory(16 * a.shape[0] * a.shape[1], "the field")
        for name, frame in zip(("source", "target"), comparable(a, b)):
            object.__setattr__(self, name, frame)
        Record.__attrs_post_init__(self)


def flow(
    a: ImageLike,
    b: ImageLike,
    *,
    method: FieldSolverChoice = "auto",
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
    **options: Any,
) -> Field:
    """Find the optical flow: pixel (x, y) of ``a`` has moved to (x, y) + offset in ``b``.

    Parameters
    ----------
    a, b
        Two frames of one size: paths, Pillow images, or (H, W) or (H, W, C) arrays.

    Returns
    -------
    Field
        With float32 offsets for every pixel. ``valid`` is False where an offset was filled in from
        its surroundings, as where the pixel is hidden in ``b``.

    Examples
    --------
    >>> scene = np.random.default_rng(0).integers(0, 256, (40, 40)).repeat(2, 0).repeat(2, 1)
    >>> flow(scene[2:, 4:], scene[:-2, :-4]).offsets[30, 30].round().tolist()
    [4.0, 2.0]
    """
    context = Context.of(context, seed, threads, progress)
    frames: tuple[Any, Any] = a, b
    return solve_field(FlowProblem(*frames), method, context, options)
