# Each output row is a blend of input rows, which is then resampled along its length.

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport any_data, f32_data, i32_data
from nearkin.simd.vector cimport (
    LANES32, gather_f32, load_f32, load_i32, load_u8_i32, round_f32, splat_f32, store_f32,
    store_i32_u8, to_f32, vf32, vi32
)

ctypedef fused pixel:
    uint8_t
    float

cdef struct Taps:
    const int32_t* first
    const float* weights  # (count, stride)
    int64_t count
    int64_t stride


cdef Taps _as_taps(first, weights) except *:
    return Taps(i32_data(first), f32_data(weights), len(weights), len(first))


cdef inline vf32 _load(const pixel* values) noexcept nogil:
    if pixel is float:
        return load_f32(values)
    else:
        return to_f32(load_u8_i32(values))


cdef inline void _store(pixel* values, vf32 vector) noexcept nogil:
    if pixel is float:
        store_f32(values, vector)
    else:
        store_i32_u8(values, round_f32(vector))


cdef inline void _blend_rows(
    const pixel* image, int64_t length, Taps taps, int64_t y, float* line
) noexcept nogil:
    cdef const pixel* rows = image + taps.first[y] * length
    cdef const float* weights = taps.weights + y
    cdef int64_t at = 0, tap
    cdef vf32 total
    while at + LANES32 <= length:
        total = splat_f32(0)
        for tap in range(taps.count):
            total += splat_f32(weights[tap * taps.stride]) * _load(rows + tap * length + at)
        store_f32(line + at, total)
        at += LANES32
    for at in range(at, length):
        line[at] = 0
        for tap in range(taps.count):
            line[at] += weights[tap * taps.stride] * rows[tap * length + at]


cdef inline void _resample(
    const float* line, int64_t channels, Taps taps, pixel* row, int64_t length
) noexcept nogil:
    cdef pixel last[16]
    cdef int64_t at = 0, tap
    cdef vi32 first
    cdef vf32 total, weights
    while at < length:
        first = load_i32(taps.first + at)
        total = splat_f32(0)
        for tap in range(taps.count):
            weights = load_f32(taps.weights + tap * taps.stride + at)
            total += weights * gather_f32(line + tap * channels, first)
        if at + LANES32 <= length:
            _store(row + at, total)
        else:
            _store(&last[0], total)
            memcpy(row + at, last, (length - at) * sizeof(pixel))
        at += LANES32


def resize_rows(
    image, resized, int64_t channels, first_rows, row_weights, first_values, value_weights, line,
    int64_t start, int64_t stop,
):
    cdef void* old = any_data(image)
    cdef void* new = any_data(resized)
    cdef float* blended = f32_data(line)
    cdef Taps down = _as_taps(first_rows, row_weights)
    cdef Taps across = _as_taps(first_values, value_weights)
    cdef int64_t old_length = len(line), length = resized.shape[1] * channels, y
    cdef bint is_bytes = image.itemsize == 1
    with nogil:
        for y in range(start, stop):
            if is_bytes:
                _blend_rows(<uint8_t*>old, old_length, down, y, blended)
                _resample(blended, channels, across, <uint8_t*>new + y * length, length)
            else:
                _blend_rows(<float*>old, old_length, down, y, blended)
                _resample(blended, channels, across, <float*>new + y * length, length)
