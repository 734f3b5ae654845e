"""Vectors as codes that are quick to compare, with a bound on what the coding loses.

Bytes and bits are their own codes. Anything else is centred, scaled and rounded to bytes, or to
float32 where bytes are too coarse. ``_scan_coding.pxi`` has the formulas.
"""

import enum
import math
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, require_memory
from nearkin.context import Context
from nearkin.kinds.index.vectors import Metric
from nearkin_plugins.kernels import _scan
from nearkin_plugins.kernels.rows import dtype_code, metric_code

# Longer rows could overflow the int32 sums of byte products.
MOST_CODED_COLUMNS = 1 << 15
# Up to here, float32 codes cost little more than bytes, and leave far less to recheck.
_MOST_FLOAT_COLUMNS = 12
_ELEMENTS_AT_ONCE = 1 << 21
_FEWEST_ELEMENTS = 1 << 18


class Form(enum.IntEnum):
    """What the scan sums over the columns of two codes."""

    PRODUCTS = 0
    MINIMA = 1
    BITS = 2
    FLOAT_SQUARES = 3
    FLOAT_PRODUCTS = 4
    FLOAT_GAPS = 5
    UNCODED = 6


class Coding(NamedTuple):
    """Vectors, ready to scan. Make one with :func:`encode`.

    Attributes
    ----------
    metric, dtype
        Their codes, from ``rows.py``.
    centre, offsets
        float64 and float32 (dimension,): a code is ``(vector - centre) * unit + offsets``.
    scales
        The unit; then, over all rows, the largest rounding error, length and half-segment length.
    codes, biases
        (count, dimension), or None where the vectors serve; and float32 (count,).
    """

    vectors: Array
    metric: int
    dtype: int
    form: Form = Form.UNCODED
    centre: Array | None = None
    offsets: Array | None = None
    scales: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    codes: Array | None = None
    biases: Array | None = None

    @property
    def in_floats(self) -> bool:
        """Whether the codes are float32."""
        return Form.BITS < self.form < Form.UNCODED


def uncoded(vectors: Array, metric: Metric) -> Coding:
    """Return a coding under which the scan works out every true distance."""
    return Coding(vectors, metric_code(metric), dtype_code(vectors))


def form_for(metric: Metric, floats: bool) -> Form:
    """Return the form of the codes for a metric."""
    if metric == "hamming":
        return Form.BITS
    if floats:
        return {"dot": Form.FLOAT_PRODUCTS, "l1": Form.FLOAT_GAPS}.get(metric, Form.FLOAT_SQUARES)
    return Form.MINIMA if metric == "l1" else Form.PRODUCTS


def are_own_codes(vectors: Array, metric: Metric) -> bool:
    """Return whether byte codes would only repeat the vectors."""
    return vectors.itemsize == 1 and metric != "cosine"


def bytes_a_row(vectors: Array, metric: Metric) -> int:
    """Return the size of what :func:`encode` adds for each vector."""
    dimension = int(vectors.shape[1])
    if metric == "hamming" or dimension > MOST_CODED_COLUMNS:
        return 0
    if are_own_codes(vectors, metric):
        return 4
    return 4 + dimension * (4 if dimension <= _MOST_FLOAT_COLUMNS else 1)


def encode(vectors: Array, metric: Metric, context: Context, *, floats: bool = False) -> Coding:
    """Return the coding of one or more checked vectors; in float32 if ``floats`` asks for it.

    Vectors too long, large or small for any code are left uncoded.
    """
    coding = uncoded(vectors, metric)
    count, dimension = vectors.shape
    if dimension > MOST_CODED_COLUMNS:
        return coding
    if metric == "hamming":
        return coding._replace(form=Form.BITS)
    # Two pieces even for a few thousand rows, or coding would be the serial part of a search.
    step = min(_ELEMENTS_AT_ONCE, max(_FEWEST_ELEMENTS, vectors.size // 2))
    step = step // max(dimension, 32) + 1
    own = are_own_codes(vectors, metric)
    floats = floats or (not own and dimension <= _MOST_FLOAT_COLUMNS)
    if own:
        unit, centre = 1.0, vectors[:: count // 128 + 1].mean(axis=0).round()
        offsets = centre + (128 if vectors.dtype == np.int8 else 0)
    else:
        unit, centre, offsets = _fit(coding, step, context)
        if not 1e-150 < unit < 1e150:
            return coding
    codes = None
    if floats or not own:
        require_memory(vectors.size * (4 if floats else 1), "the codes of the vectors")
        codes = np.empty(vectors.shape, np.float32 if floats else np.uint8)
    coding = coding._replace(
        form=form_for(metric, floats),
        centre=centre,
        offsets=offsets.astype(np.float32),
        scales=(unit, 0.0, 0.0, 0.0),
        codes=codes,
        biases=np.empty(count, np.float32),
    )
    extremes = context.map_chunks(lambda a, b: _scan.encode(coding, a, b), count, step)
    return coding._replace(scales=(unit, *map(max, zip(*extremes))))


def _fit(coding: Coding, step: int, context: Context) -> tuple[float, Array, Array]:
    """Return the unit, centre and offsets that fit every column into a byte; a NaN unit if none."""
    vectors = coding.vectors
    ranges = np.array(
        context.map_chunks(
            lambda a, b: _scan.column_ranges(vectors[a:b], coding.dtype, coding.metric),
            len(vectors),
            step,
        )
    )
    low, high = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
    with np.errstate(all="ignore"):
        mean = ranges[:, 2].sum(axis=0) / len(vectors)
        centre = mean.clip(low, high)
        unit = 254 / (float((high - low).max()) or 254)
        return unit if np.isfinite(mean).all() else math.nan, centre, np.ceil((centre - low) * unit)
