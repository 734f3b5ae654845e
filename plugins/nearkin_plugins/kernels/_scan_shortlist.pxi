# Each query's shortlist: the rows whose scores leave them a chance, until they are rechecked.
#
# The threshold falls whenever k rows are known to be within some distance: from their scores when
# the list fills, and from their true distances when thinning it frees too little room.

cdef enum:  # cache lines to prefetch
    START_OF_ROW = 4
    WHOLE_ROW = 32


cdef struct Base:
    Space space
    const char* vectors
    int dtype
    int query_dtype
    int64_t vector_bytes
    const int32_t* rows  # of each place; NULL if the same
    int64_t k
    int64_t capacity  # of a shortlist, which has room for a block more


cdef inline vf32 lowest_in_lanes(const float* scores, int64_t count) noexcept nogil:
    cdef vf32 left = v.splat_f32(INFINITY), right = left
    cdef int64_t i
    for i in range(count // BLOCK_ROWS):
        left = v.min_f32(left, v.load_f32(scores + i * BLOCK_ROWS))
        right = v.min_f32(right, v.load_f32(scores + i * BLOCK_ROWS + LANES32))
    return v.min_f32(left, right)


cdef inline float highest_finite(const float* scores, int64_t count) noexcept nogil:
    cdef vf32 high = v.splat_f32(-FLT_MAX), x
    cdef int64_t i
    for i in range(count // LANES32):
        x = v.load_f32(scores + i * LANES32)
        x = v.select_f32(v.less_f32(x, v.splat_f32(INFINITY)), x, v.splat_f32(-FLT_MAX))
        high = v.max_f32(high, x)
    return v.highest_f32(high)


cdef inline int64_t count_within(const float* scores, int64_t count, float bound) noexcept nogil:
    cdef vi32 counts = v.splat_i32(0)
    cdef int64_t i
    for i in range(count // LANES32):
        counts -= v.at_most_f32(v.load_f32(scores + i * LANES32), v.splat_f32(bound))
    return v.sum_i32(counts)


cdef inline float kth_of_lanes(vf32 x, int64_t k) noexcept nogil:
    cdef vi32 ranks = v.splat_i32(0)
    cdef int turn
    for turn in range(LANES32):
        ranks -= v.less_f32(v.permute_f32(x, v.iota_i32() ^ turn), x)
    cdef vi32 early = v.less_i32(ranks, v.splat_i32(<int32_t>k))
    return v.highest_f32(v.select_f32(early, x, v.splat_f32(-INFINITY)))


cdef float kth_score(const float* scores, int64_t count, int64_t k) noexcept nogil:
    """A score that k or a few more of these whole blocks are within; infinity if there is none."""
    cdef vf32 lows = lowest_in_lanes(scores, count)
    cdef float low = v.lowest_f32(lows), high, middle
    cdef int64_t within
    if k == 1:
        return low
    if 2 * k <= LANES32:
        return kth_of_lanes(lows, k)
    high = highest_finite(scores, count)
    within = count_within(scores, count, high)
    if within < k:
        return INFINITY
    for _ in range(12):
        middle = (low + high) / 2
        within = count_within(scores, count, middle)
        if k <= within <= k + k // 8 + 1:
            return middle
        low = middle if within < k else low
        high = high if within < k else middle
    return high


cdef inline int64_t pad_shortlist(Query* query) noexcept nogil:
    v.store_f32(query.scores + query.size, v.splat_f32(INFINITY))
    v.store_f32(query.scores + query.size + LANES32, v.splat_f32(INFINITY))
    return round_up(query.size, BLOCK_ROWS)


cdef float thin(Base* base, Query* query) noexcept nogil:
    """Drop the rows that k others are surely nearer than, and return the score of those k."""
    cdef float kth = kth_score(query.scores, pad_shortlist(query), base.k), score
    cdef int64_t i, kept = 0
    tighten(&base.space, query, farthest_at(&base.space, query, kth))
    cdef float threshold = query.threshold
    for i in range(query.size):
        score = query.scores[i]
        query.scores[kept] = score
        query.places[kept] = query.places[i]
        kept += score <= threshold
    query.size = kept
    return kth


cdef inline int64_t row_at(Base* base, int64_t place) noexcept nogil:
    return place if base.rows == NULL else base.rows[place]


cdef void recheck(Base* base, Query* query, int64_t place) noexcept nogil:
    cdef const char* vector = base.vectors + place * base.vector_bytes
    cdef double found = distance(
        base.space.metric, query.vector, base.query_dtype, vector, base.dtype, base.space.dimension
    )
    if found <= query.top.bound:
        topk_offer(&query.top, found, row_at(base, place))


cdef inline void prefetch_row(Base* base, int64_t place, int64_t most_lines) noexcept nogil:
    cdef int64_t line
    for line in range(min(base.vector_bytes // 64 + 1, most_lines)):
        v.prefetch(base.vectors + place * base.vector_bytes + 64 * line)


cdef inline void prefetch_shortlist(Base* base, Query* query) noexcept nogil:
    cdef int64_t i
    for i in range(min(query.size, 32)):
        prefetch_row(base, query.places[i], START_OF_ROW)


cdef void settle(Base* base, Query* query, float kth) noexcept nogil:
    """Empty the shortlist into the results, the likeliest rows first."""
    cdef int64_t i
    for i in range(query.size):
        if query.scores[i] <= kth:
            recheck(base, query, query.places[i])
    for i in range(query.size):
        if kth < query.scores[i] <= query.threshold:
            tighten(&base.space, query, in_code_space(&base.space, query, query.top.bound))
            if query.scores[i] <= query.threshold:
                recheck(base, query, query.places[i])
    tighten(&base.space, query, in_code_space(&base.space, query, query.top.bound))
    query.patience -= query.size
    query.size = 0
    if query.patience < 0:
        query.threshold = -INFINITY


cdef void make_room(Base* base, Query* query) noexcept nogil:
    cdef float kth = thin(base, query)
    if 2 * query.size > base.capacity + base.k:
        settle(base, query, kth)


cdef void collect(
    Base* base, Query* query, const float* scores, int64_t count, int64_t first
) noexcept nogil:
    """Shortlist the scores within the threshold; they are those of the places from `first`."""
    cdef int64_t at = 0, i
    cdef uint64_t passed
    cdef vf32 threshold
    if query.threshold == FLT_MAX and base.k < count:
        tighten(&base.space, query, farthest_at(&base.space, query, kth_score(scores, count, base.k)))
    while at < count:
        threshold = v.splat_f32(query.threshold)
        passed = 0
        for i in range(64 // LANES32):
            passed |= v.bits_i32(
                v.at_most_f32(v.load_f32(scores + at + i * LANES32), threshold)
            ) << (i * LANES32)
        if count - at < 64:
            passed &= (<uint64_t>1 << (count - at)) - 1
        while passed:
            i = at + v.lowest_bit(passed)
            passed &= passed - 1
            query.scores[query.size] = scores[i]
            query.places[query.size] = <int32_t>(first + i)
            query.size += 1
            if query.size == base.capacity:
                make_room(base, query)
        at += 64


cdef void drop_worst(Query* query) noexcept nogil:
    cdef float worst = highest_finite(query.scores, pad_shortlist(query))
    cdef int64_t at = query.size - 1
    while query.scores[at] != worst:
        at -= 1
    query.size -= 1
    query.scores[at] = query.scores[query.size]
    query.places[at] = query.places[query.size]
