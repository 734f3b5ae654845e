"""From the matches of patches to those of pixels."""

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t

from nearkin.simd.buffers cimport f32_data, i32_data, u8_data
from nearkin_plugins.kernels.patches cimport Search, as_search, place


def write_field(state, double unit, offsets, costs, int top, int bottom):
    """Fill some rows of (H, W, k, 2) offsets and (H, W, k) costs."""
    cdef Search search = as_search(state)
    cdef const uint8_t* mask = u8_data(state.problem.source_mask)
    cdef int32_t* pairs = i32_data(offsets)
    cdef float* distances = f32_data(costs)
    cdef int64_t height = costs.shape[0], width = costs.shape[1], half = search.layout.size // 2
    cdef int64_t x, y, rank, first, at, to
    cdef bint found
    with nogil:
        for y in range(top, bottom):
            for rank in range(search.k):
                first = place(&search, 0, min(max(y, half), height - 1 - half) - half, rank)
                for x in range(width):
                    at = first + min(max(x, half), width - 1 - half) - half
                    to = (y * width + x) * search.k + rank
                    found = search.costs[at] < INFINITY and (mask == NULL or mask[y * width + x])
                    pairs[2 * to] = search.dx[at] if found else 0
                    pairs[2 * to + 1] = search.dy[at] if found else 0
                    distances[to] = INFINITY
                    if found:
                        distances[to] = min(sqrtf(search.costs[at]) * unit, FLT_MAX)
