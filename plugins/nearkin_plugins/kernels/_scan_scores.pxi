# Scoring a panel of rows against a few queries at a time.
#
# Codes are stored row by row. A panel holds them transposed, in groups of LANES32 rows: vector w
# of a group has word w (four bytes) of each of its rows. A block is two groups.

cdef enum:
    BLOCK_ROWS = 2 * LANES32
    QUERIES_IN_REGISTERS = 5 + 3 * WIDE
    QUERIES_IN_TILES = 32
    MOST_QUERIES = QUERIES_IN_REGISTERS + HAS_TILES * (QUERIES_IN_TILES - QUERIES_IN_REGISTERS)
    PANEL_ROWS = 4096 >> 4 * HAS_TILES
    PANEL_BYTES = 1 << 18  # for the second-level cache
    SCORES_STRIDE = PANEL_ROWS + 80  # room for padding; and queries do not share cache sets

# Each form, and each number of queries, gets a loop of its own by way of these types.
ctypedef struct Products:
    char unused
ctypedef struct Minima:
    char unused
ctypedef struct Bits:
    char unused
ctypedef struct FloatSquares:
    char unused
ctypedef struct FloatProducts:
    char unused
ctypedef struct FloatGaps:
    char unused
ctypedef struct One:
    char unused
ctypedef struct Several:
    char unused

ctypedef fused Form:
    Products
    Minima
    Bits
    FloatSquares
    FloatProducts
    FloatGaps

ctypedef fused Number:
    One
    Several


cdef struct Panel:
    const uint8_t* codes
    const uint8_t* codes_end
    int64_t row_bytes
    uint8_t flip  # 128 makes int8 unsigned
    bint nibbles  # each word is split in two, like the queries'
    bint ragged  # the bytes past a row's end would count, so they must be zero
    int64_t words  # in a row, once split
    int64_t group_bytes
    int64_t most_rows
    uint8_t* groups
    uint8_t* staging
    float* biases  # infinite for rows that must not be found
    float* scores
    float* lows  # a vector for each query: its lowest score in each lane


cdef inline vi32 zip_within_blocks(vi32 a, vi32 b, int size, int high) noexcept nogil:
    """In each 16 bytes, interleave the low or high runs of `size` words: one instruction."""
    cdef vi32 lane = v.iota_i32()
    cdef vi32 within = lane >> (2 - size) & 1, from_b = lane >> (size - 1) & 1
    return v.shuffle_i32(a, b, (lane & ~3) + within + 2 * high + from_b * <int>LANES32)


cdef inline vi32 from_every_fourth_row(const uint8_t* row, int64_t stride) noexcept nogil:
    """Sixteen bytes from each."""
    cdef vi32 lane = v.iota_i32(), pieces = <vi32>v.repeat16(row), sources
    cdef int i
    for i in range(1, LANES32 // 4):
        sources = lane + (v.equal_i32(lane >> 2, v.splat_i32(i)) & <int>LANES32)
        pieces = v.shuffle_i32(pieces, <vi32>v.repeat16(row + 4 * i * stride), sources)
    return pieces


cdef inline uint8_t* put_word(uint8_t* to, vi32 word, vu8 flip, bint nibbles) noexcept nogil:
    if not nibbles:
        v.store_u8(to, <vu8>word ^ flip)
        return to + LANES8
    v.store_u8(to, <vu8>word & 15)
    v.store_u8(to + LANES8, <vu8>(word >> 4) & 15)
    return to + 2 * LANES8


cdef void transpose_group(Panel* panel, int64_t first, uint8_t* to) noexcept nogil:
    cdef int64_t size = panel.row_bytes, stride = size, row, piece
    cdef const uint8_t* rows = panel.codes + first * size
    cdef vu8 flip = v.splat_u8(panel.flip)
    cdef bint nibbles = panel.nibbles
    cdef vi32 a, b, c, d
    if panel.ragged or panel.codes_end - rows < LANES32 * size + 16:
        stride = round_up(size, 16)
        memset(panel.staging, 0, LANES32 * stride)
        for row in range(min(<int64_t>LANES32, (panel.codes_end - rows) // size)):
            memcpy(panel.staging + row * stride, rows + row * size, size)
        rows = panel.staging
    for piece in range((size + 15) // 16):
        a = from_every_fourth_row(rows + 16 * piece, stride)
        b = from_every_fourth_row(rows + 16 * piece + stride, stride)
        c = from_every_fourth_row(rows + 16 * piece + 2 * stride, stride)
        d = from_every_fourth_row(rows + 16 * piece + 3 * stride, stride)
        for row in range(LANES32 // 4):
            v.prefetch(rows + BLOCK_ROWS * size + (piece * (LANES32 // 4) + row) * 64)
        a, b = zip_within_blocks(a, b, 1, 0), zip_within_blocks(a, b, 1, 1)
        c, d = zip_within_blocks(c, d, 1, 0), zip_within_blocks(c, d, 1, 1)
        to = put_word(to, zip_within_blocks(a, c, 2, 0), flip, nibbles)
        to = put_word(to, zip_within_blocks(a, c, 2, 1), flip, nibbles)
        to = put_word(to, zip_within_blocks(b, d, 2, 0), flip, nibbles)
        to = put_word(to, zip_within_blocks(b, d, 2, 1), flip, nibbles)


cdef inline vi32 add_products(vi32 sums, vu8 a, vi8 b) noexcept nogil:
    if WIDE:
        return v.dot4_u8(sums, a, b)
    return <vi32>(<vu16>sums + <vu16>v.dot2_sat_u8(a, b))


cdef inline vi32 add_term(Form* form, vi32 sums, vi32 rows, vi32 query, vu8 ones) noexcept nogil:
    cdef vf32 gap
    if Form is Products:
        return add_products(sums, <vu8>rows, <vi8>query)
    elif Form is Minima:
        return add_products(sums, v.min_u8(<vu8>rows, <vu8>query), v.splat_i8(1))
    elif Form is Bits:
        if WIDE:
            return sums + v.popcount_u32(<vu32>(rows ^ query))
        return sums + <vi32>v.lookup16(ones, <vu8>(rows ^ query))
    elif Form is FloatProducts:
        return <vi32>(<vf32>sums + <vf32>rows * <vf32>query)
    else:
        gap = <vf32>rows - <vf32>query
        return <vi32>(<vf32>sums + (gap * gap if Form is FloatSquares else v.abs_f32(gap)))


cdef inline vf32 total_of(Form* form, vi32 sums) noexcept nogil:
    if Form is Products or Form is Minima or Form is Bits:
        if WIDE:
            return v.to_f32(sums)
        if Form is Bits:
            sums = <vi32>v.dot2_sat_u8(<vu8>sums, v.splat_i8(1))
        return v.to_f32(v.dot2_i16(<vi16>sums, v.splat_i16(1)))
    else:
        return <vf32>sums


cdef inline vf32 put_scores(float* to, const float* earlier, vf32 terms) noexcept nogil:
    cdef vf32 scores = v.load_f32(earlier) + terms
    v.store_f32(to, scores)
    return scores


cdef void score_blocks(
    Form* form, Number* number, Panel* panel, Query** queries, const uint8_t* first_block,
    int64_t first, int64_t stop,
) noexcept nogil:
    """Score the panel's rows from `first` to `stop`, a segment at a time."""
    cdef int i, count = 1 if Number is One else QUERIES_IN_REGISTERS
    cdef bint segmented = not WIDE and (Form is Products or Form is Minima or Form is Bits)
    cdef vi32 left[QUERIES_IN_REGISTERS]
    cdef vi32 right[QUERIES_IN_REGISTERS]
    cdef const uint8_t* codes[QUERIES_IN_REGISTERS]
    cdef int32_t starts[QUERIES_IN_REGISTERS]
    cdef vi32 left_rows, right_rows, word
    cdef vu8 ones = v.popcount_u8(<vu8>v.iota_i8() & 15)
    cdef const uint8_t* block
    cdef vf32 scale, low
    cdef float* lows = panel.lows
    cdef float* scores
    cdef const float* earlier
    cdef int64_t group_bytes = panel.group_bytes, done = 0, words, at, w
    while done < panel.words:
        words = min(panel.words - done, SEGMENT // 4) if segmented else panel.words
        for i in range(count):
            codes[i] = queries[i].code + 4 * done
            starts[i] = queries[i].starts[done >> 5] if segmented and Form is Products else 0
        block = first_block + done * LANES8
        at = first
        while at < stop:
            for i in range(count):
                left[i] = right[i] = v.splat_i32(starts[i])
            for w in range(words):
                left_rows = v.load_i32(<int32_t*>block + w * LANES32)
                right_rows = v.load_i32(<int32_t*>(block + group_bytes) + w * LANES32)
                for i in range(count):
                    word = v.repeat4(codes[i] + 4 * w)
                    left[i] = add_term(form, left[i], left_rows, word, ones)
                    right[i] = add_term(form, right[i], right_rows, word, ones)
            scores = panel.scores + at
            earlier = scores if done else panel.biases + at
            for i in range(count):
                # Read afresh: held in registers, the scales would crowd out the rows.
                scale = v.splat_f32(1 if Form is Bits else queries[i].scale)
                low = put_scores(scores, earlier, scale * total_of(form, left[i]))
                low = v.min_f32(low, put_scores(
                    scores + LANES32, earlier + LANES32, scale * total_of(form, right[i])
                ))
                if not segmented or done + words == panel.words:
                    v.store_f32(lows + i * LANES32, v.min_f32(low, v.load_f32(lows + i * LANES32)))
                scores += SCORES_STRIDE
                earlier += SCORES_STRIDE if done else 0
            block += 2 * group_bytes
            at += BLOCK_ROWS
        done += words


cdef inline void score_in_registers(
    int form, Number* number, Panel* panel, Query** queries, const uint8_t* block,
    int64_t first, int64_t stop,
) noexcept nogil:
    if form == PRODUCTS:
        score_blocks(<Products*>NULL, number, panel, queries, block, first, stop)
    elif form == BITS:
        score_blocks(<Bits*>NULL, number, panel, queries, block, first, stop)
    elif form == MINIMA:
        score_blocks(<Minima*>NULL, number, panel, queries, block, first, stop)
    elif form == FLOAT_SQUARES:
        score_blocks(<FloatSquares*>NULL, number, panel, queries, block, first, stop)
    elif form == FLOAT_PRODUCTS:
        score_blocks(<FloatProducts*>NULL, number, panel, queries, block, first, stop)
    else:
        score_blocks(<FloatGaps*>NULL, number, panel, queries, block, first, stop)


cdef inline void sum_in_tiles(
    Panel* panel, const uint8_t* codes, const uint8_t* block, int64_t at
) noexcept nogil:
    """Leave int32 sums in place of the scores, for 32 queries whose codes follow one another."""
    cdef int64_t stride = panel.group_bytes // 16, piece
    cdef float* sums = panel.scores + at
    v.tile_zero(0)
    v.tile_zero(1)
    v.tile_zero(2)
    v.tile_zero(3)
    for piece in range(stride // 64):
        v.tile_load(4, codes + 64 * piece, stride)
        v.tile_load(6, block + 1024 * piece, 64)
        v.tile_dot_i8_u8(0, 4, 6)
        v.tile_load(7, block + panel.group_bytes + 1024 * piece, 64)
        v.tile_dot_i8_u8(1, 4, 7)
        v.tile_load(5, codes + 16 * stride + 64 * piece, stride)
        v.tile_dot_i8_u8(2, 5, 6)
        v.tile_dot_i8_u8(3, 5, 7)
    v.tile_store(0, sums, 4 * SCORES_STRIDE)
    v.tile_store(1, sums + 16, 4 * SCORES_STRIDE)
    v.tile_store(2, sums + 16 * SCORES_STRIDE, 4 * SCORES_STRIDE)
    v.tile_store(3, sums + 16 * SCORES_STRIDE + 16, 4 * SCORES_STRIDE)


cdef inline vf32 scores_from_sums(
    Panel* panel, float* scores, int64_t count, float scale
) noexcept nogil:
    """Return the lowest score in each lane."""
    cdef vf32 low = v.splat_f32(INFINITY), score
    cdef int64_t i
    for i in range(count // LANES32):
        score = v.to_f32(v.load_i32(<int32_t*>scores + i * LANES32)) * v.splat_f32(scale)
        score += v.load_f32(panel.biases + i * LANES32)
        v.store_f32(scores + i * LANES32, score)
        low = v.min_f32(low, score)
    return low
