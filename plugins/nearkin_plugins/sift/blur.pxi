# Gaussian blurs in 16 bits. Black is -WHITE / 2, so that the sum of two pixels cannot overflow.

cdef enum:
    WHITE = 255 * 128
    LEVELS = 6


# Weight k multiplies the sum of the two pixels k steps out. It is stored as [k][phase][2]: phase 1
# is for the point halfway to the next pixel, and each weight is doubled to load as 32 bits.
cdef struct Filter:
    const int16_t* weights
    int taps


# How to make one level: from a window of a source `zoom` times coarser, with margins on all sides.
cdef struct Blur:
    const int16_t* origin
    int64_t stride
    int margin
    int width
    int zoom
    Filter gaussian


cdef struct Planes:
    int16_t* pixels
    int64_t stride
    int64_t size
    int width
    int height


cdef Blur blur_of(blur):
    cdef int64_t stride = blur.window.shape[1], margin = blur.margin
    return Blur(
        i16_data(blur.window) + margin * (stride + 1), stride, margin, blur.width, blur.zoom,
        Filter(i16_data(blur.weights), len(blur.weights)),
    )


cdef Planes planes_of(planes, int width, int height):
    cdef int64_t stride = planes.shape[2]
    return Planes(i16_data(planes), stride, stride * planes.shape[1], width, height)


cdef inline int64_t mirrored(int64_t at, int64_t size) noexcept nogil:
    while not 0 <= at < size:
        at = 0 if size == 1 else -at if at < 0 else 2 * (size - 1) - at
    return at


cdef inline int16_t pixel_of(const uint8_t* row, bint is_bytes, int64_t x) noexcept nogil:
    return row[x] * (WHITE // 255) - WHITE // 2 if is_bytes else (<const int16_t*>row)[x]


cdef void load_row(
    const uint8_t* row, bint is_bytes, int64_t width, int64_t left, int16_t* out, int64_t count
) noexcept nogil:
    cdef int64_t x, first = min(max(-left, 0), count), last = min(width - left, count)
    for x in range(first):
        out[x] = pixel_of(row, is_bytes, mirrored(left + x, width))
    if is_bytes:
        for x in range(first, last):
            out[x] = pixel_of(row + left, True, x)
    else:
        memcpy(out + first, row + 2 * (left + first), 2 * (last - first))
    for x in range(last, count):
        out[x] = pixel_of(row, is_bytes, mirrored(left + x, width))


cdef inline vi16 weight_of(Filter gaussian, int64_t tap, int phase) noexcept nogil:
    return <vi16>v.repeat4(gaussian.weights + 4 * tap + 2 * phase)


cdef inline void filter_row(
    const int16_t* row, int64_t step, Filter gaussian, int count, int16_t* out
) noexcept nogil:
    """Filter along a row if `step` is 1, or across rows if it is their stride."""
    cdef vi16 sums[4]
    cdef vi16 weight
    cdef const int16_t* before
    cdef const int16_t* after
    cdef int64_t x = 0, tap, i
    while x < count:
        before = after = row + x
        for i in range(4):
            sums[i] = v.splat_i16(0)
        for tap in range(gaussian.taps):
            weight = weight_of(gaussian, tap, 0)
            for i in range(4):
                sums[i] += v.mul_q15_i16(
                    v.load_i16(before + i * LANES16) + v.load_i16(after + i * LANES16), weight
                )
            before -= step
            after += step
        for i in range(4):
            v.store_i16(out + x + i * LANES16, sums[i])
        x += 4 * LANES16


cdef inline void filter_phases(
    const int16_t* row, int64_t step, Filter gaussian, int count, int16_t* out, int16_t* halfway
) noexcept nogil:
    """Filter at each pixel and halfway to the next. Without `halfway`, the two are interleaved."""
    cdef vi16 whole[2]
    cdef vi16 half[2]
    cdef vi16 ahead[2]
    cdef vi16 behind
    cdef const int16_t* before
    cdef const int16_t* after
    cdef int64_t x = 0, tap, i
    while x < count:
        before = after = row + x
        for i in range(2):
            whole[i] = half[i] = v.splat_i16(0)
            ahead[i] = v.load_i16(after + i * LANES16)
        for tap in range(gaussian.taps):
            after += step
            for i in range(2):
                behind = v.load_i16(before + i * LANES16)
                whole[i] += v.mul_q15_i16(behind + ahead[i], weight_of(gaussian, tap, 0))
                ahead[i] = v.load_i16(after + i * LANES16)
                half[i] += v.mul_q15_i16(behind + ahead[i], weight_of(gaussian, tap, 1))
            before -= step
        for i in range(2):
            if halfway:
                v.store_i16(out + x, whole[i])
                v.store_i16(halfway + x, half[i])
            else:
                v.store_i16(out + 2 * x, v.zip_low_i16(whole[i], half[i]))
                v.store_i16(out + 2 * x + LANES16, v.zip_high_i16(whole[i], half[i]))
            x += LANES16


cdef inline void filter_down_twice(
    const int16_t* row, int64_t step, Filter gaussian, int count, int16_t* out, int16_t* following
) noexcept nogil:
    """Filter across rows, at this one and the next, which need all but one of the same loads."""
    cdef vi16 first[2]
    cdef vi16 second[2]
    cdef vi16 behind[2]
    cdef vi16 ahead[2]
    cdef vi16 weight, earlier, later
    cdef const int16_t* before
    cdef const int16_t* after
    cdef int64_t x = 0, tap, i
    while x < count:
        before, after = row + x, row + x + step
        for i in range(2):
            first[i] = second[i] = v.splat_i16(0)
            behind[i] = v.load_i16(after + i * LANES16)
            ahead[i] = v.load_i16(before + i * LANES16)
        for tap in range(gaussian.taps):
            weight = weight_of(gaussian, tap, 0)
            for i in range(2):
                earlier, later = v.load_i16(before + i * LANES16), v.load_i16(after + i * LANES16)
                first[i] += v.mul_q15_i16(earlier + ahead[i], weight)
                second[i] += v.mul_q15_i16(behind[i] + later, weight)
                behind[i], ahead[i] = earlier, later
            before -= step
            after += step
        for i in range(2):
            v.store_i16(out + x, first[i])
            v.store_i16(following + x, second[i])
            x += LANES16


cdef void blur_two_rows(
    const Blur* blur, int64_t y, int16_t* scratch, int16_t* out, int64_t stride
) noexcept nogil:
    """Write rows y and y + 1 of a level, for even y. `scratch` holds two rows of the window."""
    cdef Filter gaussian = blur.gaussian
    cdef const int16_t* row = blur.origin + (y if blur.zoom == 1 else y >> 1) * blur.stride
    cdef int margin = blur.margin, count = margin + blur.width + gaussian.taps, i
    cdef int16_t* second = scratch + blur.stride
    if blur.zoom == 1:
        filter_down_twice(row - margin, blur.stride, gaussian, count, scratch, second)
    else:
        filter_phases(row - margin, blur.stride, gaussian, count, scratch, second)
    for i in range(2):
        row = scratch + i * blur.stride + margin
        if blur.zoom == 1:
            filter_row(row, 1, gaussian, blur.width, out + i * stride)
        else:
            filter_phases(row, 1, gaussian, blur.width, out + i * stride, NULL)


cdef void halve_row(const Blur* blur, int64_t y, int16_t* scratch, int16_t* out) noexcept nogil:
    """Write the even pixels of row y of a level."""
    cdef int16_t* whole = scratch + blur.stride
    cdef int64_t x, count = blur.margin + blur.width + blur.gaussian.taps
    cdef const int16_t* row = blur.origin + y * blur.stride - blur.margin
    filter_row(row, blur.stride, blur.gaussian, count, scratch)
    filter_row(scratch + blur.margin, 1, blur.gaussian, blur.width, whole)
    for x in range((blur.width + 1) >> 1):
        out[x] = whole[2 * x]
