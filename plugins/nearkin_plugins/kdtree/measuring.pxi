# Measuring the boxes of a node or the points of a leaf, all at once.
#
# Distances stay squared under l2. Boxes and points are measured by the same instructions, so
# rounding never puts a box farther away than a point inside it.

cdef enum:
    LANE_BITS = 31
    MOST_VECTORS = 16  # that one axis of a leaf can fill


cdef inline void _measure(
    const real* low, const real* high, const real* query, int64_t dimension, bint l1, int width,
    bint boxes, real* distances,
) noexcept nogil:
    """The distances to `width` boxes, or to as many points at `low`."""
    cdef vf32 singles[MOST_VECTORS]
    cdef vf64 doubles[MOST_VECTORS]
    cdef vf32 single, gap
    cdef vf64 wide, wide_gap
    cdef int64_t axis, at
    cdef int i
    if real is float:
        for i in range(width // LANES32):
            singles[i] = splat_f32(0)
        for axis in range(dimension):
            single = splat_f32(query[axis])
            for i in range(width // LANES32):
                at = axis * width + i * LANES32
                gap = load_f32(low + at)
                if boxes:
                    gap = max_f32(gap, min_f32(single, load_f32(high + at)))
                gap = gap - single
                singles[i] = singles[i] + abs_f32(gap) if l1 else singles[i] + gap * gap
        for i in range(width // LANES32):
            store_f32(distances + i * LANES32, singles[i])
    else:
        for i in range(width // LANES64):
            doubles[i] = splat_f64(0)
        for axis in range(dimension):
            wide = splat_f64(query[axis])
            for i in range(width // LANES64):
                at = axis * width + i * LANES64
                wide_gap = load_f64(low + at)
                if boxes:
                    wide_gap = max_f64(wide_gap, min_f64(wide, load_f64(high + at)))
                wide_gap = wide_gap - wide
                doubles[i] = (
                    doubles[i] + abs_f64(wide_gap) if l1 else doubles[i] + wide_gap * wide_gap
                )
        for i in range(width // LANES64):
            store_f64(distances + i * LANES64, doubles[i])


# A key is the top 27 bits of a distance, and then its lane. One integer minimum over keys gives
# both the nearest lane, near enough, and whether anything is left within the bound.

cdef inline void _make_keys(
    const real* distances, int width, int32_t lane_bits, int32_t first_lane, uint32_t* keys
) noexcept nogil:
    cdef const int32_t* words = <const int32_t*>distances
    cdef vi32 top
    cdef int i, at
    for i in range(width // LANES32):
        at = i * LANES32
        if real is float:
            top = load_i32(words + at)
        else:
            top = odds_i32(load_i32(words + 2 * at), load_i32(words + 2 * at + LANES32))
        store_u32(keys + at, <vu32>((top & ~lane_bits) | (iota_i32() + (first_lane + at))))


cdef inline uint32_t _last_key(real bound) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, <char*>&bound + sizeof(real) - 4, 4)
    return word | LANE_BITS


cdef inline uint64_t _next_key(const uint32_t* keys, int width, uint64_t floor) noexcept nogil:
    """The lowest key from `floor` up, or else 2**32 or more: lower keys wrap round."""
    cdef vu32 offset = splat_u32(floor)
    cdef vu32 lowest = load_u32(keys) - offset
    cdef int i
    for i in range(1, width // LANES32):
        lowest = min_u32(lowest, load_u32(keys + i * LANES32) - offset)
    return floor + lowest_u32(lowest)


cdef inline uint64_t _within(const uint32_t* keys, int width, uint32_t last) noexcept nogil:
    """A bit for each lane whose key is `last` or lower."""
    cdef uint64_t lanes = 0
    cdef int i
    for i in range(width // LANES32):
        lanes |= bits_i32(at_most_u32(load_u32(keys + i * LANES32), splat_u32(last))) << i * LANES32
    return lanes
