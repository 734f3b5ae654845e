# The nearest nodes met so far, as a sorted array of keys. From its top bit down, a key holds a gap
# as a float, whether the node is barred from the result, the node, and whether its links have been
# followed. Read as doubles, keys are normal numbers in the same order, so that a minimum and a
# maximum over the array insert one, with no branch to mispredict.

cdef enum:
    WIDEST_BEAM = 4096
    _NORMAL = 1 << 20  # added to the bits of a gap
    _STRIDE = 64  # Wide beams are skipped through by this many keys.

cdef uint64_t FOLLOWED = 1, BARRED = <uint64_t>1 << 32
cdef uint64_t VACANT = (<uint64_t>(0x7F800000 + _NORMAL) << 32) | 1

cdef struct Beam:
    uint64_t keys[WIDEST_BEAM + 8]
    int64_t width  # the number of nodes wanted, and one more for each that is barred


cdef inline uint64_t _key(float gap, int32_t node) noexcept nogil:
    cdef uint32_t bits
    memcpy(&bits, &gap, 4)
    return <uint64_t>((bits & 0x7FFFFFFE) + _NORMAL) << 32 | <uint64_t>node << 1


cdef inline int32_t _node_of(uint64_t key) noexcept nogil:
    return <uint32_t>key >> 1


cdef inline float _gap_of(uint64_t key) noexcept nogil:
    cdef uint32_t bits = (key >> 33 << 1) - _NORMAL
    cdef float gap
    memcpy(&gap, &bits, 4)
    return gap


cdef inline void _empty(Beam* beam, int64_t width) noexcept nogil:
    cdef int64_t at
    beam.width = width
    for at in range(width + 8):
        beam.keys[at] = VACANT


cdef inline int64_t _filled(const Beam* beam) noexcept nogil:
    cdef int64_t count = beam.width
    while count and beam.keys[count - 1] == VACANT:
        count -= 1
    return count


cdef inline void _insert(Beam* beam, uint64_t key) noexcept nogil:
    """Put a key in its place, if it has one, and let the last drop off."""
    cdef int64_t at = 0, width = beam.width
    cdef vf64 newcomer = <vf64>v.splat_u64(key), earlier = newcomer, keys, shifted
    while at + _STRIDE < width and beam.keys[at + _STRIDE - 1] < key:
        at += _STRIDE
    while at < width:
        keys = <vf64>v.load_u64(beam.keys + at)
        shifted = <vf64>v.shuffle_i64(<vi64>earlier, <vi64>keys, v.iota_i64() + (LANES64 - 1))
        v.store_u64(beam.keys + at, <v.vu64>v.min_f64(keys, v.max_f64(shifted, newcomer)))
        earlier = keys
        at += LANES64


cdef inline void _insert_barred(Beam* beam, uint64_t key) noexcept nogil:
    """A barred node leads the walk on, but takes no room from the others."""
    if beam.width < WIDEST_BEAM:
        v.store_u64(beam.keys + beam.width, v.splat_u64(VACANT))
        beam.width += 1
    _insert(beam, key | BARRED)


cdef inline void _drop_barred_tail(Beam* beam) noexcept nogil:
    while beam.width > 1 and beam.keys[beam.width - 1] & BARRED:
        beam.width -= 1


cdef inline int64_t _first_unfollowed(const Beam* beam) noexcept nogil:
    """Its place, or else the width or more."""
    cdef int64_t width = beam.width, first = 0, at
    cdef uint64_t unfollowed
    while first < width:
        unfollowed = at = 0
        while at < min(width - first, 64):
            unfollowed |= v.bits_i64(<vi64>(~v.load_u64(beam.keys + first + at) << 63)) << at
            at += LANES64
        if unfollowed:
            return first + v.lowest_bit(unfollowed)
        first += 64
    return width
