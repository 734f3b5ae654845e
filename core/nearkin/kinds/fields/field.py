"""The result of every field solver."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import attrs
import numpy as np
from PIL import Image

from nearkin import dispatch, registry
from nearkin.arrays import Array, as_array, as_numbers
from nearkin.context import Context
from nearkin.dispatch import Choice, Role
from nearkin.errors import InputError
from nearkin.io import flo
from nearkin.io.files import PathLike
from nearkin.io.images import ImageLike, write_image
from nearkin.kinds.fields import pictures
from nearkin.method import resolve
from nearkin.options import convert
from nearkin.record import Record

FieldSolverChoice = Annotated[Choice, Role("field_solvers")]


@attrs.frozen(eq=False, repr=False)
class Field(Record):
    """A match for each pixel: (x, y) of the first image matches (x, y) + offset in the second.

    Attributes
    ----------
    offsets
        (H, W, 2) as (dx, dy), or (H, W, k, 2) with the best match first; int32 or float32.
    costs
        None, or float32 (H, W) or (H, W, k). Infinite where a pixel has no match at all.
    valid
        Bool, shaped like ``costs``. False where a pixel has no match, or where its offset is a
        guess, because the pixel is occluded or failed a check.
    method
        The solver that ran.
    patch_size
        The side of the patches that were matched.
    stereo
        Whether the offsets are disparities, and are drawn as such.

    Examples
    --------
    >>> Field(np.full((4, 6, 2), [-3, 0])).disparity[0, 0].item()
    3
    """

    offsets: Array
    costs: Array | None = None
    valid: Array = attrs.field(default=None, repr=False)
    method: str = ""
    patch_size: int = attrs.field(default=1, kw_only=True, repr=False)
    stereo: bool = attrs.field(default=False, kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        given = as_numbers(self.offsets, "offsets")
        dtype = np.float32 if given.dtype.kind == "f" else np.int32
        axes = ("H", "W", "k") if given.ndim == 4 else ("H", "W")
        object.__setattr__(self, "offsets", as_array(given, "offsets", dtype, (*axes, 2)))
        shape = given.shape[:-1]
        if self.costs is not None:
            costs = as_array(self.costs, "costs", np.float32, shape, infinite=True)
            object.__setattr__(self, "costs", costs)
        valid = self._known() if self.valid is None else as_array(self.valid, "valid", bool, shape)
        object.__setattr__(self, "valid", valid)
        Record.__attrs_post_init__(self)

    def _known(self) -> Array:
        return np.ones(self.offsets.shape[:-1], bool) if self.costs is None else self.costs < np.inf

    @classmethod
    def from_disparity(
        cls, disparity: Array, costs: Array | None = None, valid: Array | None = None
    ) -> "Field":
        """Return the stereo field in which x of the left image matches x - disparity."""
        disparity = as_array(disparity, "disparity", np.float32, ("H", "W"))
        offsets = np.zeros((*disparity.shape, 2), np.float32)
        np.subtract(0, disparity, out=offsets[..., 0])
        return cls(offsets, costs, valid, stereo=True)  # type: ignore[arg-type]

    @property
    def disparity(self) -> Array:
        """Minus the x offsets: (H, W), or (H, W, k)."""
        return 0 - self.offsets[..., 0]

    @property
    def best(self) -> "Field":
        """The field of each pixel's best match alone, with offsets (H, W, 2)."""
        if self.offsets.ndim == 3:
            return self
        costs = None if self.costs is None else self.costs[:, :, 0]
        return attrs.evolve(
            self, offsets=self.offsets[:, :, 0], costs=costs, valid=self.valid[:, :, 0]
        )

    def cross_check(self, backward: "Field", tolerance: float = 1.0) -> "Field":
        """Return this field, valid only where ``backward`` leads back to the pixel.

        Parameters
        ----------
        backward
            The field from the second image to the first. It is read at the nearest pixel.
        tolerance
            How far from its start the round trip may end, in pixels.
        """
        if not isinstance(backward, Field):
            raise InputError(f"backward is {type(backward).__name__}; wanted a Field")
        if convert(tolerance, float, "tolerance") < 0:
            raise InputError(f"tolerance is {tolerance}; wanted 0 or more")
        backward = backward.best
        height, width = backward.valid.shape
        if not backward.valid.size:
            return self.replace(valid=np.zeros_like(self.valid))
        grid: tuple[Array, ...] = np.indices(self.valid.shape, np.float32, sparse=True)
        rows, columns = grid[:2]
        dx, dy = np.moveaxis(self.offsets.astype(np.float32, copy=False), -1, 0)
        x, y = np.rint(columns + dx), np.rint(rows + dy)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        at = y.clip(0, height - 1).astype(np.intp) * width + x.clip(0, width - 1).astype(np.intp)
        back = backward.offsets.reshape(-1, 2).take(at, axis=0).astype(np.float32, copy=False)
        returns = np.square(dx + back[..., 0]) + np.square(dy + back[..., 1]) <= tolerance**2
        return self.replace(valid=self.valid & inside & returns & backward.valid.take(at))

    def reconstruct(self, image: ImageLike, *, threads: int | None = None) -> Array:
        """Return the first image, rebuilt from ``image``, the second, by voting.

        Each pixel is the mean of what the valid matches whose patches cover it have there, or 0 if
        there are none. Offsets are rounded to whole pixels.
        """
        vote = resolve(registry.current().find("steps", "reconstruct").run)
        rebuilt: Array = vote(self, image, threads=threads)
        return rebuilt

    def draw(self, scale: float | None = None) -> Image.Image:
        """Return a picture: a colour wheel, or for stereo, shades from blue (far) to yellow (near).

        On the wheel, right is red, down yellow-green, left cyan, up violet, and no offset white.
        Pixels with no match are black. ``scale`` is the length that gets the strongest colour.
        """
        if scale is not None and not 0 < convert(scale, float, "scale") < np.inf:
            raise InputError(f"scale is {scale}; wanted a positive length")
        best = self.best
        if self.stereo:
            return pictures.disparity_picture(best.disparity, best._known(), scale)
        return pictures.colour_wheel(best.offsets, best._known(), scale)

    def save(self, path: PathLike, *, only_valid: bool = False) -> None:
        """Write the best offsets (``.flo``) or disparities (``.pfm``), or else a picture.

        Pixels with no match are written as unknown; with ``only_valid``, so are the guesses.
        """
        best = self.best
        known = best.valid if only_valid else best._known()
        suffix = Path(path).suffix.lower()
        if suffix == ".flo":
            flo.write_flo(path, np.where(known[..., None], best.offsets, np.inf))
        elif suffix == ".pfm":
            flo.write_pfm(path, np.where(known, best.disparity, np.inf))
        else:
            write_image(path, best.replace(costs=np.where(known, 0, np.inf)).draw())

    @classmethod
    def read(cls, path: PathLike) -> "Field":
        """Return the field in a ``.flo`` or ``.pfm`` file. Costs are 0, or infinite if unknown."""
        if Path(path).suffix.lower() == ".pfm":
            disparity = flo.read_pfm(path)
            known = np.isfinite(disparity)
            return cls.from_disparity(np.where(known, disparity, 0), np.where(known, 0, np.inf))
        offsets = flo.read_flo(path)
        known = np.isfinite(offsets[..., 0]) & np.isfinite(offsets[..., 1])
        offsets[~known] = 0
        return cls(offsets, np.where(known, 0, np.inf))


def solve_field(
    problem: object, method: Choice, context: Context, options: Mapping[str, Any] | None = None
) -> Field:
    """Return the field that the chosen solver finds for a patch, stereo or flow problem."""
    solver = dispatch.select("field_solvers", method, problem, options)
    return solver.run(problem, context, Field).replace(method=solver.name)
