# The search of one query's lists: choose them, score their codes, and shortlist the best.

cdef enum:
    PENDING = 8192  # the most scores held before the best are picked out

cdef struct Lists:
    const uint8_t* codes
    const int64_t* starts
    const uint32_t* rows  # NULL where slots are rows
    const float* biases
    const uint8_t* allowed
    const int64_t* allowed_counts  # for each list
    int64_t lists
    int64_t count
    int64_t size  # of a code
    bint nibbles

# Scores that wait to be offered to the top-k, and the first slot of each of their strips.
cdef struct Pending:
    float* scores
    int64_t* origins
    int64_t count

# The tables of one query.
cdef struct Tables:
    const float* exact
    Rounded rounded
    bint use_rounded


cdef void _prepare(
    Tables* tables, const Lists* lists, const float* exact, float* scratch
) noexcept nogil:
    """Round the tables, if vectors can then look them up."""
    tables.exact = exact
    tables.use_rounded = lists.nibbles or LANES8 == 64
    if lists.nibbles:
        _round_tables(exact, lists.size, 16, &tables.rounded, scratch)
    elif LANES8 == 64:
        _round_tables(exact, lists.size, WORDS, &tables.rounded, scratch)


cdef void _offer_pending(const Lists* lists, Pending* pending, TopK* top) noexcept nogil:
    cdef float bound = FLT_MAX
    cdef int64_t strip, row
    cdef int lane
    cdef uint64_t bits
    cdef const float* scores
    if lists.allowed == NULL and top.size < top.k:
        bound = min(bound, _likely_bound(pending.scores, pending.count, top.k))
    for strip in range(pending.count // LANES8):
        scores = pending.scores + strip * LANES8
        bits = _within(scores, min(bound, <float>top.bound))
        while bits:
            lane = v.lowest_bit(bits)
            bits &= bits - 1
            row = pending.origins[strip] + lane
            if lists.rows != NULL:
                row = lists.rows[row]
            if row < lists.count and (lists.allowed == NULL or lists.allowed[row]):
                topk_offer(top, scores[lane], row)
    pending.count = 0


cdef inline const uint8_t* _strip_at(const Lists* lists, int64_t origin) noexcept nogil:
    return lists.codes + (origin & -BLOCK) * lists.size + (origin & (BLOCK - 1))


cdef inline bint _score_strip(
    const Lists* lists, const Tables* tables, int64_t origin, int first, int last, float base,
    float bound, float* scores,
) noexcept nogil:
    """Score the lanes from `first` to `last`, and give the others infinity.

    Return whether any score is within `bound`.
    """
    cdef const uint8_t* codes = _strip_at(lists, origin)
    cdef int at
    cdef vi32 lanes, inside
    cdef vf32 score, far = v.splat_f32(INFINITY), least = far
    if tables.use_rounded and lists.nibbles:
        _scan_rounded(codes, lists.size, &tables.rounded, True, base, scores)
    elif tables.use_rounded and LANES8 == 64:
        _scan_rounded(codes, lists.size, &tables.rounded, False, base, scores)
    elif lists.nibbles:
        for at in range(LANES8 // 8):
            _scan_eight(codes + 8 * at, lists.size, tables.exact, True, base, scores + 8 * at)
    else:
        for at in range(LANES8 // 8):
            _scan_eight(codes + 8 * at, lists.size, tables.exact, False, base, scores + 8 * at)
    for at in range(4):
        score = v.load_f32(scores + at * LANES32)
        if lists.biases != NULL:
            score += v.load_f32(lists.biases + origin + at * LANES32)
        lanes = v.iota_i32() + v.splat_i32(at * LANES32)
        inside = v.at_most_i32(v.splat_i32(first), lanes) & v.less_i32(lanes, v.splat_i32(last))
        score = v.select_f32(inside, score, far)
        least = v.min_f32(least, score)
        v.store_f32(scores + at * LANES32, score)
    return v.bits_i32(v.at_most_f32(least, v.splat_f32(bound))) != 0


cdef inline void _prefetch_strip(const Lists* lists, int64_t origin) noexcept nogil:
    cdef int64_t at
    if origin < lists.count:
        for at in range(lists.size):
            v.prefetch(_strip_at(lists, origin) + at * BLOCK)
        if lists.biases != NULL:
            for at in range(LANES8 // 16):
                v.prefetch(lists.biases + origin + 16 * at)


cdef void _scan_lists(
    const Lists* lists, const Tables* tables, const TopK* probes, Pending* pending, TopK* top
) noexcept nogil:
    # The first scores give a bound, by which most later strips are dropped at once.
    cdef int64_t room = min(512 + 16 * top.k, <int64_t>PENDING)
    cdef int64_t probe, start, stop, origin, following
    for probe in range(probes.size):
        start, stop = lists.starts[probes.rows[probe]], lists.starts[probes.rows[probe] + 1]
        following = lists.starts[probes.rows[min(probe + 1, probes.size - 1)]] & -LANES8
        origin = start & -LANES8
        while origin < stop and start < stop:
            if pending.count >= room:
                _offer_pending(lists, pending, top)
            if origin + 2 * BLOCK >= stop:  # The processor cannot guess where the next list is.
                _prefetch_strip(lists, following)
                following += LANES8
            if _score_strip(
                lists, tables, origin, max(start - origin, 0), min(stop - origin, <int64_t>LANES8),
                probes.distances[probe], top.bound, pending.scores + pending.count,
            ):
                pending.origins[pending.count // LANES8] = origin
                pending.count += LANES8
            origin += LANES8
    _offer_pending(lists, pending, top)


cdef void _choose_lists(
    const float* scores, int64_t width, int64_t count, TopK* probes
) noexcept nogil:
    """Take the lists of lowest score, nearest first. Past `count`, the scores are infinite."""
    cdef float bound = min(FLT_MAX, _likely_bound(scores, width, probes.k))
    cdef int64_t strip, at
    cdef uint64_t bits
    for strip in range(width // LANES8):
        bits = _within(scores + strip * LANES8, min(bound, <float>probes.bound))
        while bits:
            at = strip * LANES8 + v.lowest_bit(bits)
            bits &= bits - 1
            if at < count:
                topk_offer(probes, scores[at], at)
    topk_finish(probes)


cdef bint _keep_enough(const Lists* lists, TopK* probes, int64_t probe_count) noexcept nogil:
    """Keep the nearest lists, until they allow as many rows as the first `probe_count` hold.

    Return whether they came to that many.
    """
    cdef int64_t lacking = 0, kept = 0, at, one
    for at in range(min(probe_count, probes.size)):
        lacking += lists.starts[probes.rows[at] + 1] - lists.starts[probes.rows[at]]
    for at in range(probes.size):
        one = probes.rows[at]
        if at >= probe_count and kept and 2 * lacking <= lists.allowed_counts[one]:
            probes.size = kept
            return True
        if lists.allowed_counts[one]:
            probes.rows[kept] = one
            probes.distances[kept] = probes.distances[at]
            kept += 1
            lacking -= lists.allowed_counts[one]
    probes.size = kept
    return False


def count_allowed(allowed, rows, starts, out):
    cdef const uint8_t* mask = u8_data(allowed)
    cdef const uint32_t* row_of = u32_data(rows)
    cdef const int64_t* start = i64_data(starts)
    cdef int64_t* counts = i64_data(out)
    cdef int64_t lists = len(out), count = len(allowed), one, slot, row, total
    with nogil:
        for one in range(lists):
            total = 0
            for slot in range(start[one], start[one + 1]):
                row = slot if row_of == NULL else row_of[slot]
                total += row < count and mask[row] != 0
            counts[one] = total
