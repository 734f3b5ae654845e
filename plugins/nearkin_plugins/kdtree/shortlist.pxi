# Offering points to a TopK one by one mispredicts a branch or two for each. So for a small k, a
# query's first leaves go through a shortlist: their distances are held, and the 32 lowest of their
# keys are kept sorted without branches. Only those that could be among the best are then offered.
#
# These keys give up four more bits, to say which of the held leaves a point is in.

cdef enum:
    MOST_LISTED = 24  # the highest k
    MOST_HELD = 16
    SLOT_BITS = MOST_HELD * LEAF_SIZE - 1

cdef struct Shortlist:
    uint32_t keys[LEAF_SIZE]
    double distances[MOST_HELD * LEAF_SIZE]  # or as many floats
    const int32_t* rows[MOST_HELD]
    int held
    bint open


cdef inline void _list_first(Shortlist* shortlist, const uint32_t* keys) noexcept nogil:
    """Sort by counting, for each key, those that are lower."""
    cdef const int32_t* words = <const int32_t*>keys
    cdef vi32 counts[MOST_VECTORS]
    cdef int32_t ranks[LEAF_SIZE]
    cdef int i, lane
    for i in range(LEAF_SIZE // LANES32):
        counts[i] = splat_i32(0)
    for lane in range(LEAF_SIZE):
        for i in range(LEAF_SIZE // LANES32):
            counts[i] -= less_i32(splat_i32(words[lane]), load_i32(words + i * LANES32))
    for i in range(LEAF_SIZE // LANES32):
        store_i32(ranks + i * LANES32, counts[i])
    for lane in range(LEAF_SIZE):
        shortlist.keys[ranks[lane]] = keys[lane]


cdef inline void _list_more(
    Shortlist* shortlist, const uint32_t* keys, uint64_t lanes
) noexcept nogil:
    cdef vu32 listed[MOST_VECTORS]
    cdef vu32 key, earlier, shifted
    cdef int i
    for i in range(LEAF_SIZE // LANES32):
        listed[i] = load_u32(shortlist.keys + i * LANES32)
    while lanes:
        key = earlier = splat_u32(keys[lowest_bit(lanes)])
        lanes &= lanes - 1
        for i in range(LEAF_SIZE // LANES32):
            shifted = <vu32>shuffle_i32(<vi32>earlier, <vi32>listed[i], iota_i32() + (LANES32 - 1))
            earlier = listed[i]
            listed[i] = min_u32(earlier, max_u32(shifted, key))
    for i in range(LEAF_SIZE // LANES32):
        store_u32(shortlist.keys + i * LANES32, listed[i])


cdef void _close(Shortlist* shortlist, const real* distances, TopK* top) noexcept nogil:
    """Offer the held points that could be among the best. `distances` is the shortlist's own."""
    cdef uint32_t last = shortlist.keys[top.k - 1] | SLOT_BITS
    cdef int at = 0, slot
    shortlist.open = False
    if not shortlist.held:
        return
    if shortlist.keys[LEAF_SIZE - 1] <= last:  # Some that tie may have dropped off the list.
        for slot in range(shortlist.held * LEAF_SIZE):
            topk_offer(top, distances[slot], shortlist.rows[slot // LEAF_SIZE][slot % LEAF_SIZE])
        return
    while shortlist.keys[at] <= last:
        slot = shortlist.keys[at] & SLOT_BITS
        topk_offer(top, distances[slot], shortlist.rows[slot // LEAF_SIZE][slot % LEAF_SIZE])
        at += 1


cdef inline void _hold(
    Shortlist* shortlist, real* distances, const int32_t* rows, TopK* top
) noexcept nogil:
    """List a leaf whose distances follow those of the held ones, and tighten the bound."""
    cdef uint32_t keys[LEAF_SIZE]
    cdef uint32_t last
    cdef uint64_t lanes
    cdef real bound
    cdef int first = shortlist.held * LEAF_SIZE
    _make_keys(distances + first, LEAF_SIZE, SLOT_BITS, first, keys)
    if first:
        lanes = _within(keys, LEAF_SIZE, shortlist.keys[top.k - 1] | SLOT_BITS)
        if not lanes:
            return
        _list_more(shortlist, keys, lanes)
    else:
        _list_first(shortlist, keys)
    shortlist.rows[shortlist.held] = rows
    shortlist.held += 1
    last = shortlist.keys[top.k - 1] | SLOT_BITS
    memset(&bound, 255, sizeof(real))
    memcpy(<char*>&bound + sizeof(real) - 4, &last, 4)
    top.bound = min(top.bound, <double>bound)
    if shortlist.held == MOST_HELD or shortlist.keys[LEAF_SIZE - 1] <= last:
        _close(shortlist, distances, top)
