# Features, for one row of patches after another.
#
# The scratch array has lines of one length: the last `size` image rows of each plane, as a ring;
# one line for the vertical pass; and the result, 8 lines of pairs of int16 features.

cdef struct Describer:
    const float* mixtures
    const float* cosines
    const int32_t* recipe
    int planes
    int channels
    int size
    bint is_float
    const uint8_t* image  # at the first column described
    int64_t image_stride
    int width  # in patches
    int next_row  # the first image row that is not yet in the ring
    int64_t stride
    float* ring
    float* column_sums
    int32_t* pairs

ctypedef fused value:
    uint8_t
    float


cdef Describer _as_describer(transform, scratch, const Search* search, int width) except *:
    cdef Describer describer
    describer.mixtures = f32_data(transform.mixtures)
    describer.cosines = f32_data(transform.cosines)
    describer.recipe = i32_data(transform.recipe)
    describer.planes, describer.channels = transform.mixtures.shape
    describer.size = search.size
    describer.is_float = search.is_float
    describer.width = width
    describer.next_row = 0
    describer.stride = scratch.shape[1]
    describer.ring = f32_data(scratch)
    describer.column_sums = describer.ring + describer.planes * search.size * describer.stride
    describer.pairs = <int32_t*>(describer.column_sums + describer.stride)
    return describer


cdef inline void _mix(
    const value* pixels, int count, int channels, const float* weights, float* plane
) noexcept nogil:
    cdef int64_t x, channel
    cdef float total
    for x in range(count):
        total = 0
        for channel in range(channels):
            total += weights[channel] * pixels[x * channels + channel]
        plane[x] = total


cdef inline void _mix_bytes(const Describer* describer, const uint8_t* pixels, int slot) noexcept nogil:
    """Mix up to four channels of bytes into all three planes at once."""
    cdef int channels = describer.channels, x = 0, plane, channel
    cdef vi32 packed
    cdef vf32 total
    cdef vf32 values[4]
    cdef vf32 weights[3][4]
    for plane in range(3):
        for channel in range(4):
            weights[plane][channel] = splat_f32(
                describer.mixtures[plane * channels + channel] if channel < channels else 0
            )
    while x < describer.width + describer.size - 1:
        packed = <vi32>load_pieces(pixels + x * channels, channels, 4)
        for channel in range(4):
            values[channel] = to_f32((packed >> (8 * channel)) & 255)
        for plane in range(3):
            total = values[0] * weights[plane][0]
            for channel in range(1, 4):
                total += values[channel] * weights[plane][channel]
            store_f32(describer.ring + (plane * describer.size + slot) * describer.stride + x, total)
        x += LANES32


cdef inline void _read_row(const Describer* describer, int y) noexcept nogil:
    cdef const uint8_t* pixels = describer.image + y * describer.image_stride
    cdef int count = describer.width + describer.size - 1, channels = describer.channels, plane
    cdef int slot = y % describer.size
    cdef const float* weights
    cdef float* line
    if not describer.is_float and 2 <= channels <= 4:
        _mix_bytes(describer, pixels, slot)
        return
    for plane in range(describer.planes):
        weights = describer.mixtures + plane * channels
        line = describer.ring + (plane * describer.size + slot) * describer.stride
        if describer.is_float:
            _mix(<const float*>pixels, count, channels, weights, line)
        else:
            _mix(pixels, count, channels, weights, line)


cdef inline void _sum_columns(Describer describer, int plane, int frequency, int y) noexcept nogil:
    cdef const float* rows = describer.ring + plane * describer.size * describer.stride
    cdef const float* cosine = describer.cosines + frequency * describer.size
    cdef int x = 0, tap, slot, first = y % describer.size
    cdef vf32 low, high, weight
    while x < describer.width + describer.size - 1:
        low = high = splat_f32(0)
        slot = first
        for tap in range(describer.size):
            weight = splat_f32(cosine[tap])
            low += weight * load_f32(rows + slot * describer.stride + x)
            high += weight * load_f32(rows + slot * describer.stride + x + LANES32)
            slot = slot + 1 if slot + 1 < describer.size else 0
        store_f32(describer.column_sums + x, low)
        store_f32(describer.column_sums + x + LANES32, high)
        x += 2 * LANES32


cdef inline void _sum_along(Describer describer, int feature, int size) noexcept nogil:
    cdef const float* cosine = describer.cosines + describer.recipe[3 * feature + 2] * size
    cdef int32_t* pairs = describer.pairs + feature // 2 * describer.stride
    cdef int x = 0, tap
    cdef vf32 total
    while x < describer.width:
        total = splat_f32(0)
        for tap in range(size):
            total += splat_f32(cosine[tap]) * load_f32(describer.column_sums + x + tap)
        if feature & 1:
            store_i32(pairs + x, load_i32(pairs + x) | (round_f32(total) << 16))
        else:
            store_i32(pairs + x, round_f32(total) & 0xFFFF)
        x += LANES32


cdef void _describe_row(Describer* describer, int y) noexcept nogil:
    """Fill `pairs` for row y of the patches. Rows must come in rising order."""
    cdef const int32_t* step
    cdef int row, feature
    for row in range(max(y, describer.next_row), y + describer.size):
        _read_row(describer, row)
    describer.next_row = y + describer.size
    for feature in range(FEATURES):
        step = describer.recipe + 3 * feature
        if feature == 0 or step[0] != (step - 3)[0] or step[1] != (step - 3)[1]:
            _sum_columns(describer[0], step[0], step[1], y)
        if describer.size == 7:
            _sum_along(describer[0], feature, 7)
        else:
            _sum_along(describer[0], feature, describer.size)


def describe_target(
    state, transform, scratch, held, int stride, int top, int bottom, points, cells
):
    """Write the features and the (column, row) of each held patch in some rows."""
    cdef Search search = as_search(state)
    cdef Describer describer = _as_describer(transform, scratch, &search, search.targets.right)
    describer.image = search.target
    describer.image_stride = search.target_stride
    cdef const uint8_t* is_held = u8_data(held)
    cdef int32_t* point = <int32_t*>i16_data(points)
    cdef int32_t* cell = i32_data(cells)
    cdef int64_t columns = held.shape[1], column, y, pair
    with nogil:
        for y in range(top, bottom):
            _describe_row(&describer, y)
            for column in range(columns):
                if is_held[y * columns + column]:
                    for pair in range(PAIRS):
                        point[pair] = describer.pairs[pair * describer.stride + column * stride]
                    cell[0] = column
                    cell[1] = y
                    point += PAIRS
                    cell += 2
