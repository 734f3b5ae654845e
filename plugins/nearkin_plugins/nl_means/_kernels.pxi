# Non-local means over one tile, an offset at a time (Darbon et al. 2008).
#
# The tile and its margin are planes of floats with one row length, so each pass is a flat loop, and
# what it writes near the ends of rows is never used. One plane of weights serves an offset and its
# opposite.

from libc.stdint cimport int64_t
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data, i64_data
from nearkin.simd.vector cimport LANES32, vf32
from nearkin_plugins.kernels.channels cimport Pixels, pixels_of, read_channel, write_channel
from nearkin_plugins.kernels.rough_exp cimport rough_exp, rough_unit, rough_zero


cdef enum:
    RIM = 3


cdef struct Tile:
    int64_t plane  # floats from one plane to the next
    int64_t stride  # and from one row to the next
    int64_t first  # the first pixel that gets a mean,
    int64_t stop  # and just past the last
    float* pixels
    float* sums  # a plane for each channel, then the total weight
    float* one
    float* other


cdef inline void differences(
    const Tile* tile, int64_t channels, int64_t offset, int64_t i, int64_t stop, float* out
) noexcept nogil:
    cdef const float* pixels = tile.pixels
    cdef int64_t c, plane = tile.plane
    cdef vf32 step, total
    while i < stop:
        total = v.splat_f32(0)
        for c in range(channels):
            step = v.load_f32(pixels + c * plane + i) - v.load_f32(pixels + c * plane + i + offset)
            total += step * step
        v.store_f32(out + i, total)
        i += LANES32


cdef inline vf32 line_sum(const float* centre, int64_t step, int64_t reach) noexcept nogil:
    cdef vf32 total = v.load_f32(centre)
    cdef int64_t k
    for k in range(1, reach + 1):
        total += v.load_f32(centre - k * step) + v.load_f32(centre + k * step)
    return total


cdef inline void line_sums(
    const float* source, int64_t step, int64_t reach, int64_t i, int64_t stop, float* out
) noexcept nogil:
    while i < stop:
        v.store_f32(out + i, line_sum(source + i, step, reach))
        i += LANES32


cdef inline void weigh(
    const float* columns, int64_t reach, float ceiling, float noise, float sharpness, int64_t i,
    int64_t stop, float* out
) noexcept nogil:
    """exp(ceiling - sharpness * max(distance - noise, 0)), from the sums of patches' columns."""
    cdef vf32 top = v.splat_f32(rough_zero() + rough_unit() * ceiling)
    cdef vf32 slope = v.splat_f32(rough_unit() * sharpness)
    cdef vf32 start = top + slope * v.splat_f32(noise)
    while i < stop:
        v.store_f32(
            out + i, rough_exp(v.min_f32(start - slope * line_sum(columns + i, 1, reach), top))
        )
        i += LANES32


cdef inline void accumulate(
    const Tile* tile, int64_t channels, int64_t offset, const float* weights
) noexcept nogil:
    cdef const float* pixels = tile.pixels
    cdef float* sums = tile.sums
    cdef int64_t c, at, i = tile.first, stop = tile.stop, plane = tile.plane
    cdef vf32 ahead, behind
    while i < stop:
        ahead = line_sum(weights + i, 1, 1)
        behind = line_sum(weights + i - offset, 1, 1)
        for c in range(channels):
            at = c * plane + i
            v.store_f32(
                sums + at,
                v.load_f32(sums + at)
                + ahead * v.load_f32(pixels + at + offset)
                + behind * v.load_f32(pixels + at - offset),
            )
        at = channels * plane + i
        v.store_f32(sums + at, v.load_f32(sums + at) + ahead + behind)
        i += LANES32


cdef inline int64_t rounded_down(int64_t i) noexcept nogil:
    return i & ~(<int64_t>LANES32 - 1)


cdef inline void add_offset(
    const Tile* tile, int64_t channels, int64_t reach, int64_t offset, float ceiling, float noise,
    float sharpness
) noexcept nogil:
    """Weights are summed over 3 x 3 pixels, so each patch has a say in its centre's neighbours."""
    cdef int64_t stride = tile.stride, first = tile.first - offset - 1, stop = tile.stop + 1
    cdef int64_t rows = (reach + 1) * stride + reach, row = stride + reach
    differences(tile, channels, offset, rounded_down(first - rows), stop + rows, tile.one)
    line_sums(tile.one, stride, reach, rounded_down(first - row), stop + row, tile.other)
    weigh(
        tile.other, reach, ceiling, noise, sharpness, rounded_down(first - stride), stop + stride,
        tile.one
    )
    line_sums(tile.one, stride, 1, rounded_down(first), stop, tile.other)
    accumulate(tile, channels, offset, tile.other)


cdef void restore_detail(const Tile* tile, int64_t channels, float noise) noexcept nogil:
    """Turns the sums into means, and gives back the brightness that they lost beyond the noise.

    This is a local Wiener filter on what was removed, averaged over the channels.
    """
    cdef float* lost = tile.sums + channels * tile.plane
    cdef int64_t c, at, i = tile.first, rim = RIM * tile.stride
    cdef vf32 share, mean, total, variance = v.splat_f32(noise * (2 * RIM + 1) * (2 * RIM + 1))
    while i < tile.stop:
        share = v.splat_f32(1) / v.load_f32(lost + i)
        total = v.splat_f32(0)
        for c in range(channels):
            at = c * tile.plane + i
            mean = v.load_f32(tile.sums + at) * share
            v.store_f32(tile.sums + at, mean)
            total += v.load_f32(tile.pixels + at) - mean
        total *= v.splat_f32(<float>1 / channels)
        v.store_f32(lost + i, total)
        v.store_f32(tile.one + i, total * total)
        i += LANES32
    line_sums(tile.one, tile.stride, RIM, tile.first + rim, tile.stop - rim, tile.other)
    i = tile.first + rim
    while i < tile.stop - rim:
        total = v.max_f32(line_sum(tile.other + i, 1, RIM), variance)
        share = (v.splat_f32(1) - variance / total) * v.load_f32(lost + i)
        for c in range(channels):
            at = c * tile.plane + i
            v.store_f32(tile.sums + at, v.load_f32(tile.sums + at) + share)
        i += LANES32


def denoise(padded, box, int64_t margin, int64_t reach, weighting, planes, out):
    """Writes the box (top, left, height, width) of `out`; `padded` has `margin` on all sides.

    Means are found for a RIM of that margin too.

    `planes` is (2 * channels + 3, rows, stride), with a spare row above the margin and one below.
    """
    offsets, ceilings, noise_level, sharpness_level, mean_variance = weighting
    cdef Pixels source = pixels_of(padded), target = pixels_of(out)
    cdef int64_t top = box[0], left = box[1], height = box[2], width = box[3]
    cdef int64_t source_width = padded.shape[1], target_width = out.shape[1]
    cdef const int64_t* offset = i64_data(offsets)
    cdef const float* ceiling = f32_data(ceilings)
    cdef float noise = noise_level, sharpness = sharpness_level, variance = mean_variance
    cdef int64_t count = len(offsets), channels = source.channels, c, y, x, k
    cdef float* row
    cdef Tile tile
    tile.stride = planes.shape[2]
    tile.plane = planes.shape[1] * tile.stride
    tile.first = (margin - RIM + 1) * tile.stride
    tile.stop = tile.first + (height + 2 * RIM) * tile.stride
    tile.pixels = f32_data(planes)
    tile.sums = tile.pixels + channels * tile.plane
    tile.one = tile.sums + (channels + 1) * tile.plane
    tile.other = tile.one + tile.plane
    with nogil:
        for c in range(channels):
            for y in range(height + 2 * margin):
                read_channel(
                    &source, c, (top + y) * source_width + left, width + 2 * margin, 1,
                    tile.pixels + c * tile.plane + (y + 1) * tile.stride, 1
                )
        # A pixel's own weight is that of 3 x 3 perfect matches.
        for c in range(channels + 1):
            row = tile.sums + c * tile.plane
            for x in range(tile.first, tile.stop):
                row[x] = 9 * tile.pixels[c * tile.plane + x] if c < channels else 9
        for k in range(count):
            if channels == 3 and reach == 2:
                add_offset(&tile, 3, 2, offset[k], ceiling[k], noise, sharpness)
            elif channels == 1 and reach == 2:
                add_offset(&tile, 1, 2, offset[k], ceiling[k], noise, sharpness)
            else:
                add_offset(&tile, channels, reach, offset[k], ceiling[k], noise, sharpness)
        restore_detail(&tile, channels, variance)
        for y in range(height):
            for c in range(channels):
                row = tile.sums + c * tile.plane + (margin + 1 + y) * tile.stride + margin
                for x in range(width if target.itemsize == 1 else 0):
                    row[x] = min(max(row[x], <float>0), <float>255)
                write_channel(&target, c, (top + y) * target_width + left, width, row, 1)
