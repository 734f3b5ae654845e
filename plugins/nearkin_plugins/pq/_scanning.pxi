# Scores of codes, a strip of LANES8 slots at a time, and the choice of the lowest.

cdef enum:
    NIBBLE_WORDS = 32  # 16 for a byte's low half, then 16 for its high half
    MOST_GROUPS = 1024

# A query's tables, rounded to bytes: a sum of entries stands for floor + step * sum.
cdef struct Rounded:
    uint8_t* entries
    float floor
    float step


cdef inline void _round_tables(
    const float* tables, int64_t size, const int words, Rounded* out, float* shifted
) noexcept nogil:
    """Round the tables of a code of `size` bytes, which have 16 or 256 `words` each."""
    cdef vf32 widest = v.splat_f32(1e-30), low, entry, scale
    cdef vi32 first, second
    cdef int64_t per_byte = 2 if words == 16 else 1, table, at
    # The entries of one byte must add up within 8 bits, and those of a code within 16.
    cdef float levels = min(255, 65535 // size) // per_byte, least
    out.floor = 0
    for table in range(size * per_byte):
        low = v.load_f32(tables + words * table)
        for at in range(1, words // LANES32):
            low = v.min_f32(low, v.load_f32(tables + words * table + at * LANES32))
        least = v.lowest_f32(low)
        out.floor += least
        for at in range(words // LANES32):
            entry = v.load_f32(tables + words * table + at * LANES32) - v.splat_f32(least)
            widest = v.max_f32(widest, entry)
            v.store_f32(shifted + words * table + at * LANES32, entry)
    out.step = v.highest_f32(widest) / levels
    scale = v.splat_f32(1 / out.step)
    for at in range(size * per_byte * words // LANES16):
        first = v.round_f32(v.load_f32(shifted + at * LANES16) * scale)
        second = v.round_f32(v.load_f32(shifted + at * LANES16 + LANES32) * scale)
        v.store_i16_u8(out.entries + at * LANES16, v.pack_i32_i16(first, second))


cdef inline vu8 _look_up_nibbles(const uint8_t* entries, vu8 code) noexcept nogil:
    cdef vu8 nibble = v.splat_u8(15)
    return (
        v.lookup16(v.repeat16(entries), code & nibble)
        + v.lookup16(v.repeat16(entries + 16), <vu8>(<vu16>code >> 4) & nibble)
    )


cdef inline vu8 _look_up_bytes(const uint8_t* entries, vu8 code) noexcept nogil:
    """Only for 64 lanes, where four vectors hold a whole table."""
    cdef vu8 low = v.shuffle_u8(v.load_u8(entries), v.load_u8(entries + 64), <vi8>code)
    cdef vu8 high = v.shuffle_u8(v.load_u8(entries + 128), v.load_u8(entries + 192), <vi8>code)
    return v.select_u8(v.less_u8(code, v.splat_u8(128)), low, high)


cdef inline void _scan_rounded(
    const uint8_t* codes, int64_t size, const Rounded* tables, const bint nibbles, float base,
    float* scores,
) noexcept nogil:
    cdef vu16 both = v.splat_u16(0), odd = both, pairs, even
    cdef vu8 code
    cdef uint16_t sums[LANES8]
    cdef int64_t at
    for at in range(size):
        code = v.load_u8(codes + at * BLOCK)
        if nibbles:
            pairs = <vu16>_look_up_nibbles(tables.entries + at * NIBBLE_WORDS, code)
        else:
            pairs = <vu16>_look_up_bytes(tables.entries + at * WORDS, code)
        both += pairs  # Even slots in the low bytes, with odd ones wrapping round above them.
        odd += pairs >> 8
    even = both - (odd << 8)
    v.store_u16(sums, <vu16>v.zip_low_i16(<vi16>even, <vi16>odd))
    v.store_u16(sums + LANES16, <vu16>v.zip_high_i16(<vi16>even, <vi16>odd))
    for at in range(4):
        v.store_f32(
            scores + at * LANES32,
            v.to_f32(v.load_u16_i32(sums + at * LANES32)) * v.splat_f32(tables.step)
            + v.splat_f32(base + tables.floor),
        )


cdef inline float _entry(const float* table, uint32_t byte, const bint nibbles) noexcept nogil:
    return table[byte & 15] + table[16 + (byte >> 4)] if nibbles else table[byte]


cdef inline void _scan_eight(
    const uint8_t* codes, int64_t size, const float* table, const bint nibbles, float base,
    float* scores,
) noexcept nogil:
    """Score eight slots from tables of floats."""
    cdef float sums[8]
    cdef uint32_t four
    cdef int64_t _part
    cdef int half, slot
    for slot in range(8):
        sums[slot] = base
    for _part in range(size):
        for half in range(2):
            memcpy(&four, codes + 4 * half, 4)
            for slot in range(4):
                sums[4 * half + slot] += _entry(table, (four >> 8 * slot) & 255, nibbles)
        codes += BLOCK
        table += <int>NIBBLE_WORDS if nibbles else <int>WORDS
    for slot in range(8):
        scores[slot] = sums[slot]


cdef inline float _likely_bound(const float* scores, int64_t count, int64_t k) noexcept nogil:
    """A score that at least k reach and not many more, found from the minima of groups.

    This spares the top-k most of its insertions. `count` is a multiple of LANES8.
    """
    cdef float minima[MOST_GROUPS]
    cdef int64_t groups = (3 * k + LANES8 - 1) // LANES8 * LANES8, at, start, _round
    cdef vf32 low = v.splat_f32(INFINITY), high = v.splat_f32(-INFINITY), least
    cdef vi32 reached
    cdef float lower, upper, middle, bound = INFINITY
    if groups > min(count, <int64_t>MOST_GROUPS):
        return INFINITY
    memcpy(minima, scores, groups * sizeof(float))
    start = groups
    while start < count:
        for at in range(min(groups, count - start) // LANES32):
            least = v.load_f32(minima + at * LANES32)
            v.store_f32(
                minima + at * LANES32, v.min_f32(least, v.load_f32(scores + start + at * LANES32))
            )
        start += groups
    for at in range(groups // LANES32):
        least = v.load_f32(minima + at * LANES32)
        low = v.min_f32(low, least)
        high = v.max_f32(high, v.select_f32(v.less_f32(least, v.splat_f32(INFINITY)), least, high))
    lower, upper = v.lowest_f32(low), v.highest_f32(high)
    for _round in range(7):
        middle = (lower + upper) / 2
        reached = v.splat_i32(0)
        for at in range(groups // LANES32):
            reached -= v.at_most_f32(v.load_f32(minima + at * LANES32), v.splat_f32(middle))
        if v.sum_i32(reached) >= k:
            bound = upper = middle
        else:
            lower = middle
    return bound


cdef inline uint64_t _within(const float* scores, float bound) noexcept nogil:
    """One bit for each score of a strip that is at most `bound`."""
    cdef uint64_t bits = 0
    cdef int at
    for at in range(4):
        bits |= v.bits_i32(
            v.at_most_f32(v.load_f32(scores + at * LANES32), v.splat_f32(bound))
        ) << (at * LANES32)
    return bits
