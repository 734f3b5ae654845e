# The cost of each pixel at each disparity, with the disparities in the lanes.
#
# A row of a view is (PLANES, W) int16; costs.py names the planes. A *line* is one row of costs,
# (W, stride) int16 with FRACTION extra bits, where the stride is whole vectors.

cdef enum:
    SLOPE = 3
    CENSUS = 4
    PLANES = 5
    FRACTION = 6

# Each term is capped, so that no one kind of mismatch decides. The weights include the fraction,
# and keep the sum within a byte. A match outside the other view costs as a poor one does.
cdef enum:
    COLOUR_CAP = 45
    COLOUR_WEIGHT = 129
    SLOPE_CAP = 16
    SLOPE_WEIGHT = 272
    CENSUS_CAP = 5
    CENSUS_WEIGHT = 1163
    OUTSIDE = 12000


cdef inline vi16 _gap(const int16_t* own, const int16_t* others) noexcept nogil:
    return abs_i16(splat_i16(own[0]) - load_i16(others))


cdef inline vi16 _match(
    const int16_t* own, int64_t width, const int16_t* others, int64_t length
) noexcept nogil:
    cdef vi16 colour = splat_i16(0)
    cdef int plane
    for plane in range(3):
        colour += _gap(own + plane * width, others + plane * length)
    cdef vi16 slope = _gap(own + SLOPE * width, others + SLOPE * length)
    cdef vi16 bits = splat_i16(own[CENSUS * width]) ^ load_i16(others + CENSUS * length)
    cdef vi16 census = dot2_sat_u8(popcount_u8(<vu8>bits), splat_i8(1))
    return (
        min_i16(colour, splat_i16(COLOUR_CAP)) * splat_i16(COLOUR_WEIGHT)
        + min_i16(slope, splat_i16(SLOPE_CAP)) * splat_i16(SLOPE_WEIGHT)
        + min_i16(census, splat_i16(CENSUS_CAP)) * splat_i16(CENSUS_WEIGHT)
    )


cdef inline vi16 _carry(vi16 own, vi16 earlier, int16_t share) noexcept nogil:
    """One step of a recursive filter."""
    return own + mul_q15_i16(earlier - own, splat_i16(share))


cdef inline void _fill_line(
    const int16_t* own, const int16_t* others, const int16_t* shares, int64_t width,
    int64_t length, int64_t lowest, int64_t stride, int16_t* line
) noexcept nogil:
    """Match one row, and smooth its costs along it, both ways."""
    cdef int64_t x, first = 0, landing
    cdef vi16 costs, run, labels, seen
    while first < stride:
        run = splat_i16(0)
        labels = iota_i16() + splat_i16(first)
        for x in range(width):
            costs = _match(own + x, width, others + width - 1 - x + first, length)
            landing = x - lowest
            seen = at_most_i16(labels, splat_i16(max(min(landing, stride), -1)))
            seen &= less_i16(splat_i16(max(min(landing - width, stride), -1)), labels)
            run = _carry(select_i16(seen, costs, splat_i16(OUTSIDE)), run, shares[x])
            store_i16(line + x * stride + first, run)
        for x in range(width - 2, -1, -1):
            run = _carry(load_i16(line + x * stride + first), run, shares[x + 1])
            store_i16(line + x * stride + first, run)
        first += LANES16


cdef inline void _carry_line(
    const int16_t* line, const int16_t* shares, int64_t width, int64_t count, int64_t stride,
    int16_t* runs, uint8_t* row
) noexcept nogil:
    """Smooth from one row to the next, and write the row. This writes a vector past its end."""
    cdef int64_t x, first
    cdef vi16 run
    for x in range(width):
        first = 0
        while first < stride:
            run = _carry(load_i16(line + first), load_i16(runs + first), shares[x])
            store_i16(runs + first, run)
            store_i16_u8(row + x * count + first, (run + (1 << FRACTION - 1)) >> FRACTION)
            first += LANES16
        line += stride
        runs += stride


def lanes():
    return LANES16


def descend(volume, int64_t start, int64_t stop):
    """Match some rows, and smooth the costs along them and downwards."""
    cdef int16_t* own = i16_data(volume.own)
    cdef int16_t* others = i16_data(volume.others)
    cdef int16_t* across = i16_data(volume.across)
    cdef int16_t* down = i16_data(volume.down)
    cdef int16_t* line = i16_data(volume.line)
    cdef int16_t* runs = i16_data(volume.runs)
    cdef uint8_t* costs = u8_data(volume.memory)
    cdef int64_t y, width = volume.width, count = volume.count, stride = volume.stride
    cdef int64_t length = volume.others.shape[2], lowest = volume.lowest
    with nogil:
        for y in range(start, stop):
            _fill_line(
                own + y * PLANES * width, others + y * PLANES * length, across + y * width,
                width, length, lowest, stride, line
            )
            _carry_line(
                line, down + y * width, width, count, stride, runs, costs + y * width * count
            )


def ascend(volume, int64_t start, int64_t stop):
    """Smooth some rows' costs upwards."""
    cdef int16_t* down = i16_data(volume.down)
    cdef int16_t* line = i16_data(volume.line)
    cdef int16_t* runs = i16_data(volume.runs)
    cdef uint8_t* costs = u8_data(volume.memory)
    cdef int64_t y, x, first, width = volume.width, count = volume.count, stride = volume.stride
    cdef uint8_t kept[64]
    cdef uint8_t* row
    with nogil:
        for y in range(stop - 1, start - 1, -1):
            row = costs + y * width * count
            for x in range(width):
                first = 0
                while first < stride:
                    store_i16(
                        line + x * stride + first, load_u8_i16(row + x * count + first) << FRACTION
                    )
                    first += LANES16
            # The row below is finished, and must survive the write past this one's end.
            memcpy(kept, row + width * count, sizeof(kept))
            _carry_line(line, down + (y + 1) * width, width, count, stride, runs, row)
            memcpy(row + width * count, kept, sizeof(kept))
