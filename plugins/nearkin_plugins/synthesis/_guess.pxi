# Comparing what a point sees of a hole with every place nearby, a vector of places at a time.
# guess.py describes the planes and the clues.

cdef enum:
    CHANNELS = 4
    USABLE = 8  # the plane after the sharp and the blurred channels
    PLANES = 9
    MOST_CLUES = 2048

cdef struct Clues:
    int count
    int64_t places[MOST_CLUES]  # in the planes, from the point: of the first channel
    int64_t flags[MOST_CLUES]  # and of the USABLE plane
    float weights[MOST_CLUES]  # These sum to 1.
    float colours[MOST_CLUES][CHANNELS]


cdef void _collect(
    const float* point, const uint8_t* roles, int64_t width, int sight, float inner_weight,
    Clues* clues,
) noexcept nogil:
    cdef int dx, dy, role, channel, at
    cdef float spread, total = 0
    clues.count = 0
    for dy in range(-sight, sight + 1):
        for dx in range(-sight, sight + 1):
            role = roles[dy * width + dx]
            if role == 0:
                continue
            at = clues.count
            clues.count += 1
            clues.places[at] = dy * PLANES * width + dx
            clues.flags[at] = clues.places[at] + USABLE * width
            for channel in range(CHANNELS):
                clues.colours[at][channel] = point[clues.places[at] + channel * width]
            spread = dx * dx + dy * dy + 9
            clues.weights[at] = 1 / (spread * sqrtf(spread))
            if role == 2:
                clues.places[at] += CHANNELS * width
                clues.weights[at] *= inner_weight
            total += clues.weights[at]
    for at in range(clues.count):
        clues.weights[at] /= total


cdef inline vf32 _misfits(const Clues* clues, const float* places, int64_t width) noexcept nogil:
    """The mean squared difference at each place, raised where many clues cannot be compared."""
    cdef vf32 total = splat_f32(0), overlap = splat_f32(1e-6), squares, gap, share
    cdef int at, channel
    for at in range(clues.count):
        squares = splat_f32(1)
        for channel in range(CHANNELS):
            gap = load_f32(places + clues.places[at] + channel * width)
            gap -= splat_f32(clues.colours[at][channel])
            squares += gap * gap
        share = splat_f32(clues.weights[at]) * load_f32(places + clues.flags[at])
        total += share * squares
        overlap += share
    total /= overlap * sqrt_f32(overlap)
    return select_f32(less_f32(overlap, splat_f32(0.4)), splat_f32(INFINITY), total)


def best_places(survey, points, offsets):
    """Write the best (dx, dy) for each (x, y), or leave it if no patch within reach will do."""
    cdef const float* planes = f32_data(survey.planes)
    cdef const uint8_t* roles = u8_data(survey.roles)
    cdef const uint8_t* allowed = u8_data(survey.allowed)
    cdef const int64_t* point = i64_data(points)
    cdef int32_t* offset = i32_data(offsets)
    cdef int64_t height = survey.roles.shape[0], width = survey.roles.shape[1]
    cdef int64_t count = len(points), sight = survey.sight, reach = survey.reach
    cdef int64_t at, x, y, row, column, right
    cdef float inner_weight = survey.inner_weight, toll = survey.toll, best
    cdef vi32 fits
    cdef vf32 costs, dx, lengths
    cdef Clues clues
    with nogil:
        for at in range(count):
            x, y = point[2 * at], point[2 * at + 1]
            _collect(
                planes + y * PLANES * width + x, roles + y * width + x, width, sight, inner_weight,
                &clues,
            )
            best = INFINITY
            right = min(x + reach + 1, width - sight - 16)
            for row in range(max(y - reach, sight), min(y + reach + 1, height - sight)):
                column = max(x - reach, sight)
                while column < right:
                    fits = less_i32(splat_i32(0), load_u8_i32(allowed + row * width + column))
                    fits &= less_i32(iota_i32(), splat_i32(right - column))
                    if bits_i32(fits):
                        dx = iota_f32() + splat_f32(column - x)
                        lengths = sqrt_f32(dx * dx + splat_f32((row - y) * (row - y)))
                        costs = _misfits(&clues, planes + row * PLANES * width + column, width)
                        costs *= splat_f32(1) + splat_f32(toll) * lengths
                        costs = select_f32(fits, costs, splat_f32(INFINITY))
                        if lowest_f32(costs) < best:
                            best = lowest_f32(costs)
                            fits = at_most_f32(costs, splat_f32(best))
                            offset[2 * at] = column + lowest_bit(bits_i32(fits)) - x
                            offset[2 * at + 1] = row - y
                    column += LANES32
