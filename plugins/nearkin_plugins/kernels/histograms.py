"""Additive kernels, which compare two histograms bin by bin."""

from typing import Literal, TypeAlias, get_args

import numpy as np

import nearkin as nk
from nearkin.arrays import Array, require_memory
from nearkin_plugins.kernels import _signatures

#: The sum over the bins of ``a b``, of ``min(a, b)``, or of ``2 a b / (a + b)``.
Kernel: TypeAlias = Literal["linear", "intersection", "chi2"]
KERNELS: tuple[Kernel, ...] = get_args(Kernel)

_ROWS_AT_ONCE = 64
_CACHED_VALUES = 1 << 17


def gram(a: Array, b: Array, kernel: Kernel, context: nk.Context) -> Array:
    """Return the kernel of each row of ``a`` with each of ``b``. All three are float32."""
    if a.shape[1] != b.shape[1]:
        raise nk.InputError(f"the histograms have {a.shape[1]} and {b.shape[1]} bins")
    require_memory(4 * len(a) * len(b), "the kernel matrix")
    scores = np.empty((len(a), len(b)), np.float32)
    step = max(1, _CACHED_VALUES // a.shape[1])

    def fill(start: int, stop: int) -> None:
        for first in range(0, len(b), step):
            context.check()
            others = b[first : first + step]
            block = np.empty((stop - start, len(others)), np.float32)
            _signatures.compare_histograms(a[start:stop], others, KERNELS.index(kernel), block)
            scores[start:stop, first : first + step] = block

    context.map_chunks(fill, len(a), _ROWS_AT_ONCE)
    return scores
