"""The stereo problem: two rectified views of one scene."""

import attrs

from nearkin.arrays import Array
from nearkin.errors import InputError
from nearkin.io.images import ImageLike, as_image, without_alpha
from nearkin.options import convert
from nearkin.record import Record

LARGEST_DISPARITY = 1 << 20


def _as_view(image: ImageLike, name: str) -> Array:
    pixels = as_image(image, name)
    if pixels.ndim == 3 and pixels.shape[2] > 4:
        raise InputError(f"{name} has shape {pixels.shape}; wanted (H, W), or 1 to 4 channels last")
    return without_alpha(pixels) if pixels.ndim == 3 else pixels[..., None]


@attrs.frozen(eq=False, repr=False, init=False)
class StereoProblem(Record):
    """Pixel (x, y) of the left view is to be found at (x - disparity, y) in the right one.

    A solver answers with :meth:`Field.from_disparity`. It gives every pixel a disparity within the
    range, and marks as invalid those that are guesses, as where the right view cannot see them.

    Parameters
    ----------
    left, right
        Paths, Pillow images or arrays, of one height and width.
    max_disparity, min_disparity
        The range, with both ends. Either may be negative.

    Attributes
    ----------
    left, right
        (H, W, 1) or (H, W, 3), in their own dtypes.

    Examples
    --------
    >>> import numpy as np
    >>> StereoProblem(np.zeros((4, 9)), np.zeros((4, 9)), max_disparity=3).left.shape
    (4, 9, 1)
    """

    left: Array
    right: Array
    max_disparity: int
    min_disparity: int

    def __init__(
        self, left: ImageLike, right: ImageLike, max_disparity: int = 64, min_disparity: int = 0
    ) -> None:
        high = convert(max_disparity, int, "max_disparity")
        low = convert(min_disparity, int, "min_disparity")
        if not -LARGEST_DISPARITY <= low <= high <= LARGEST_DISPARITY:
            raise InputError(
                f"min_disparity is {low} and max_disparity is {high}; wanted them in that order, "
                f"and within {LARGEST_DISPARITY:,} of 0"
            )
        views = _as_view(left, "left"), _as_view(right, "right")
        if views[0].shape[:2] != views[1].shape[:2]:
            raise InputError(
                f"left has shape {views[0].shape[:2]} and right has {views[1].shape[:2]}; "
                "wanted a rectified pair of one size"
            )
        self.__attrs_init__(*views, high, low)
