# Each query's shortlist: the rows whose scores leave them a chance, until they are rechecked.
#
# The threshold falls whenever k rows are known to be within some distance: from their scores when
# the list fills, and from their true distances when thinning it frees too little room.

cdef enum:
    START_OF_ROW = 128  # bytes to prefetch
    WHOLE_ROW = 2048
    MOST_RANKED = 32 + 32 * WIDE
    RUN = 64  # scores whose verdicts fill one word
    MOST_RUNS = PANEL_ROWS >> 6


cdef struct Base:
    Space space
    const char* vectors
    int dtype
    int query_dtype
    int64_t vector_bytes
    const int32_t* rows  # of each place; NULL if the same
    int64_t k
    int64_t capacity  # of a shortlist, which has room for a run and a block more


cdef inline void fold_blocks(const float* scores, int64_t count, float* lows) noexcept nogil:
    """Find the lowest score at each place within a block."""
    cdef vf32 left = v.splat_f32(INFINITY), right = left
    cdef int64_t i
    for i in range(count // BLOCK_ROWS):
        left = v.min_f32(left, v.load_f32(scores + i * BLOCK_ROWS))
        right = v.min_f32(right, v.load_f32(scores + i * BLOCK_ROWS + LANES32))
    v.store_f32(lows, left)
    v.store_f32(lows + LANES32, right)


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
    for turn in range(1, LANES32):
        ranks -= v.less_f32(v.permute_f32(x, v.iota_i32() ^ turn), x)
    cdef vi32 early = v.less_i32(ranks, v.splat_i32(<int32_t>k))
    return v.highest_f32(v.select_f32(early, x, v.splat_f32(-INFINITY)))


cdef inline float kth_of_few(const float* scores, int64_t count, int64_t k) noexcept nogil:
    """The highest score with fewer than k below it. Ranking them all takes no branch."""
    cdef vf32 high = v.splat_f32(-INFINITY), none = high, left, right, other
    cdef vi32 left_ranks, right_ranks, most = v.splat_i32(<int32_t>k)
    cdef int64_t block, i
    for block in range(count // BLOCK_ROWS):
        left = v.load_f32(scores + block * BLOCK_ROWS)
        right = v.load_f32(scores + block * BLOCK_ROWS + LANES32)
        left_ranks = right_ranks = v.splat_i32(0)
        for i in range(count):
            other = v.splat_f32(scores[i])
            left_ranks -= v.less_f32(other, left)
            right_ranks -= v.less_f32(other, right)
        high = v.max_f32(high, v.select_f32(v.less_i32(left_ranks, most), left, none))
        high = v.max_f32(high, v.select_f32(v.less_i32(right_ranks, most), right, none))
    return v.highest_f32(high)


cdef float kth_score(const float* scores, int64_t count, int64_t k) noexcept nogil:
    """A score that k or a few more of these whole blocks are within; infinity if there is none."""
    cdef float lows[BLOCK_ROWS]
    cdef float low, high, middle
    cdef int64_t within
    if k <= count <= MOST_RANKED:
        return kth_of_few(scores, count, k)
    fold_blocks(scores, count, lows)
    if 3 * k <= BLOCK_ROWS:
        return kth_of_few(lows, BLOCK_ROWS, k)
    low = v.lowest_f32(v.min_f32(v.load_f32(lows), v.load_f32(lows + LANES32)))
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
    cdef int64_t padded = pad_shortlist(query), i, kept = 0
    cdef float kth, score
    if query.size <= LANES32:
        kth = kth_of_lanes(v.load_f32(query.scores), base.k)
    else:
        kth = kth_score(query.scores, padded, base.k)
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


cdef inline void prefetch_row(Base* base, int64_t place, int64_t most_bytes) noexcept nogil:
    cdef const char* vector = base.vectors + place * base.vector_bytes
    cdef int64_t size = min(base.vector_bytes, most_bytes), line
    for line in range((size + 63) // 64):
        v.prefetch(vector + 64 * line)
    v.prefetch(vector + size - 1)
    if base.rows != NULL:
        v.prefetch(base.rows + place)


cdef inline void prefetch_shortlist(Base* base, Query* query) noexcept nogil:
    cdef int64_t i
    for i in range(min(query.size, 32)):
        prefetch_row(base, query.places[i], START_OF_ROW)


cdef inline void recheck_all(
    Base* base, Query* query, const int32_t* places, int64_t count
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        if i + 2 < count and base.vector_bytes > START_OF_ROW:
            prefetch_row(base, places[i + 2], WHOLE_ROW)
        recheck(base, query, places[i])


cdef inline int64_t keep_within(Query* query, float highest) noexcept nogil:
    """Move the rows that score no more than this to the front, and return how many they are."""
    cdef int64_t i, kept = 0
    for i in range(query.size):
        query.scores[i], query.scores[kept] = query.scores[kept], query.scores[i]
        query.places[i], query.places[kept] = query.places[kept], query.places[i]
        kept += query.scores[kept] <= highest
    return kept


cdef void settle(Base* base, Query* query, float kth) noexcept nogil:
    """Empty the shortlist into the results: first the likeliest rows, which rule out others."""
    cdef int64_t likeliest = keep_within(query, kth), kept = likeliest, i
    recheck_all(base, query, query.places, likeliest)
    tighten(&base.space, query, in_code_space(&base.space, query, query.top.bound))
    for i in range(likeliest, query.size):
        query.places[kept] = query.places[i]
        kept += query.scores[i] <= query.threshold
    if kept > likeliest:
        recheck_all(base, query, query.places + likeliest, kept - likeliest)
        tighten(&base.space, query, in_code_space(&base.space, query, query.top.bound))
    query.patience -= query.size
    query.size = 0
    if query.patience < 0:
        query.threshold = -INFINITY


cdef void make_room(Base* base, Query* query) noexcept nogil:
    cdef float kth = thin(base, query)
    if 2 * query.size > base.capacity + base.k:
        settle(base, query, kth)


cdef inline int64_t promising_runs(
    const float* scores, int64_t count, vf32 threshold, int32_t* starts
) noexcept nogil:
    """List the runs that hold a score within the threshold, with no branch to mispredict."""
    cdef int64_t found = 0, run, i
    cdef vf32 low
    for run in range((count + RUN - 1) // RUN):
        low = v.load_f32(scores + run * RUN)
        for i in range(1, RUN // LANES32):
            low = v.min_f32(low, v.load_f32(scores + run * RUN + i * LANES32))
        starts[found] = <int32_t>(run * RUN)
        found += v.bits_i32(v.at_most_f32(low, threshold)) != 0
    return found


cdef inline uint64_t verdicts(const float* scores, vf32 threshold) noexcept nogil:
    cdef uint64_t passed = 0
    cdef int i
    for i in range(RUN // LANES32):
        passed |= v.bits_i32(v.at_most_f32(v.load_f32(scores + i * LANES32), threshold)) << (
            i * LANES32
        )
    return passed


cdef void collect(
    Base* base, Query* query, float* scores, int64_t count, vf32 lows, int64_t first
) noexcept nogil:
    """Shortlist the scores within the threshold; they are those of the places from `first`."""
    cdef int32_t starts[MOST_RUNS]
    cdef int64_t runs, run, at, size
    cdef uint64_t passed
    cdef float kth
    if query.threshold == FLT_MAX and base.k < count:
        kth = kth_of_lanes(lows, base.k) if 3 * base.k <= LANES32 else kth_score(scores, count, base.k)
        tighten(&base.space, query, farthest_at(&base.space, query, kth))
    for at in range(RUN // LANES32 - 2):
        v.store_f32(scores + count + at * LANES32, v.splat_f32(INFINITY))
    runs = promising_runs(scores, count, v.splat_f32(query.threshold), starts)
    for run in range(runs):
        passed = verdicts(scores + starts[run], v.splat_f32(query.threshold))
        size = query.size
        while passed:
            at = starts[run] + v.lowest_bit(passed)
            passed &= passed - 1
            query.scores[size] = scores[at]
            query.places[size] = <int32_t>(first + at)
            size += 1
        query.size = size
        if size >= base.capacity:
            make_room(base, query)


cdef void drop_worst(Query* query) noexcept nogil:
    cdef float worst = highest_finite(query.scores, pad_shortlist(query))
    cdef int64_t at = query.size - 1
    while query.scores[at] != worst:
        at -= 1
    query.size -= 1
    query.scores[at] = query.scores[query.size]
    query.places[at] = query.places[query.size]
