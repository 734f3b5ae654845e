# The grid kernels in 16-bit fixed point.

from libc.stdint cimport int16_t

from nearkin.simd.vector cimport (
    LANES16 as LANES, abs_i16 as absolute, dot2_i16, less_i16, load_i16 as load,
    min_i16 as minimum, mul_q15_i16, select_i16, splat_i16 as splat, store_i16 as store, sum_i32,
    vi16, zip_high_i16 as zip_high, zip_low_i16 as zip_low
)

ctypedef int16_t cost_t
ctypedef vi16 costs_t

cdef enum:
    IS_WHOLE = 1


cdef inline costs_t fraction_of(double share) noexcept nogil:
    return splat(<cost_t>min(share * 32768, 32767))


cdef inline costs_t part(costs_t costs, costs_t fraction) noexcept nogil:
    return mul_q15_i16(costs, fraction)


cdef inline costs_t where_less(costs_t a, costs_t b, costs_t yes, costs_t no) noexcept nogil:
    return select_i16(less_i16(a, b), yes, no)


cdef inline double total(costs_t costs) noexcept nogil:
    return sum_i32(dot2_i16(costs, splat(1)))


include "nearkin_plugins/trws/strips.pxi"
