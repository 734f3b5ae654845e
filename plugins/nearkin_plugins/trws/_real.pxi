# The grid kernels in float32.

from nearkin.simd.vector cimport (
    LANES32 as LANES, abs_f32 as absolute, less_f32, load_f32 as load, min_f32 as minimum,
    select_f32, splat_f32 as splat, store_f32 as store, sum_f32, vf32, zip_high_f32 as zip_high,
    zip_low_f32 as zip_low
)

ctypedef float cost_t
ctypedef vf32 costs_t

cdef enum:
    IS_WHOLE = 0


cdef inline costs_t fraction_of(double share) noexcept nogil:
    return splat(<cost_t>share)


cdef inline costs_t part(costs_t costs, costs_t fraction) noexcept nogil:
    return costs * fraction


cdef inline costs_t where_less(costs_t a, costs_t b, costs_t yes, costs_t no) noexcept nogil:
    return select_f32(less_f32(a, b), yes, no)


cdef inline double total(costs_t costs) noexcept nogil:
    return sum_f32(costs)


include "nearkin_plugins/trws/strips.pxi"
