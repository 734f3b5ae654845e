"""The fully connected CRF with Gaussian edges (Krähenbühl and Koltun 2011)."""

import math
from typing import ClassVar, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, as_array
from nearkin.context import Context
from nearkin.errors import InputError
from nearkin.io.images import ImageLike, as_image, white_level, without_alpha
from nearkin.kinds import crf_inputs
from nearkin.kinds.filters import Filter, build_filter
from nearkin.kinds.mrf.costs import as_costs
from nearkin.kinds.mrf.inference import Model
from nearkin.kinds.positions import Positions, Sigma, as_scales
from nearkin.options import convert
from nearkin.record import Record

HEAVIEST = 1e12  # of weights and compatibilities, so that messages stay finite
_LABELS_AT_ONCE = 8


@attrs.frozen(eq=False, repr=False)
class Kernel(Record):
    """Sites i and j with labels a and b cost ``weight * k(i, j) * compatibility[a, b]``.

    Attributes
    ----------
    positions
        They define ``k(i, j) = exp(-|p_i - p_j|^2 / 2)``.
    compatibility
        Symmetric (L, L), or None for Potts: 1 where the labels differ.
    normalize
        Whether ``k(i, j)`` is divided by the roots of the two sites' sums over all sites.
    """

    positions: Positions
    weight: float
    compatibility: Array | None
    normalize: bool

    def scales(self, built: Filter, context: Context) -> Array:
        """Return the factor, float32 (n,), that each site brings to its ``k(i, j)``."""
        ones = np.ones((len(self.positions), 1), np.float32)
        if not self.normalize:
            return ones[:, 0]
        sums = np.empty_like(ones)
        built.sums(ones, sums, context)
        np.divide(ones, np.sqrt(sums, out=sums), out=sums)
        return sums[:, 0]


@attrs.frozen(eq=False, repr=False, init=False)
class DenseCRF(Model):
    """Costs on sites, and on every pair of sites by how near their features are.

    The energy is the sum of the unary costs and of each kernel's costs over all pairs. Start from
    :meth:`from_image`, or from costs alone, and add kernels with :meth:`with_kernel`.

    Parameters
    ----------
    unary
        (..., L): the sites in any shape, then the labels. A cost may be infinite.

    Examples
    --------
    >>> from nearkin import infer
    >>> crf = DenseCRF([[0, 4], [1, 0], [0, 4]]).with_kernel([0.0, 0.1, 0.2], weight=6)
    >>> infer(crf).labels.tolist()
    [0, 0, 0]
    """

    costly_energy: ClassVar[bool] = True

    unary: Array
    kernels: tuple[Kernel, ...]

    def __init__(self, unary: ArrayLike) -> None:
        costs = as_costs(unary, "unary", None)
        if costs.ndim < 2 or not costs.shape[-1]:
            raise InputError(f"unary has shape {costs.shape}; wanted (..., L), with L > 0")
        self.__attrs_init__(costs.astype(np.result_type(costs, np.float32), copy=False), ())

    @classmethod
    def from_image(
        cls,
        image: ImageLike,
        *,
        unary: ArrayLike | None = None,
        probabilities: ImageLike | ArrayLike | None = None,
        logits: ArrayLike | None = None,
        labels: ImageLike | ArrayLike | None = None,
        label_axis: int | None = None,
        confidence: float = 0.7,
        label_count: int | None = None,
        unknown: int | None = None,
        smooth_sigma: Sigma = 3.0,
        smooth_weight: float = 3.0,
        space_sigma: Sigma = 80.0,
        color_sigma: Sigma | None = None,
        color_weight: float = 10.0,
        compatibility: ArrayLike | None = None,
    ) -> Self:
        """Return the usual model for a photo: a kernel on position, and one on colour too.

        Parameters
        ----------
        image
            A path, a Pillow image, or an (H, W) or (H, W, C) array.
        unary, probabilities, logits, labels
            Exactly one. Scores are (H, W, L) or (L, H, W), or a single map for label 1 of two.
            Labels are (H, W) integers, negative where unknown, or a painted picture. Any of them
            may have another size than the image, and is then resized.
        label_axis
            The scores' axis of labels, if their shape leaves it in doubt.
        confidence, label_count, unknown
            For ``labels``: how likely each is to be right; L; and a value that means unknown.
        smooth_sigma, smooth_weight
            The kernel on position alone, in pixels.
        space_sigma, color_sigma, color_weight
            The kernel on position and colour, in pixels and the image's own units. By default
            ``color_sigma`` is 13 where white is 255.
        compatibility
            (L, L) costs of pairs of labels, in place of Potts.
        """
        pixels = without_alpha(as_image(image))
        size = pixels.shape[:2]
        if sum(given is not None for given in (unary, probabilities, logits, labels)) != 1:
            raise InputError("give exactly one of unary=, probabilities=, logits= and labels=")
        if unary is not None:
            costs = crf_inputs.from_costs(unary, size, label_axis)
        elif probabilities is not None:
            costs = crf_inputs.from_probabilities(probabilities, size, label_axis)
        elif logits is not None:
            costs = crf_inputs.from_logits(logits, size, label_axis)
        elif labels is not None:
            costs = crf_inputs.from_labels(labels, size, confidence, label_count, unknown)
        if color_sigma is None:
            color_sigma = 13 / 255 * white_level(pixels)
        as_scales(smooth_sigma, "smooth_sigma", 2)
        as_scales(space_sigma, "space_sigma", 2)
        as_scales(color_sigma, "color_sigma", math.prod(pixels.shape[2:]))
        model = cls.__new__(cls)
        model.__attrs_init__(costs, ())
        return model.with_kernel(
            Positions.grid(size, smooth_sigma), smooth_weight, compatibility
        ).with_kernel(
            Positions.grid(size, space_sigma, pixels, color_sigma), color_weight, compatibility
        )

    def with_kernel(
        self,
        positions: Positions | ArrayLike,
        weight: float = 1.0,
        compatibility: ArrayLike | None = None,
        *,
        normalize: bool = True,
    ) -> Self:
        """Return this model with one more kernel.

        Parameters
        ----------
        positions
            Features in sigmas, (n, d) or (*shape, d); or :meth:`Positions.grid`.
        weight, compatibility
            The cost of two different labels; or a factor on (L, L) costs, which are made symmetric.
        normalize
            Whether to divide the kernel by the roots of both sites' sums.
        """
        points = Positions.of(positions)
        if points.shape not in (self.shape, (math.prod(self.shape),)):
            raise InputError(f"positions are for {points.shape} sites; wanted {self.shape}")
        weight = convert(weight, float, "weight")
        table = None
        if compatibility is not None:
            table = as_array(compatibility, "compatibility", np.float64, [self.label_count] * 2)
            table = table / 2 + table.T / 2
        if not abs(weight) * (1 if table is None else float(np.abs(table).max())) <= HEAVIEST:
            raise InputError(f"weight is {weight}; wanted pairwise costs of at most {HEAVIEST:g}")
        kernel = Kernel(points, weight, table, convert(normalize, bool, "normalize"))
        return self.replace(kernels=(*self.kernels, kernel)) if weight else self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a labelling."""
        return self.unary.shape[:-1]

    @property
    def label_count(self) -> int:
        """L."""
        return int(self.unary.shape[-1])

    def energy(self, labels: ArrayLike) -> float:
        """Return the total cost of a labelling, as nearly as the automatic filters give it."""
        chosen = as_array(labels, "labels", np.int32, self.shape).ravel()
        if not chosen.size:
            return 0.0
        if chosen.min() < 0 or chosen.max() >= self.label_count:
            raise InputError(
                f"labels run from {chosen.min()} to {chosen.max()}; "
                f"wanted 0 to {self.label_count - 1}"
            )
        costs = np.take_along_axis(self.unary.reshape(len(chosen), -1), chosen[:, None], axis=1)
        pairs = sum(self._pair_energy(kernel, chosen) for kernel in self.kernels)
        return float(costs.sum(dtype=np.float64) + pairs)

    def _pair_energy(self, kernel: Kernel, chosen: Array) -> float:
        context = Context()
        used = np.flatnonzero(np.bincount(chosen))
        built = build_filter(kernel.positions, normalize=kernel.normalize, channels=len(used))
        scales = kernel.scales(built, context)[:, None]
        total = 0.0
        for start in range(0, len(used), _LABELS_AT_ONCE):
            some = used[start : start + _LABELS_AT_ONCE]
            members = (chosen[:, None] == some) * scales
            near = np.empty_like(members)
            built.sums(members, near, context)
            near *= scales
            if kernel.compatibility is None:
                near *= members == 0
            else:
                near *= kernel.compatibility[:, some].astype(np.float32)[chosen]
                # No site is its own neighbour.
                own = kernel.compatibility[some, some] @ np.square(members).sum(0, np.float64)
                total -= float(own)
            total += float(near.sum(dtype=np.float64))
        return kernel.weight * total / 2
