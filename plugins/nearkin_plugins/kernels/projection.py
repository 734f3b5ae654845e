"""Linear maps to fewer dimensions: onto the principal axes, or onto random ones."""

import functools
import math
from typing import Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike

from nearkin.arrays import Array, aligned_empty, as_array, require_memory
from nearkin.context import Context
from nearkin.errors import InputError, TooLargeError
from nearkin.io import saved
from nearkin.io.files import PathLike
from nearkin.kinds.index.vectors import as_like, as_vectors
from nearkin.options import convert
from nearkin.progress import Progress
from nearkin.record import Record
from nearkin_plugins.kernels import _projection
from nearkin_plugins.kernels.rows import dtype_code

Axes = Literal["pca", "random"]

#: A factorisation cannot be interrupted, and its time grows with the cube of this.
MOST_AXES = 4096

_STRIP = 32
_PRODUCTS_AT_ONCE = 1 << 28
_SAMPLE_PER_COLUMN = 32
_SMALLEST_SAMPLE = 1 << 13
_SAMPLE_ELEMENTS = 1 << 25
# Longer vectors are first brought into a subspace, by iteration (Halko, Martinsson and Tropp 2011).
_MOST_DIRECT_COLUMNS = 1024
_SPARE_AXES = 32
_ITERATIONS = 3
# Variances under this share of the largest are rounding, which whitening must not blow up.
_NOISE = 1e-6


def _as_centre(centre: ArrayLike) -> Array:
    return as_array(centre, "centre", np.float64, ("dimension",))


def _as_matrix(matrix: ArrayLike) -> Array:
    return as_array(matrix, "matrix", np.float32, ("dimension", "axes"))


@attrs.frozen(eq=False, repr=False)
class Projection(Record):
    """The map ``(vector - centre) * unit @ matrix``. Make one with :func:`fit_projection`.

    Attributes
    ----------
    centre, matrix
        float64 (dimension,) and float32 (dimension, axes). Unless whitened, the columns are
        orthonormal, so no distance grows.
    unit
        1, unless whitening needs it to keep the matrix within float32.
    normalise
        Whether vectors are first scaled to length 1.
    """

    centre: Array = attrs.field(converter=_as_centre)
    matrix: Array = attrs.field(converter=_as_matrix)
    unit: float = attrs.field(default=1.0, converter=float)
    normalise: bool = attrs.field(default=False, converter=bool)

    def __attrs_post_init__(self) -> None:
        if not self.matrix.size or len(self.matrix) != len(self.centre):
            raise InputError(
                f"matrix has shape {self.matrix.shape}; wanted ({len(self.centre)}, axes)"
            )
        Record.__attrs_post_init__(self)

    @functools.cached_property
    def _strips(self) -> Array:
        dimension, axes = self.matrix.shape
        padded = np.pad(self.matrix, [(0, 0), (0, -axes % _STRIP)])
        strips = aligned_empty((padded.shape[1] // _STRIP, dimension, _STRIP), np.float32)
        strips[:] = padded.reshape(dimension, -1, _STRIP).swapaxes(0, 1)
        return strips

    def of_checked(self, vectors: Array) -> Array:
        """Return the image of a small batch of checked vectors, on this thread.

        Values too large for float32 come out as infinities or NaN.
        """
        padded = _projection.project(
            vectors, dtype_code(vectors), self.normalise, self.centre, self.unit, self._strips
        )
        return np.ascontiguousarray(padded[:, : self.matrix.shape[1]])

    def apply(
        self,
        vectors: ArrayLike,
        *,
        threads: int | None = None,
        progress: Progress | None = None,
        context: Context | None = None,
    ) -> Array:
        """Return the float32 (n, axes) image of (n, dimension) vectors."""
        context = Context.of(context, None, threads, progress)
        dimension, axes = self.matrix.shape
        array = as_like(vectors, "vectors", "l2", dimension, getattr(vectors, "dtype", np.float64))
        require_memory(len(array) * axes * 4, "the projected vectors")
        image = np.empty((len(array), axes), np.float32)

        def fill(start: int, stop: int) -> None:
            image[start:stop] = self.of_checked(array[start:stop])
            if not np.isfinite(image[start:stop]).all():
                raise InputError("vectors has values too large to project as float32; scale them")

        step = min(4096, _PRODUCTS_AT_ONCE // self.matrix.size + 48)
        context.map_chunks(fill, len(array), step, "projecting")
        return image

    def save(self, path: PathLike) -> None:
        """Write the projection to one file, for :func:`nearkin.load`."""
        arrays = {"centre": self.centre, "matrix": self.matrix}
        saved.write(path, "Projection", arrays, {"unit": self.unit, "normalise": self.normalise})

    @classmethod
    def restore(cls, contents: saved.Saved) -> "Projection":
        """Return the projection that a saved file holds."""
        return cls(contents.arrays["centre"], contents.arrays["matrix"], **contents.metadata)


def fit_projection(
    vectors: ArrayLike,
    dimension: int,
    *,
    axes: Axes = "pca",
    whiten: bool = False,
    centred: bool = True,
    normalise: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    context: Context | None = None,
) -> Projection:
    """Find a map to fewer dimensions, from a sample of the vectors.

    Parameters
    ----------
    vectors
        (n, columns).
    dimension
        The number of axes to keep, or all the columns if they are fewer.
    axes
        ``"pca"`` for those of most variance, in falling order; or ``"random"``.
    whiten
        Scale each axis to variance 1. One along which the vectors do not vary gives zeros.
    centred
        Take away the mean. Without that, the map keeps dot products as well as it can.
    normalise
        Scale each vector to length 1 first, as suits the cosine.

    Examples
    --------
    >>> fit_projection([[0, 0], [3, 4], [6, 8]], 1).apply([[6, 8]]).round(3)
    array([[5.]], dtype=float32)
    """
    context = Context.of(context, seed, threads, progress)
    array = as_vectors(vectors, "vectors", "l2")
    axes = convert(axes, Axes, "axes")
    count = min(convert(dimension, int, "dimension"), array.shape[1])
    if count < 1:
        raise InputError(f"dimension is {dimension}; wanted 1 or more")
    if count > MOST_AXES:
        raise TooLargeError(f"dimension is {count:,}; a projection has at most {MOST_AXES:,} axes")
    require_memory(array.shape[1] * (count + _SPARE_AXES) * 32, "the projection")
    rng = np.random.default_rng(context.seed)
    sample, centre, spread = _centred_sample(array, rng, centred, normalise)
    with Context.of(context, threads=1).blas():  # BLAS rounds differently on more threads.
        if axes == "random":
            matrix = _orthonormal(rng.standard_normal((array.shape[1], count), np.float32), context)
        else:
            matrix = _principal_axes(sample, count, rng, context)
    if not whiten:
        return Projection(centre, matrix, 1.0, normalise)
    image = Projection(np.zeros_like(centre), matrix).apply(sample, context=context)
    variances = np.square(image).sum(axis=0, dtype=np.float64) / max(len(sample), 1)
    real = variances > _NOISE * variances.max()
    gains = real / np.sqrt(np.where(real, variances, 1))
    return Projection(centre, matrix * gains, 1 / spread, normalise)


def project(projection: Projection, vectors: ArrayLike, *, context: Context | None = None) -> Array:
    """Return the image of the vectors: :meth:`Projection.apply`, for pipelines."""
    return projection.apply(vectors, context=context)


def _centred_sample(
    vectors: Array, rng: np.random.Generator, centred: bool, normalise: bool
) -> tuple[Array, Array, float]:
    """Return some rows as float32 ``(row - centre) / spread``, with that centre and spread."""
    count, columns = vectors.shape
    wanted = min(max(_SMALLEST_SAMPLE, _SAMPLE_PER_COLUMN * columns), _SAMPLE_ELEMENTS // columns)
    rows = np.sort(rng.choice(count, min(count, max(wanted, 256)), replace=False))
    sample = vectors[rows].astype(np.float64)
    with np.errstate(all="ignore"):
        if normalise:
            lengths = np.sqrt(np.einsum("ij,ij->i", sample, sample))[:, None]
            sample /= np.where(lengths > 0, lengths, 1)
        centre = sample.mean(axis=0) if centred and count else np.zeros(columns)
        sample -= centre
        spread = float(max(sample.max(initial=0), -sample.min(initial=0))) or 1.0
    if not 1e-150 < spread < 1e150:
        raise InputError("vectors has values too large or small to project; scale them")
    sample /= spread
    return sample.astype(np.float32), centre, spread


def _orthonormal(columns: Array, context: Context) -> Array:
    return np.asarray(context.wait_for(lambda: np.linalg.qr(columns))[0])


def _eigenvectors(matrix: Array, context: Context) -> Array:
    return np.asarray(context.wait_for(lambda: np.linalg.eigh(matrix))[1])


def _scatter(sample: Array, basis: Array | None, context: Context) -> Array:
    """Return ``sample.T @ sample @ basis``, in pieces short enough to be interrupted."""
    columns = sample.shape[1]
    total = np.zeros((columns, columns) if basis is None else basis.shape)
    step = max(256, math.ceil(16 * _PRODUCTS_AT_ONCE / total.size))
    for start in range(0, len(sample), step):
        context.check()
        part = sample[start : start + step]
        total += part.T @ (part if basis is None else part @ basis)
    return total


def _principal_axes(sample: Array, count: int, rng: np.random.Generator, context: Context) -> Array:
    columns = sample.shape[1]
    if columns <= max(_MOST_DIRECT_COLUMNS, count + _SPARE_AXES):
        axes = _eigenvectors(_scatter(sample, None, context), context)
    else:
        basis = rng.standard_normal((columns, count + _SPARE_AXES), np.float32)
        for _ in range(_ITERATIONS):
            basis = _orthonormal(_scatter(sample, basis, context).astype(np.float32), context)
        axes = basis @ _eigenvectors(basis.T @ _scatter(sample, basis, context), context)
    axes = axes[:, : -count - 1 : -1]
    # An eigenvector's sign is arbitrary: make its largest entry positive.
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)]))
