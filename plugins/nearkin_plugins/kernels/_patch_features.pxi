# Features, for one row of patches after another. The scratch array holds the last `size` image
# rows of each plane, as a ring, and one more line for the vertical pass.

from libc.stdint cimport int32_t, int64_t, uint8_t

from nearkin.simd.buffers cimport any_data, f32_data, i32_data
from nearkin.simd.vector cimport (
    LANES32, iota_i32, load_f32, load_i32, permute_i32, round_f32, splat_f32, splat_i32, store_f32,
    store_i32, to_f32, vf32, vi32, vu32
)


cdef struct Describer:
    const float* mixtures
    const float* cosines
    int planes
    int channels
    int size
    int width  # in patches
    int64_t stride  # of the scratch array
    float* ring
    float* column_sums

ctypedef fused value:
    uint8_t
    float


cdef inline float* _line(Describer describer, int plane, int slot) noexcept nogil:
    return describer.ring + (plane * describer.size + slot) * describer.stride


cdef inline void _mix(Describer describer, const value* pixels, int slot) noexcept nogil:
    cdef int64_t channels = describer.channels, x, channel, plane
    cdef const float* weights
    cdef float total
    for plane in range(describer.planes):
        weights = describer.mixtures + plane * channels
        for x in range(describer.width + describer.size - 1):
            total = 0
            for channel in range(channels):
                total += weights[channel] * pixels[x * channels + channel]
            _line(describer, plane, slot)[x] = total


cdef inline void _mix_photo(Describer describer, const uint8_t* pixels, int slot) noexcept nogil:
    """Mix up to four channels of bytes, a pixel to each lane."""
    cdef int channels = describer.channels, x = 0, plane, channel
    cdef vi32 places = iota_i32() * splat_i32(channels), shifts = (places & 3) << 3, packed
    cdef vf32 total
    cdef vf32 values[4]
    cdef float weights[3][4]
    cdef const int32_t* words
    for plane in range(describer.planes):
        for channel in range(4):
            weights[plane][channel] = 0
            if channel < channels:
                weights[plane][channel] = describer.mixtures[plane * channels + channel]
    while x < describer.width + describer.size - 1:
        packed = load_i32(<const int32_t*>(pixels + x * channels))
        packed = <vi32>(<vu32>permute_i32(packed, places >> 2) >> <vu32>shifts) | (
            permute_i32(packed, (places >> 2) + 1) << 1 << (splat_i32(31) - shifts)
        )
        for channel in range(4):
            values[channel] = to_f32((packed >> (8 * channel)) & 255)
        for plane in range(describer.planes):
            total = splat_f32(0)
            for channel in range(4):
                total += values[channel] * splat_f32(weights[plane][channel])
            store_f32(_line(describer, plane, slot) + x, total)
        x += LANES32


cdef inline void _sum_columns(
    Describer describer, int plane, int frequency, int y, int size
) noexcept nogil:
    cdef const float* lines = _line(describer, plane, 0)
    cdef float weights[1024]  # by slot; no patch is larger
    cdef int x = 0, slot
    cdef vf32 total
    for slot in range(size):
        weights[(y + slot) % size] = describer.cosines[frequency * size + slot]
    while x < describer.width + size - 1:
        total = splat_f32(0)
        for slot in range(size):
            total += splat_f32(weights[slot]) * load_f32(lines + slot * describer.stride + x)
        store_f32(describer.column_sums + x, total)
        x += LANES32


cdef inline void _sum_along(
    Describer describer, int frequency, bint is_second, int32_t* pairs, int size
) noexcept nogil:
    cdef float weights[1024]
    cdef int x = 0, tap
    cdef vf32 total
    for tap in range(size):
        weights[tap] = describer.cosines[frequency * size + tap]
    while x < describer.width:
        total = splat_f32(0)
        for tap in range(size):
            total += splat_f32(weights[tap]) * load_f32(describer.column_sums + x + tap)
        if is_second:
            store_i32(pairs + x, load_i32(pairs + x) | (round_f32(total) << 16))
        else:
            store_i32(pairs + x, round_f32(total) & 0xFFFF)
        x += LANES32


cdef inline void _describe_row(
    Describer describer, const int32_t* recipe, int count, int y, int32_t* pairs, int64_t stride,
    int size,
) noexcept nogil:
    cdef int feature, plane = -1, down = -1
    for feature in range(count):
        if recipe[0] != plane or recipe[1] != down:
            plane, down = recipe[0], recipe[1]
            _sum_columns(describer, plane, down, y, size)
        _sum_along(describer, recipe[2], feature & 1, pairs + feature // 2 * stride, size)
        recipe += 3


def describe(image, transform, int64_t left, int top, int width, int row_step, scratch, features):
    cdef Describer describer
    describer.mixtures = f32_data(transform.mixtures)
    describer.cosines = f32_data(transform.cosines)
    describer.planes, describer.channels = transform.mixtures.shape
    describer.size = transform.cosines.shape[1]
    describer.width = width
    describer.stride = scratch.shape[1]
    describer.ring = f32_data(scratch)
    describer.column_sums = _line(describer, describer.planes, 0)
    cdef const int32_t* recipe = i32_data(transform.recipe)
    cdef int32_t* pairs = i32_data(features)
    cdef int count = len(transform.recipe), rows = len(features), size = describer.size
    cdef int64_t stride = features.shape[2], pixel_bytes = describer.channels * image.itemsize
    cdef int64_t row_bytes = image.shape[1] * pixel_bytes, unread = top, y = top, line, _row
    cdef const uint8_t* pixels = <uint8_t*>any_data(image) + left * pixel_bytes
    cdef bint is_float = image.itemsize == 4
    with nogil:
        for _row in range(rows):
            for line in range(max(y, unread), y + size):
                if is_float:
                    _mix(describer, <const float*>(pixels + line * row_bytes), line % size)
                elif describer.channels > 4:
                    _mix(describer, pixels + line * row_bytes, line % size)
                else:
                    _mix_photo(describer, pixels + line * row_bytes, line % size)
            if size == 7:  # A constant lets the compiler unroll the sums.
                _describe_row(describer, recipe, count, y, pairs, stride, 7)
            else:
                _describe_row(describer, recipe, count, y, pairs, stride, size)
            unread = y + size
            y += row_step
            pairs += count // 2 * stride
