# A blur down and then across a plane of interleaved channels, which is 0 beyond its edges.

cdef inline void blur_down(
    const float* source, int64_t stride, int64_t rows, const float* taps, int64_t count,
    float* out, int64_t out_stride
) noexcept nogil:
    """Makes 4 rows of `count` floats at once: source row r adds to row k with taps[r - k]."""
    cdef vf32 sums[4][2]
    cdef int64_t x = 0, r
    cdef int k, half
    cdef float total
    while count >= 2 * LANES32 and x < count:
        x = min(x, count - 2 * LANES32)
        for k in range(4):
            for half in range(2):
                sums[k][half] = v.splat_f32(0)
        for r in range(rows):
            for k in range(4):
                for half in range(2):
                    sums[k][half] += v.splat_f32(taps[r - k]) * v.load_f32(
                        source + r * stride + x + half * LANES32
                    )
        for k in range(4):
            for half in range(2):
                v.store_f32(out + k * out_stride + x + half * LANES32, sums[k][half])
        x += 2 * LANES32
    for x in range(x, count):
        for k in range(4):
            total = 0
            for r in range(rows):
                total += taps[r - k] * source[r * stride + x]
            out[k * out_stride + x] = total


cdef inline void blur_across(
    const float* centre, int64_t channels, const float* taps, int64_t reach, int64_t count,
    float* out
) noexcept nogil:
    """The taps are symmetric, and start at the centre."""
    cdef vf32 sums[4]
    cdef int64_t x = 0, r
    cdef int k
    cdef float total
    while count >= 4 * LANES32 and x < count:
        x = min(x, count - 4 * LANES32)
        for k in range(4):
            sums[k] = v.load_f32(centre + x + k * LANES32)
        for r in range(1, reach + 1):
            for k in range(4):
                sums[k] += v.splat_f32(taps[r]) * (
                    v.load_f32(centre + x + k * LANES32 - r * channels)
                    + v.load_f32(centre + x + k * LANES32 + r * channels)
                )
        for k in range(4):
            v.store_f32(out + x + k * LANES32, sums[k])
        x += 4 * LANES32
    for x in range(x, count):
        total = centre[x]
        for r in range(1, reach + 1):
            total += taps[r] * (centre[x - r * channels] + centre[x + r * channels])
        out[x] = total


def blur(plane, down, across, int64_t top, int64_t bottom, int64_t left, int64_t right, rows, out):
    """Blurs one box of (height, width, channels); `down` has three zeros at each end."""
    cdef const float* source = f32_data(plane)
    cdef float* target = f32_data(out)
    cdef float* scratch = f32_data(rows)
    cdef int64_t height = plane.shape[0], width = plane.shape[1], channels = plane.shape[2]
    cdef int64_t reach_down = len(down) // 2 - 3, reach = len(across) // 2, stride = rows.shape[1]
    cdef const float* taps_down = f32_data(down) + len(down) // 2
    cdef const float* taps_across = f32_data(across) + reach
    cdef int64_t start = max(left - reach, 0), stop = min(right + reach, width), first, k
    with nogil:
        memset(scratch, 0, 4 * stride * sizeof(float))
        while top < bottom:
            first = max(top - reach_down, 0)
            blur_down(
                source + (first * width + start) * channels, width * channels,
                min(top + 4 + reach_down, height) - first, taps_down + first - top,
                (stop - start) * channels, scratch + (start - left + reach) * channels, stride
            )
            for k in range(min(4, bottom - top)):
                blur_across(
                    scratch + k * stride + reach * channels, channels, taps_across, reach,
                    (right - left) * channels, target + ((top + k) * width + left) * channels
                )
            top += 4
