# out[b, c] = min over a of left[b, a] + right[a, c], exactly, without trying every a.
#
# Tables are square, with rows padded to whole vectors. Each way of finding the product makes a
# *shortlist* of the a worth trying for each b, and _accumulate tries those for all c at once.

cdef struct Bench:
    int size
    int stride
    int32_t* shortlists
    int32_t* lengths
    double* lows
    double* gaps
    double* spare


cdef inline void _transpose(Bench* bench, const double* table, double* out) noexcept nogil:
    cdef int64_t row = 0, column, size = bench.size, stride = bench.stride, below
    while row + 4 <= size:
        for column in range(size):
            for below in range(4):
                out[column * stride + row + below] = table[(row + below) * stride + column]
        row += 4
    for below in range(row, size):
        for column in range(size):
            out[column * stride + below] = table[below * stride + column]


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


cdef void _shortlist_all(Bench* bench) noexcept nogil:
    cdef int64_t b, a
    for b in range(bench.size):
        bench.lengths[b] = bench.size
        for a in range(bench.size):
            bench.shortlists[b * bench.stride + a] = a


cdef inline int _shortlist_below(
    Bench* bench, int64_t b, const double* row, double limit
) noexcept nogil:
    """List the a with row[a] + gaps[a] < limit, and return how many there are."""
    cdef int32_t* shortlist = bench.shortlists + b * bench.stride
    cdef int length = 0, a = 0
    cdef uint64_t passing
    while a < bench.stride:
        passing = bits_i64(less_f64(load_f64(row + a) + load_f64(bench.gaps + a), splat_f64(limit)))
        while passing:
            shortlist[length] = a + lowest_bit(passing)
            length += 1
            passing &= passing - 1
        a += LANES64
    bench.lengths[b] = length
    return length


cdef inline void _measure_gaps(Bench* bench, const double* right, const double* base) noexcept nogil:
    """Make right[a, c] >= gaps[a] + base[c] hold as tightly as it can."""
    cdef int64_t a
    for a in range(bench.size):
        bench.gaps[a] = lowest_sum(right + a * bench.stride, -1, base, bench.stride)


cdef bint _shortlist_rivals(
    Bench* bench, const double* left, const double* right, int64_t most
) noexcept nogil:
    """Pick a strong a, and list those that may beat it anywhere. Give up past `most` in all."""
    cdef int64_t b, a, sample, stride = bench.stride, total = 0
    fill(bench.lows, 0, stride)
    # A few rows and columns are enough to tell which label is strong.
    for sample in range(8):
        b = sample * bench.size // 8
        add(bench.lows, left + b * stride, stride)
        for a in range(bench.size):
            bench.lows[a] += right[a * stride + b]
    cdef int champion = place_of_lowest(bench.lows, bench.size)
    _measure_gaps(bench, right, right + champion * stride)
    bench.gaps[champion] = INFINITY
    for b in range(bench.size):
        total += _shortlist_below(bench, b, left + b * stride, left[b * stride + champion])
        bench.shortlists[b * stride + bench.lengths[b]] = champion
        bench.lengths[b] += 1
        if total > most * (b + 8) // (bench.size + 7):
            return False
    return True


cdef void _shortlist_compatible(Bench* bench, Network* net, int64_t half) noexcept nogil:
    """For each label at this half's end of an edge, list its compatible partners."""
    cdef int64_t* starts = starts_of(net, half >> 1)
    cdef int64_t a, at, row
    memset(bench.lengths, 0, bench.size * sizeof(int32_t))
    for a in range(bench.size):
        for at in range(starts[a], starts[a + 1]):
            row = net.partners[at] if half & 1 else a
            bench.shortlists[row * bench.stride + bench.lengths[row]] = (
                a if half & 1 else net.partners[at]
            )
            bench.lengths[row] += 1


cdef void _product_by_lists(
    Bench* bench, Network* net, int64_t from_b, int64_t from_c, const double* left,
    const double* right, const double* left_turned, const double* right_turned, double* out
) noexcept nogil:
    """Kumar and Torr's message: the compatible pairs of either edge, then a bound on all others."""
    cdef int64_t b, c, at, stride = bench.stride, size = bench.size
    cdef double* row = bench.spare + size * stride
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
        _shortlist_below(bench, b, row, -lowest_sum(bench.lows, -1, out + b * stride, stride))
    _accumulate(bench, left, right, out, False)


cdef void _soft_product(
    Bench* bench, const double* left, const double* right, double* out
) noexcept nogil:
    """The same with sums of probabilities, each relative to its row's or its column's largest."""
    cdef int64_t a, b, c, size = bench.size, stride = bench.stride
    cdef double* row = bench.spare + size * stride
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
