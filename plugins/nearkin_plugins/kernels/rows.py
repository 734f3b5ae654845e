"""The numbers by which kernels know metrics and dtypes; ``distances.pxd`` names them."""

import numpy as np

from nearkin.arrays import Array
from nearkin.kinds.index.vectors import DTYPES, METRICS, Metric

_DTYPE_CODES: dict[np.dtype[np.generic], int] = {d: code for code, d in enumerate(DTYPES)}


def metric_code(metric: Metric) -> int:
    """Return the code of a metric."""
    return METRICS.index(metric)


def dtype_code(vectors: Array) -> int:
    """Return the code of an array's dtype."""
    return _DTYPE_CODES[vectors.dtype]
