# out[b, c] = min over a of left[b, a] + right[a, c], exactly, without trying every a.
#
# Tables are square, and padded to whole vectors both ways. Each way of finding the product makes
# a *shortlist* of the a worth trying for each b, and _accumulate tries those for all c at once.

cdef enum:
    MOST_HOLES = 4

cdef struct Bench:
    int size
    int stride
    int32_t* shortlists
    int32_t* lengths
    int32_t* everything
    double* lows
    double* gaps
    double* base
    double* spare


cdef inline void _transpose_block(const double* table, double* out, int64_t stride) noexcept nogil:
    cdef vi64 rows[LANES64]
    cdef vi64 zipped[LANES64]
    cdef int row, _
    for row in range(<int>LANES64):
        rows[row] = <vi64>load_f64(table + row * stride)
    for _ in range(lowest_bit(LANES64)):
        for row in range(LANES64 // 2):
            zipped[2 * row] = zip_low_i64(rows[row], rows[row + LANES64 // 2])
            zipped[2 * row + 1] = zip_high_i64(rows[row], rows[row + LANES64 // 2])
        for row in range(<int>LANES64):
            rows[row] = zipped[row]
    for row in range(<int>LANES64):
        store_f64(out + row * stride, <vf64>rows[row])


cdef inline vf64 _lowest_of_each(vf64* rows) noexcept nogil:
    """The least lane of each of LANES64 vectors, which are overwritten."""
    cdef int row, level, half
    cdef vi64 first, second
    for level in range(lowest_bit(LANES64)):
        half = LANES64 >> level + 1
        for row in range(half):
            first, second = <vi64>rows[row], <vi64>rows[row + half]
            rows[row] = min_f64(<vf64>zip_low_i64(first, second), <vf64>zip_high_i64(first, second))
    return rows[0]


cdef void _transpose(Bench* bench, const double* table, double* out) noexcept nogil:
    cdef int64_t down, across, stride = bench.stride
    for down in range(stride // LANES64):
        for across in range(stride // LANES64):
            _transpose_block(
                table + (down * stride + across) * LANES64,
                out + (across * stride + down) * LANES64, stride
            )


cdef inline void _accumulate_block(
    Bench* bench, const double* left, const double* right, double* out, bint fresh, int vectors
) noexcept nogil:
    cdef int64_t b, at, a, v, stride = bench.stride
    cdef int32_t* shortlist
    cdef vf64 best[4]
    cdef vf64 offset
    for b in range(bench.size):
        shortlist = bench.shortlists + b * stride
        for v in range(vectors):
            best[v] = splat_f64(INFINITY) if fresh else load_f64(out + b * stride + v * LANES64)
        for at in range(bench.lengths[b]):
            a = shortlist[at]
            offset = splat_f64(left[b * stride + a])
            for v in range(vectors):
                best[v] = min_f64(best[v], offset + load_f64(right + a * stride + v * LANES64))
        for v in range(vectors):
            store_f64(out + b * stride + v * LANES64, best[v])


cdef void _accumulate(
    Bench* bench, const double* left, const double* right, double* out, bint fresh
) noexcept nogil:
    """Lower `out` by the shortlists, a few columns at a time, which then stay in the cache."""
    cdef int c = 0
    while c + 4 * LANES64 <= bench.stride:
        _accumulate_block(bench, left, right + c, out + c, fresh, 4)
        c += 4 * LANES64
    while c < bench.stride:
        _accumulate_block(bench, left, right + c, out + c, fresh, 1)
        c += LANES64


cdef void _product_in_full(
    Bench bench, const double* left, const double* right, double* out
) noexcept nogil:
    bench.shortlists = bench.everything
    bench.lengths = bench.everything + bench.size * bench.stride
    _accumulate(&bench, left, right, out, True)


cdef inline int _shortlist_below(
    Bench* bench, int64_t b, const double* row, double limit
) noexcept nogil:
    """List the a with row[a] + gaps[a] < limit, and return how many there are."""
    cdef int32_t* shortlist = bench.shortlists + b * bench.stride
    cdef int length = 0, first, at
    cdef uint64_t passing
    cdef vf64 offers
    for first in range(0, bench.stride, 64):
        passing = 0
        for at in range(min(bench.stride - first, 64) // LANES64):
            offers = load_f64(row + first + at * LANES64)
            offers += load_f64(bench.gaps + first + at * LANES64)
            passing |= bits_i64(less_f64(offers, splat_f64(limit))) << at * LANES64
        while passing:
            shortlist[length] = first + lowest_bit(passing)
            length += 1
            passing &= passing - 1
    bench.lengths[b] = length
    return length


cdef void _measure_gaps(Bench* bench, const double* right, const double* base) noexcept nogil:
    """Make right[a, c] >= gaps[a] + base[c] hold as tightly as it can."""
    cdef int64_t a = 0, c, row, stride = bench.stride
    cdef vf64 lows[LANES64]
    while a < stride:
        for row in range(<int>LANES64):
            lows[row] = splat_f64(INFINITY)
        c = 0
        while c < stride:
            for row in range(<int>LANES64):
                lows[row] = min_f64(
                    load_f64(right + (a + row) * stride + c) - load_f64(base + c), lows[row]
                )
            c += LANES64
        store_f64(bench.gaps + a, _lowest_of_each(lows))
        a += LANES64
    fill(bench.gaps + bench.size, INFINITY, stride - bench.size)


cdef inline int _champion(Bench* bench, const double* left, const double* right) noexcept nogil:
    """Return a strong a. A few rows and columns tell, in pairs since one may forbid it."""
    cdef int64_t a, sample, b, c, stride = bench.stride
    fill(bench.lows, 0, stride)
    for sample in range(4):
        b = sample * bench.size // 9
        c = (sample + 4) * bench.size // 9
        for a in range(stride):
            bench.lows[a] += lesser(left[b * stride + a], left[c * stride + a])
        for a in range(bench.size):
            bench.lows[a] += lesser(right[a * stride + b], right[a * stride + c])
    return place_of_lowest(bench.lows, bench.size)


cdef inline double _copy_column(Bench* bench, const double* table, int c) noexcept nogil:
    """Put a column in `lows`, and return its least cost."""
    cdef int64_t a
    for a in range(bench.size):
        bench.lows[a] = table[a * bench.stride + c]
    return lowest(bench.lows, bench.size)


cdef bint _product_by_rivals(
    Bench* bench, const double* left, const double* right, double* out, int64_t most
) noexcept nogil:
    """Try a strong a, and those that may beat it anywhere. Give up past `most` of them in all.

    Once beliefs have a peak, that is far fewer than the compatible pairs.
    """
    cdef int64_t b, stride = bench.stride, size = bench.size, total = 0
    cdef int champion = _champion(bench, left, right), c, hole, hole_count = 0
    cdef int holes[MOST_HOLES]
    # A hole is a column that forbids the champion alone. It is worked out apart.
    memcpy(bench.base, right + champion * stride, stride * sizeof(double))
    for c in range(size):
        if bench.base[c] == INFINITY and _copy_column(bench, right, c) < INFINITY:
            if hole_count == MOST_HOLES:
                return False
            holes[hole_count] = c
            hole_count += 1
            bench.base[c] = -INFINITY
    _measure_gaps(bench, right, bench.base)
    bench.gaps[champion] = INFINITY
    for b in range(size):
        total += _shortlist_below(bench, b, left + b * stride, left[b * stride + champion])
        bench.shortlists[b * stride + bench.lengths[b]] = champion
        bench.lengths[b] += 1
        if total > size + most * (b + 8) // (size + 7):
            return False
    _accumulate(bench, left, right, out, True)
    for hole in range(hole_count):
        _copy_column(bench, right, holes[hole])
        for b in range(size):
            out[b * stride + holes[hole]] = lowest_sum(bench.lows, 1, left + b * stride, size)
    return True


cdef void _shortlist_compatible(Bench* bench, Network* net, int64_t half) noexcept nogil:
    """For each label at this half's end of an edge, list its compatible partners."""
    cdef int64_t* starts = starts_of(net, half >> 1)
    cdef int64_t a, at, row
    memset(bench.lengths, 0, bench.size * sizeof(int32_t))
    for a in range(net.label_count):
        for at in range(starts[a], starts[a + 1]):
            row = net.partners[at] if half & 1 else a
            bench.shortlists[row * bench.stride + bench.lengths[row]] = (
                a if half & 1 else net.partners[at]
            )
            bench.lengths[row] += 1


cdef int64_t _product_by_lists(
    Bench* bench, Network* net, int64_t from_b, int64_t from_c, const double* left,
    const double* right, const double* left_turned, const double* right_turned, double* out
) noexcept nogil:
    """Kumar and Torr's message: the compatible pairs of either edge, then a bound on all others.

    Return how many of those others the bound left to try.
    """
    cdef int64_t b, c, at, stride = bench.stride, size = bench.size, total = 0
    cdef double* row = bench.base
    cdef double slack
    _shortlist_compatible(bench, net, from_c)
    _accumulate(bench, right_turned, left_turned, bench.spare, True)
    _transpose(bench, bench.spare, out)
    # What is left of `right` is at least lows[c] + gaps[a].
    memcpy(bench.spare, right, size * stride * sizeof(double))
    for c in range(size):
        for at in range(bench.lengths[c]):
            bench.spare[bench.shortlists[c * stride + at] * stride + c] = INFINITY
    fill(bench.lows, INFINITY, stride)
    for at in range(size):
        relax(bench.lows, 0, 1, bench.spare + at * stride, stride)
    _measure_gaps(bench, bench.spare, bench.lows)

    _shortlist_compatible(bench, net, from_b)
    _accumulate(bench, left, right, out, False)
    for b in range(size):
        memcpy(row, left + b * stride, stride * sizeof(double))
        for at in range(bench.lengths[b]):
            row[bench.shortlists[b * stride + at]] = INFINITY
        at = place_of_lowest(row, size)
        relax(out + b * stride, row[at], 1, right + at * stride, stride)
        slack = -lowest_sum(bench.lows, -1, out + b * stride, stride)
        total += _shortlist_below(bench, b, row, slack)
    _accumulate(bench, left, right, out, False)
    return total


cdef void _soft_product(
    Bench* bench, const double* left, const double* right, double* out
) noexcept nogil:
    """The same with sums of probabilities, each relative to its row's or its column's largest."""
    cdef int64_t a, b, c, size = bench.size, stride = bench.stride
    cdef double* row = bench.base
    cdef double* sums
    cdef double low
    fill(bench.lows, INFINITY, size)
    for a in range(size):
        relax(bench.lows, 0, 1, right + a * stride, size)
    for a in range(size):
        for c in range(size):
            bench.spare[a * stride + c] = exp(bench.lows[c] - right[a * stride + c])
    for b in range(size):
        sums = out + b * stride
        low = lowest(left + b * stride, size)
        fill(sums, 0, size)
        for a in range(size):
            add_scaled(sums, exp(low - left[b * stride + a]), bench.spare + a * stride, size)
        for c in range(size):
            if sums[c] > 1e-280:
                sums[c] = low + bench.lows[c] - log(sums[c])
            else:
                for a in range(size):
                    row[a] = left[b * stride + a] + right[a * stride + c]
                sums[c] = soft_lowest(row, size)
