# Normalised correlation with templates of any shape, with neighbouring places in the lanes.
#
# Template t has the taps starts[t] to starts[t + 1]. A tap has an offset into a padded plane, and
# a weight for each plane. A template's weights in one plane have a mean of 0 and a length of 1.

from libc.stdint cimport int32_t, int64_t

from nearkin.simd.buffers cimport f32_data, i32_data, i64_data
from nearkin.simd.vector cimport (
    LANES32, less_f32, load_f32, max_f32, select_i32, splat_f32, splat_i32, sqrt_f32, store_f32,
    store_i32, vf32, vi32
)

cdef enum:
    PLANES = 2
    VECTORS = 2


cdef inline void _add_correlations(
    const float* plane, const int64_t* offsets, const float* weights, int64_t count, vf32* scores
) noexcept nogil:
    cdef vf32 dots[VECTORS]
    cdef vf32 sums[VECTORS]
    cdef vf32 squares[VECTORS]
    cdef vf32 values, spread
    cdef int64_t tap
    cdef int v
    for v in range(<int>VECTORS):
        dots[v] = sums[v] = squares[v] = splat_f32(0)
    for tap in range(count):
        for v in range(<int>VECTORS):
            values = load_f32(plane + offsets[tap] + v * LANES32)
            dots[v] = values * splat_f32(weights[tap]) + dots[v]
            squares[v] = values * values + squares[v]
            sums[v] += values
    for v in range(<int>VECTORS):
        spread = squares[v] - sums[v] * sums[v] * splat_f32(1.0 / count)
        # The floor keeps flat places, where the spread is mere rounding, from scoring.
        scores[v] += dots[v] / sqrt_f32(max_f32(spread, splat_f32(1e-5 * count)))


def correlate(planes, starts, offsets, weights, scores, turns, int64_t start, int64_t stop):
    """For some rows, find each place's best template, and its correlations summed over planes."""
    cdef float* source = f32_data(planes)
    cdef int64_t* first = i64_data(starts)
    cdef int64_t* offset = i64_data(offsets)
    cdef float* weight = f32_data(weights)
    cdef float* score = f32_data(scores)
    cdef int32_t* turn = i32_data(turns)
    cdef int64_t length = planes.shape[2], size = planes[0].size, width = scores.shape[1]
    cdef int64_t y, x, block, plane, taps = len(offsets)
    cdef int template, v, templates = len(starts) - 1
    cdef vf32 found[VECTORS]
    cdef vf32 best[VECTORS]
    cdef vi32 chosen[VECTORS]
    cdef vi32 better
    with nogil:
        for block in range(start * width // LANES32 // VECTORS, stop * width // LANES32 // VECTORS):
            y = block * VECTORS * LANES32 // width
            x = block * VECTORS * LANES32 % width
            for v in range(<int>VECTORS):
                best[v] = splat_f32(-PLANES)
                chosen[v] = splat_i32(0)
            for template in range(templates):
                for v in range(<int>VECTORS):
                    found[v] = splat_f32(0)
                for plane in range(<int>PLANES):
                    _add_correlations(
                        source + plane * size + y * length + x, offset + first[template],
                        weight + plane * taps + first[template],
                        first[template + 1] - first[template], found
                    )
                for v in range(<int>VECTORS):
                    better = less_f32(best[v], found[v])
                    chosen[v] = select_i32(better, splat_i32(template), chosen[v])
                    best[v] = max_f32(found[v], best[v])
            for v in range(<int>VECTORS):
                store_f32(score + y * width + x + v * LANES32, best[v])
                store_i32(turn + y * width + x + v * LANES32, chosen[v])
