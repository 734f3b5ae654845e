# The kernel between two edges, for the loops that work it out afresh each time.

from nearkin.simd.vector cimport min_f32, splat_f32, vf32, vi32


cdef inline vf32 falloff(vf32 square) noexcept nogil:
    """exp(-square) to four parts in a million, in half the time of ``exp_f32``.

    It levels off at 4e-18, so its products stay clear of the slow subnormal numbers.
    """
    cdef vf32 capped = min_f32(square, splat_f32(40.0))
    # Adding 1.5 * 2**23 leaves the nearest whole power of two in the low bits.
    cdef vf32 whole = capped * splat_f32(-1.44269504) + splat_f32(12582912.0)
    cdef vf32 rest = capped * splat_f32(-1.44269504) - (whole - splat_f32(12582912.0))
    cdef vf32 series = splat_f32(9.57009667e-3) * rest + splat_f32(5.59178599e-2)
    series = series * rest + splat_f32(2.40247450e-1)
    series = series * rest + splat_f32(6.93121815e-1)
    series = series * rest + splat_f32(9.99999261e-1)
    return <vf32>(<vi32>series + <vi32>whole * 0x800000)
