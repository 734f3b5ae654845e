# The squared distance between two patches of bytes or floats. Loads may pass the end of a row by
# up to a vector, so images need that much slack after them.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from nearkin.simd.vector cimport (
    LANES8, LANES16, dot2_i16, iota_i8, iota_i16, less_i16, less_u8, load_f32, load_u8,
    load_u8_i16, splat_f32, splat_i16, splat_i32, splat_u8, sub_sat_u8, sum_f32, sum_i32, vf32,
    vi16, vi32, vu8, vu16
)


cdef struct Layout:  # in bytes
    int64_t source_stride
    int64_t target_stride
    int64_t pixel
    int64_t row  # of a patch
    int size
    bint is_float


cdef inline vu8 _first_bytes(int64_t count) noexcept nogil:
    return <vu8>less_u8(<vu8>iota_i8(), splat_u8(count))


cdef inline vi32 _squares(const uint8_t* a, const uint8_t* b, vu8 mask) noexcept nogil:
    cdef vu8 x = load_u8(a), y = load_u8(b)
    cdef vu16 gaps = <vu16>((sub_sat_u8(x, y) | sub_sat_u8(y, x)) & mask)
    cdef vi16 even = <vi16>(gaps & 255), odd = <vi16>(gaps >> 8)
    return dot2_i16(even, even) + dot2_i16(odd, odd)


cdef inline bint is_narrow(Layout layout) noexcept nogil:
    """Whether a row of a patch is bytes, and takes a single load."""
    return not layout.is_float and layout.row <= (32 if LANES8 > 32 else LANES8)


cdef inline int narrow_distance(
    Layout layout, const uint8_t* a, const uint8_t* b, int size
) noexcept nogil:
    cdef vi32 total = splat_i32(0)
    cdef vi16 gaps
    cdef int _row
    for _row in range(size):
        if LANES16 >= 32:
            gaps = load_u8_i16(a) - load_u8_i16(b)
            total += dot2_i16(gaps, gaps & less_i16(iota_i16(), splat_i16(layout.row)))
        else:
            total += _squares(a, b, _first_bytes(layout.row))
        a += layout.source_stride
        b += layout.target_stride
    return sum_i32(total)


cdef inline float _byte_distance(
    Layout layout, const uint8_t* a, const uint8_t* b, float bound
) noexcept nogil:
    cdef int64_t whole = (layout.row - 1) // LANES8 * LANES8, at
    cdef vu8 tail = _first_bytes(layout.row - whole)
    cdef vi32 total = splat_i32(0)
    cdef int row
    for row in range(layout.size):
        at = 0
        while at < whole:
            total += _squares(a + at, b + at, splat_u8(255))
            at += LANES8
        total += _squares(a + at, b + at, tail)
        if whole >= 128 and row & 1 and sum_i32(total) > bound:
            return INFINITY
        a += layout.source_stride
        b += layout.target_stride
    return sum_i32(total)


cdef inline vf32 _gaps(const uint8_t* a, const uint8_t* b) noexcept nogil:
    return load_f32(<const float*>a) - load_f32(<const float*>b)


cdef inline float _float_distance(
    Layout layout, const uint8_t* a, const uint8_t* b, float bound
) noexcept nogil:
    cdef int64_t whole = (layout.row - 1) // LANES8 * LANES8, at
    cdef vu8 tail = _first_bytes(layout.row - whole)
    cdef vf32 total = splat_f32(0), part, gaps
    cdef int row
    for row in range(layout.size):
        gaps = <vf32>(<vu8>_gaps(a + whole, b + whole) & tail)
        part = gaps * gaps
        at = 0
        while at < whole:
            gaps = _gaps(a + at, b + at)
            part += gaps * gaps
            at += LANES8
        total += part
        if whole >= 256 and row & 1 and sum_f32(total) > bound:
            return INFINITY
        a += layout.source_stride
        b += layout.target_stride
    return sum_f32(total)


cdef inline float distance(
    Layout layout, const uint8_t* a, const uint8_t* b, float bound
) noexcept nogil:
    """From the source's patch at a to the target's at b; perhaps infinity, if over the bound."""
    if layout.size == 7 and is_narrow(layout):
        return narrow_distance(layout, a, b, 7)
    if layout.is_float:
        return _float_distance(layout, a, b, bound)
    return _byte_distance(layout, a, b, bound)
