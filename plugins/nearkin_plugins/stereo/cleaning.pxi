# From the two views' labels to disparities, which are in quarters above the range's lowest.

cdef enum:
    STEPS = 4
    UNKNOWN = 32767
    # A V this shallow is mostly noise, and moves its label only half as far.
    SHALLOW = 9
    RADIUS = 5
    TAPS = 121
    # A neighbour that is this far away in colour has no say in a median.
    FOREIGN = 90


def interpolate(costs, labels, quarters, paid):
    """Move each label to the point of the V that fits its cost and its two neighbours'."""
    cdef uint8_t* row = u8_data(costs)
    cdef int32_t* label = i32_data(labels)
    cdef int16_t* out = i16_data(quarters)
    cdef float* cost = f32_data(paid)
    cdef int64_t at, size = labels.size, count = costs.shape[2]
    cdef int below, above, own
    cdef float shift
    with nogil:
        for at in range(size):
            own = row[label[at]]
            shift = 0
            if 0 < label[at] < count - 1:
                below = row[label[at] - 1]
                above = row[label[at] + 1]
                shift = (below - above) / (2 * max(max(below, above) - own, 0) + <float>SHALLOW)
            out[at] = <int16_t>(STEPS * (label[at] + min(max(shift, -0.5), 0.5)) + 0.5)
            cost[at] = own
            row += count


def check_and_fill(left, right, int64_t lowest, quarters, valid):
    """Mark the labels that the right view confirms, to within 1 as on a slope.

    Give each of the rest the farther of its nearest confirmed neighbours in the row.
    """
    cdef int32_t* own = i32_data(left)
    cdef int32_t* other = i32_data(right)
    cdef int16_t* row = i16_data(quarters)
    cdef uint8_t* confirmed = u8_data(valid)
    cdef int64_t y, x, landing, height = left.shape[0], width = left.shape[1]
    cdef int16_t latest
    with nogil:
        for y in range(height):
            latest = UNKNOWN
            for x in range(width):
                landing = x - lowest - own[x]
                confirmed[x] = 0 <= landing < width and -1 <= other[landing] - own[x] <= 1
                if confirmed[x]:
                    latest = row[x]
                row[x] = latest
            latest = UNKNOWN
            for x in range(width - 1, -1, -1):
                if confirmed[x]:
                    latest = row[x]
                row[x] = min(row[x], latest)
                if row[x] == UNKNOWN:
                    row[x] = STEPS * own[x]
            own += width
            other += width
            row += width
            confirmed += width


cdef inline vi16 _median(const int16_t* corner, int64_t length) noexcept nogil:
    """Find the medians by bisection, which needs no sorting and so suits the lanes."""
    cdef vi16 weights[TAPS]
    cdef vi16 values[TAPS]
    cdef vi16 total = splat_i16(0), low = splat_i16(UNKNOWN), high = splat_i16(0)
    cdef vi16 kinship, middle, above, too_low
    cdef const int16_t* centre = corner + RADIUS * (5 * length + 1)
    cdef const int16_t* tap
    cdef int y, x, plane, count = 0
    for y in range(2 * RADIUS + 1):
        for x in range(2 * RADIUS + 1):
            tap = corner + 5 * y * length + x
            kinship = splat_i16(FOREIGN)
            for plane in range(3):
                kinship -= abs_i16(
                    load_i16(tap + plane * length) - load_i16(centre + plane * length)
                )
            kinship = max_i16(kinship, splat_i16(0))
            weights[count] = mul_q15_i16(kinship * kinship, load_i16(tap + 4 * length))
            values[count] = load_i16(tap + 3 * length)
            total += weights[count]
            low = min_i16(low, values[count])
            high = max_i16(high, values[count])
            count += 1
    while bits_i16(less_i16(low, high)):
        middle = low + ((high - low) >> 1)
        above = splat_i16(0)
        for x in range(count):
            above += weights[x] & less_i16(middle, values[x])
        too_low = less_i16(total >> 1, above)
        low = select_i16(too_low, middle + 1, low)
        high = select_i16(too_low, high, middle)
    return low


def median(planes, medians, int64_t start, int64_t stop):
    """Give some rows the median of the disparities round each pixel, weighted by their colours.

    `planes` is (H, 5, W), with margins: three colours, the disparity, and the trust in it.
    """
    cdef int16_t* source = i16_data(planes)
    cdef int16_t* out = i16_data(medians)
    cdef int64_t y, x, length = planes.shape[2], stride = medians.shape[1]
    with nogil:
        for y in range(start, stop):
            x = 0
            while x + LANES16 < stride:
                store_i16(out + y * stride + x, _median(source + 5 * y * length + x, length))
                x += LANES16
