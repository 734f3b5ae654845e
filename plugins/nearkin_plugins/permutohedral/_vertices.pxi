# Finding each point's simplex, numbering the vertices, and linking them.

cdef struct Frame:
    int axes
    int words
    const double* basis  # (axes, axes + 1): from a position to lattice coordinates, offset last
    const int64_t* word  # which word of a key holds each axis,
    const int64_t* shift  # and from which bit


cdef inline void locate(
    const Frame* frame, const double* columns, int64_t length, int64_t* cells, int32_t* ranked
) noexcept nogil:
    """Writes the key of each point's cell, and (fraction << 8 | ~axis) for each axis.

    Of equal fractions the first axis comes first, as in the paper. The choice decides which
    vertices of weight 0 exist, and so where the blur can pass.
    """
    cdef int64_t axis, j, i
    cdef const double* row
    cdef int64_t* cell
    cdef vf64 first, second
    cdef vi64 low, high, shift
    # Added to a double, this leaves the nearest integer in its low bits.
    cdef vf64 magic = v.splat_f64(4503599627370496.0), unit = v.splat_f64(ONE)
    memset(cells, 0, frame.words * BLOCK * sizeof(int64_t))
    for axis in range(frame.axes):
        row = frame.basis + axis * (frame.axes + 1)
        shift = v.splat_i64(frame.shift[axis])
        i = 0
        while i < BLOCK:
            first = v.splat_f64(row[frame.axes])
            second = first
            for j in range(frame.axes):
                first += v.splat_f64(row[j]) * v.load_f64(columns + j * length + i)
                second += v.splat_f64(row[j]) * v.load_f64(columns + j * length + i + LANES64)
            low = <vi64>(first * unit + magic) ^ <vi64>magic
            high = <vi64>(second * unit + magic) ^ <vi64>magic
            v.store_i32(
                ranked + axis * BLOCK + i,
                (v.evens_i32(<vi32>low, <vi32>high) & v.splat_i32(ONE - 1)) << 8
                | v.splat_i32(255 - axis),
            )
            cell = cells + frame.word[axis] * BLOCK + i
            v.store_i64(cell, v.load_i64(cell) | whole_part(low) << shift)
            v.store_i64(cell + LANES64, v.load_i64(cell + LANES64) | whole_part(high) << shift)
            i += LANES32


cdef inline vi64 whole_part(vi64 fixed) noexcept nogil:
    return <vi64>(<v.vu64>fixed >> <int>FRACTION_BITS)


cdef inline void weigh(int axes, int32_t* ranked, uint16_t* weights) noexcept nogil:
    """Sorts the axes by falling fraction; the gaps between the fractions are the weights."""
    cdef int64_t i = 0, axis, j
    cdef vi32 moving, settled
    while i < BLOCK:
        for axis in range(1, axes):
            moving = v.load_i32(ranked + axis * BLOCK + i)
            for j in range(axis):
                settled = v.load_i32(ranked + j * BLOCK + i)
                v.store_i32(ranked + j * BLOCK + i, v.max_i32(settled, moving))
                moving = v.min_i32(settled, moving)
            v.store_i32(ranked + axis * BLOCK + i, moving)
        settled = v.splat_i32(ONE)
        for axis in range(axes):
            moving = v.load_i32(ranked + axis * BLOCK + i) >> 8
            v.store_i32_u16(weights + axis * BLOCK + i, settled - moving)
            settled = moving
        v.store_i32_u16(weights + axes * BLOCK + i, settled)
        i += LANES32


# A table's slot holds the number of a vertex, or 0. Vertex 0 stands for all that are missing.
ctypedef fused Slot:
    uint16_t
    int32_t


cdef inline uint64_t home(const uint64_t* key, int words, int bits) noexcept nogil:
    """The first slot to try."""
    cdef uint64_t at = 0
    cdef int w
    for w in range(words):
        at = (at ^ key[w]) * 0x9E3779B97F4A7C15ULL
        at ^= at >> 29
    return at * 0xBF58476D1CE4E5B9ULL >> (64 - bits)


cdef inline void look_ahead(
    const int32_t* table, int bits, const uint64_t* keys, const uint64_t* next_keys, uint64_t step
) noexcept nogil:
    """Fetches the slot of a one-word key that comes later, and the key in a sooner one's slot."""
    cdef uint64_t sooner = next_keys[AHEAD // 2] + step, later = next_keys[AHEAD] + step
    v.prefetch(table + home(&later, 1, bits))
    v.prefetch(keys + table[home(&sooner, 1, bits)])


cdef inline Slot* find(
    Slot* table, int bits, const uint64_t* keys, const uint64_t* key, int words
) noexcept nogil:
    """The slot that holds `key`, or the empty one where it belongs."""
    cdef uint64_t at = home(key, words, bits), different
    cdef int w
    while True:
        different = 0
        for w in range(words):
            different |= keys[<int64_t>table[at] * words + w] ^ key[w]
        # One test, since whether a key is there at all cannot be predicted.
        if min(different, <uint64_t>table[at]) == 0:
            return table + at
        at = (at + 1) & ((1ULL << bits) - 1)


cdef inline int64_t number(
    Slot* table, int bits, uint64_t* keys, int64_t* count, const uint64_t* key, int words
) noexcept nogil:
    """The vertex with this key, which is added if it is new."""
    cdef Slot* slot = find(table, bits, keys, key, words)
    cdef int w
    if not slot[0]:
        slot[0] = <Slot>count[0]
        for w in range(words):
            keys[count[0] * words + w] = key[w]
        count[0] += 1
    return slot[0]


cdef inline int64_t number_block(
    int axes, int words, const uint64_t* strides, const int64_t* cells, const int32_t* ranked,
    uint16_t* table, int bits, uint64_t* keys, int64_t count, uint16_t* corners
) noexcept nogil:
    """Walks each simplex from its cell's corner, one axis at a time."""
    cdef uint64_t key[MOST_AXES]
    cdef int64_t i, k, w
    for i in range(BLOCK):
        for w in range(words):
            key[w] = cells[w * BLOCK + i]
        corners[i] = number(table, bits, keys, &count, key, words)
        for k in range(axes):
            for w in range(words):
                key[w] += strides[(~ranked[k * BLOCK + i] & 255) * words + w]
            corners[(k + 1) * BLOCK + i] = number(table, bits, keys, &count, key, words)
    return count


def embed(layout, columns, int64_t block, table, keys, corners, weights):
    """Embeds blocks from `block` on until `keys` is full; returns (next block, vertices)."""
    cdef Frame frame = Frame(
        len(columns), keys.shape[1], f64_data(layout.basis), i64_data(layout.word),
        i64_data(layout.shift)
    )
    cdef const uint64_t* strides = u64_data(layout.strides)
    cdef const double* source = f64_data(columns)
    cdef uint16_t* slots = u16_data(table)
    cdef uint64_t* key_data = u64_data(keys)
    cdef uint16_t* corner = u16_data(corners)
    cdef uint16_t* weight = u16_data(weights)
    cdef int64_t length = columns.shape[1], size = (frame.axes + 1) * BLOCK
    cdef int64_t count = 1, room = len(keys) - size
    cdef int bits = len(table).bit_length() - 1
    cdef int64_t cells[MOST_AXES * BLOCK]
    cdef int32_t ranked[MOST_AXES * BLOCK]
    with nogil:
        while block * BLOCK < length and count <= room:
            locate(&frame, source + block * BLOCK, length, cells, ranked)
            weigh(frame.axes, ranked, weight + block * size)
            if frame.words == 1:
                count = number_block(
                    frame.axes, 1, strides, cells, ranked, slots, bits, key_data, count,
                    corner + block * size
                )
            else:
                count = number_block(
                    frame.axes, frame.words, strides, cells, ranked, slots, bits, key_data, count,
                    corner + block * size
                )
            block += 1
    return block, count


def merge(table, keys, int64_t count, new_keys, numbers):
    """Writes the number of each of `new_keys`, adding those not seen; returns the new count."""
    cdef int32_t* slots = i32_data(table)
    cdef uint64_t* key_data = u64_data(keys)
    cdef const uint64_t* new = u64_data(new_keys)
    cdef int32_t* out = i32_data(numbers)
    cdef int bits = len(table).bit_length() - 1, words = keys.shape[1]
    cdef int64_t i, length = len(new_keys)
    with nogil:
        for i in range(length):
            if words == 1:
                if i + AHEAD < length:
                    look_ahead(slots, bits, key_data, new + i, 0)
                out[i] = number(slots, bits, key_data, &count, new + i, 1)
            else:
                out[i] = number(slots, bits, key_data, &count, new + i * words, words)
    return count


def link(table, keys, stride, ahead, behind, int64_t start, int64_t stop):
    """Links the vertices in a range to those one `stride` further on, both ways."""
    cdef int32_t* slots = i32_data(table)
    cdef const uint64_t* key_data = u64_data(keys)
    cdef const uint64_t* step = u64_data(stride)
    cdef int32_t* forward = i32_data(ahead)
    cdef int32_t* backward = i32_data(behind)
    cdef int bits = len(table).bit_length() - 1, words = keys.shape[1], w
    cdef uint64_t key[MOST_AXES]
    cdef int32_t found
    cdef int64_t i
    with nogil:
        for i in range(max(start, 1), stop):
            if words == 1:
                if i + AHEAD < stop:
                    look_ahead(slots, bits, key_data, key_data + i, step[0])
                key[0] = key_data[i] + step[0]
                found = find(slots, bits, key_data, key, 1)[0]
            else:
                for w in range(words):
                    key[w] = key_data[i * words + w] + step[w]
                found = find(slots, bits, key_data, key, words)[0]
            forward[i] = found
            backward[found] = i
        backward[0] = 0  # The missing vertex took the writes that had nowhere to go.
