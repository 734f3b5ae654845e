# Gaps from one point to many: distances, left squared under l2. Four are measured at once, so that
# they share the sums across lanes. Except for bits, a point fills whole cache lines.

cdef enum:
    SQUARED_BYTES, L1_BYTES, BITS, SQUARED_FLOATS, L1_FLOATS

cdef struct Points:
    const char* start
    int64_t size  # of one, in bytes
    int measure


cdef int _read_points(Points* points, array, int metric) except -1:
    points.start = <const char*>any_data(array)
    points.size = array.shape[1] * array.itemsize
    if array.itemsize > 1:
        points.measure = L1_FLOATS if metric == L1 else SQUARED_FLOATS
    else:
        points.measure = BITS if metric == HAMMING else L1_BYTES if metric == L1 else SQUARED_BYTES
    return 0


cdef inline const char* _point(const Points* points, int64_t node) noexcept nogil:
    return points.start + node * points.size


cdef inline vi32 _add_terms(int measure, vi32 sums, vu8 a, vu8 b) noexcept nogil:
    """For floats, `sums` holds their bits."""
    cdef vi16 even, odd
    cdef vf32 step = <vf32>a - <vf32>b
    if measure == SQUARED_FLOATS:
        return <vi32>(<vf32>sums + step * step)
    if measure == L1_FLOATS:
        return <vi32>(<vf32>sums + v.abs_f32(step))
    if measure == L1_BYTES:
        return sums + <vi32>v.abs_diff8_u8(a, b)
    even = (<vi16>a & 255) - (<vi16>b & 255)
    odd = <vi16>(<vu16>a >> 8) - <vi16>(<vu16>b >> 8)
    return sums + v.dot2_i16(even, even) + v.dot2_i16(odd, odd)


cdef inline vf32 _pair_sums(vf32 a, vf32 b) noexcept nogil:
    return v.evens_f32(a, b) + v.odds_f32(a, b)


cdef inline void _measure_in_fours(
    int measure, const Points* points, const char* target, const int32_t* nodes, int64_t count,
    float* gaps,
) noexcept nogil:
    cdef const uint8_t* four[4]
    cdef vi32 sums[4]
    cdef vf32 totals[4]
    cdef vf32 joined
    cdef vu8 piece
    cdef int64_t first = 0, at
    cdef int i
    while first < count:
        for i in range(4):
            four[i] = <const uint8_t*>_point(points, nodes[min(first + i, count - 1)])
            sums[i] = v.splat_i32(0)
        at = 0
        while at < points.size:
            piece = v.load_u8(<const uint8_t*>target + at)
            for i in range(4):
                sums[i] = _add_terms(measure, sums[i], v.load_u8(four[i] + at), piece)
            at += LANES8
        for i in range(4):
            totals[i] = <vf32>sums[i] if measure > BITS else v.to_f32(sums[i])
        joined = _pair_sums(_pair_sums(totals[0], totals[1]), _pair_sums(totals[2], totals[3]))
        for i in range(LANES32 // 8):
            joined = _pair_sums(joined, joined)
        v.store_f32(gaps + first, joined)
        first += 4


cdef inline void _measure_bits(
    const char* start, int64_t size, const char* target, const int32_t* nodes, int64_t count,
    float* gaps,
) noexcept nogil:
    cdef int64_t at
    for at in range(count):
        gaps[at] = hamming(<const uint8_t*>target, <const uint8_t*>start + nodes[at] * size, size)


cdef void _measure(
    const Points* points, const char* target, const int32_t* nodes, int64_t count, float* gaps
) noexcept nogil:
    """`gaps` needs room for 16 more than `count`."""
    if points.measure == SQUARED_BYTES:
        _measure_in_fours(SQUARED_BYTES, points, target, nodes, count, gaps)
    elif points.measure == SQUARED_FLOATS:
        _measure_in_fours(SQUARED_FLOATS, points, target, nodes, count, gaps)
    elif points.measure == L1_BYTES:
        _measure_in_fours(L1_BYTES, points, target, nodes, count, gaps)
    elif points.measure == L1_FLOATS:
        _measure_in_fours(L1_FLOATS, points, target, nodes, count, gaps)
    elif points.size == 32:  # The usual size of a binary descriptor unrolls.
        _measure_bits(points.start, 32, target, nodes, count, gaps)
    else:
        _measure_bits(points.start, points.size, target, nodes, count, gaps)
