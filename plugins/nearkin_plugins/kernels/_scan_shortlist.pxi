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
    float gap  # where scores are trusted: none is wanted that is this far above the lowest,
    int64_t fewest  # except to make up this many


cdef inline float fold_blocks(const float* scores, int64_t count, float* lows) noexcept nogil:
    """Find the lowest score at each place within a block, and return the lowest of all."""
    cdef vf32 left = v.splat_f32(INFINITY), right = left
    cdef int64_t i
    for i in range(count // BLOCK_ROWS):
        left = v.min_f32(left, v.load_f32(scores + i * BLOCK_ROWS))
        right = v.min_f32(right, v.load_f32(scores + i * BLOCK_ROWS + LANES32))
    v.store_f32(lows, left)
    v.store_f32(lows + LANES32, right)
    return v.lowest_f32(v.min_f32(left, right))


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
    low = fold_blocks(scores, count, lows)
    if 3 * k <= BLOCK_ROWS:
        return kth_of_few(lows, BLOCK_ROWS, k)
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


cdef inline int64_t append_within(
    Query* query, int64_t size, vf32 scores, vi32 places, vf32 threshold
) noexcept nogil:
    """Put the scores within the threshold at `size` in the shortlist, and return its new size."""
    cdef uint64_t passed = v.at_most_bits_f32(scores, threshold)
    v.store_f32(query.scores + size, <vf32>v.compress_i32(<vi32>scores, passed))
    v.store_i32(query.places + size, v.compress_i32(places, passed))
    return size + v.popcount(passed)


cdef inline void drop_above(Query* query, float highest) noexcept nogil:
    """Shorten a padded shortlist."""
    cdef int64_t kept = 0, i
    cdef float score
    if WIDE:
        for i in range((query.size + LANES32 - 1) // LANES32):
            kept = append_within(
                query, kept, v.load_f32(query.scores + i * LANES32),
                v.load_i32(query.places + i * LANES32), v.splat_f32(highest),
            )
    else:
        for i in range(query.size):
            score = query.scores[i]
            query.scores[kept] = score
            query.places[kept] = query.places[i]
            kept += score <= highest
    query.size = kept


cdef float thin(Base* base, Query* query) noexcept nogil:
    """Drop the rows that k others are surely nearer than, and return the score of those k."""
    cdef int64_t padded = pad_shortlist(query)
    cdef float kth
    if query.size <= LANES32:
        kth = kth_of_lanes(v.load_f32(query.scores), base.k)
    else:
        kth = kth_score(query.scores, padded, base.k)
    tighten(&base.space, query, farthest_at(&base.space, query, kth))
    drop_above(query, query.threshold)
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
        found += v.at_most_bits_f32(low, threshold) != 0
    return found


cdef inline void append_run(
    Query* query, const float* scores, int64_t first, bint crowded
) noexcept nogil:
    """Where few scores pass, picking them out beats compressing every vector."""
    cdef vf32 threshold = v.splat_f32(query.threshold), some
    cdef vi32 places = v.iota_i32() + <int32_t>first
    cdef int64_t size = query.size, i
    cdef uint64_t passed = 0
    for i in range(RUN // LANES32):
        some = v.load_f32(scores + i * LANES32)
        if WIDE and crowded:
            size = append_within(query, size, some, places + <int32_t>(i * LANES32), threshold)
        else:
            passed |= v.at_most_bits_f32(some, threshold) << (i * LANES32)
    while passed:
        i = v.lowest_bit(passed)
        passed &= passed - 1
        query.scores[size] = scores[i]
        query.places[size] = <int32_t>(first + i)
        size += 1
    query.size = size


cdef void set_first_threshold(
    Base* base, Query* query, const float* scores, int64_t count, vf32 lows
) noexcept nogil:
    cdef float reach = v.lowest_f32(lows) + base.gap, kth
    if base.gap < INFINITY and base.fewest <= count_within(scores, count, reach) <= base.capacity:
        query.threshold = reach
    elif base.k < count:
        if 3 * base.k <= LANES32:
            kth = kth_of_lanes(lows, base.k)
        else:
            kth = kth_score(scores, count, base.k)
        tighten(&base.space, query, farthest_at(&base.space, query, kth))


cdef void collect(
    Base* base, Query* query, float* scores, int64_t count, vf32 lows, int64_t first
) noexcept nogil:
    """Shortlist the scores within the threshold; they are those of the places from `first`."""
    cdef int32_t starts[MOST_RUNS]
    cdef int64_t i
    if query.threshold == FLT_MAX:
        set_first_threshold(base, query, scores, count, lows)
    for i in range(RUN // LANES32 - 2):
        v.store_f32(scores + count + i * LANES32, v.splat_f32(INFINITY))
    for i in range(promising_runs(scores, count, v.splat_f32(query.threshold), starts)):
        append_run(query, scores + starts[i], first + starts[i], base.k > 3)
        if query.size >= base.capacity:
            make_room(base, query)


cdef void drop_worst(Query* query) noexcept nogil:
    cdef float worst = highest_finite(query.scores, pad_shortlist(query))
    cdef int64_t at = query.size - 1
    while query.scores[at] != worst:
        at -= 1
    query.size -= 1
    query.scores[at] = query.scores[query.size]
    query.places[at] = query.places[query.size]


cdef void drop_beyond_gap(Base* base, Query* query) noexcept nogil:
    cdef int64_t padded = pad_shortlist(query)
    cdef float lows[BLOCK_ROWS]
    cdef float reach = fold_blocks(query.scores, padded, lows) + base.gap
    if count_within(query.scores, padded, reach) < base.fewest:
        reach = kth_score(query.scores, padded, base.fewest)
    drop_above(query, reach)
