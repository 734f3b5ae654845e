# Sums of values under Gaussian weights, from runs of sources to blocks of queries.
#
# Points are rows of floats, in one of the forms that gauss.py describes.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data, i32_data
from nearkin.simd.maths cimport exp_f32
from nearkin.simd.vector cimport LANES32, vf32
from nearkin_plugins.kernels.rough_exp cimport rough_exp, rough_unit, rough_zero

cdef enum:
    BLOCK = 32
    GROUP = 4  # sources in flight

cdef enum:
    PLAIN
    SPLIT
    LIFTED


cdef inline vf32 weight_of(vf32 squared) noexcept nogil:
    """Gives 0 past 11 sigmas, which keeps products clear of denormal numbers."""
    cdef vf32 limit = v.splat_f32(121)
    return v.select_f32(
        v.less_f32(squared, limit),
        exp_f32(v.min_f32(squared, limit) * v.splat_f32(-0.5)),
        v.splat_f32(0),
    )


cdef inline vf32 rough_weight_of(vf32 exponent) noexcept nogil:
    cdef vf32 weight = rough_exp(exponent * v.splat_f32(rough_unit()) + v.splat_f32(rough_zero()))
    return v.select_f32(v.less_f32(v.splat_f32(-60.5), exponent), weight, v.splat_f32(0))


cdef inline void add_group(
    const float* queries, const float* sources, int64_t size, int64_t dimension, int form,
    const float* values, int64_t channels, float factor, float* sums
) noexcept nogil:
    """Adds GROUP sources to two vectors of queries; those and the sums have BLOCK to a row."""
    cdef vf32 total[GROUP][2]
    cdef vf32 step
    cdef int64_t j, c
    cdef int s, half
    for s in range(GROUP):
        for half in range(2):
            total[s][half] = v.splat_f32(0)
    for j in range(dimension):
        for s in range(GROUP):
            for half in range(2):
                step = v.load_f32(queries + j * BLOCK + half * LANES32)
                if form == LIFTED:
                    total[s][half] += step * v.splat_f32(sources[s * size + j])
                    continue
                step -= v.splat_f32(sources[s * size + j])
                if form == SPLIT:
                    step += (
                        v.load_f32(queries + (dimension + j) * BLOCK + half * LANES32)
                        - v.splat_f32(sources[s * size + dimension + j])
                    )
                total[s][half] += step * step
    for s in range(GROUP):
        for half in range(2):
            step = total[s][half]
            total[s][half] = rough_weight_of(step) if form == LIFTED else weight_of(step)
    for c in range(channels):
        for half in range(2):
            step = total[0][half] * v.splat_f32(values[c])
            for s in range(1, GROUP):
                step += total[s][half] * v.splat_f32(values[s * channels + c])
            v.store_f32(
                sums + c * BLOCK + half * LANES32,
                v.load_f32(sums + c * BLOCK + half * LANES32) + step * v.splat_f32(factor),
            )


cdef inline void add_run(
    const float* queries, const float* sources, int64_t size, int form, const float* values,
    int64_t channels, int64_t first, int64_t stop, float factor, float* sums
) noexcept nogil:
    cdef int lane
    while first < stop:
        lane = 0
        while lane < BLOCK:
            if form == SPLIT:
                add_group(
                    queries + lane, sources + first * size, size, size // 2, SPLIT,
                    values + first * channels, channels, factor, sums + lane
                )
            elif form == LIFTED:
                add_group(
                    queries + lane, sources + first * size, size, size, LIFTED,
                    values + first * channels, channels, factor, sums + lane
                )
            else:
                add_group(
                    queries + lane, sources + first * size, size, size, PLAIN,
                    values + first * channels, channels, factor, sums + lane
                )
            lane += 2 * LANES32
        first += GROUP


cdef inline void fetch(const float* start, int64_t count) noexcept nogil:
    cdef int64_t line
    for line in range(count // 16):
        v.prefetch(start + 16 * line)


def add_sums(queries, sources, int form, values, runs, factors, int64_t length, scratch, out):
    """Adds to `out` the sums over each block's runs: `length` sources from runs[b, k] * length."""
    cdef const float* query = f32_data(queries)
    cdef const float* source = f32_data(sources)
    cdef const float* value = f32_data(values)
    cdef const int32_t* run = i32_data(runs)
    cdef const float* factor = f32_data(factors)
    cdef float* target = f32_data(out)
    cdef int64_t size = sources.shape[1], channels = values.shape[1], count = len(sources)
    cdef int64_t blocks = len(runs), each = runs.shape[1], block, i, j, k
    cdef float* columns = f32_data(scratch)
    cdef float* sums = columns + size * BLOCK
    with nogil:
        for block in range(blocks):
            for i in range(BLOCK):
                for j in range(size):
                    columns[j * BLOCK + i] = query[(block * BLOCK + i) * size + j]
            memset(sums, 0, channels * BLOCK * sizeof(float))
            for k in range(block * each, (block + 1) * each):
                if k + 1 < (block + 1) * each:  # Sampled runs are short, and lie anywhere.
                    fetch(source + run[k + 1] * length * size, length * size)
                    fetch(value + run[k + 1] * length * channels, length * channels)
                if factor[k] > 0:
                    add_run(
                        columns, source, size, form, value, channels, run[k] * length,
                        min((run[k] + 1) * length, count), factor[k], sums
                    )
            for i in range(BLOCK):
                for j in range(channels):
                    target[(block * BLOCK + i) * channels + j] += sums[j * BLOCK + i]
