"""An object's parts, as found in a photo."""

import colorsys
from functools import partial

import attrs
import numpy as np
from PIL import Image, ImageDraw

from nearkin.arrays import Array
from nearkin.io.images import to_bytes, without_alpha
from nearkin.record import Record


@attrs.frozen(eq=False, repr=False)
class Detection(Record):
    """The best arrangement of a model's parts in one photo, whether or not the object is there.

    Attributes
    ----------
    score
        Up to 1, for a perfect copy. Half of it is for the parts' looks, and half for their layout.
    found
        Bool (n,): the parts that were placed. The other arrays hold NaN for the rest.
    centres, angles, scales
        (n, 2) as (x, y); (n,) radians from the x axis towards the y axis; (n,).
    corners
        (n, 4, 2): where each box's corners lie, from its top left, clockwise.
    likeness
        (n,): the mean of the correlations of each part's outline and of its texture.
    method
        The MRF solver that ran.
    """

    score: float
    names: tuple[str, ...] = attrs.field(repr=False)
    found: Array
    centres: Array
    angles: Array = attrs.field(repr=False)
    scales: Array = attrs.field(repr=False)
    corners: Array = attrs.field(repr=False)
    likeness: Array = attrs.field(repr=False)
    method: str
    _image: Array = attrs.field(repr=False)

    def draw(self) -> Image.Image:
        """Return the photo, with a named box round each part found."""
        pixels = np.atleast_3d(to_bytes(without_alpha(self._image)))
        if not pixels.size:
            return Image.new("RGB", (1, 1))
        picture = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy())
        pen, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 600))
        write = partial(pen.text, font_size=14 * unit, stroke_width=2 * unit, stroke_fill="black")
        for part in np.flatnonzero(self.found):
            colour = tuple(
                int(255 * c) for c in colorsys.hsv_to_rgb(part / len(self.found), 0.7, 1)
            )
            corners = self.corners[part]
            pen.line(corners[[0, 1, 2, 3, 0]].ravel().tolist(), colour, 2 * unit)
            write(tuple(corners[0] + 3 * unit), self.names[part], colour)
        write((8, 6), f"score {self.score:.2f}", "white")
        return picture
