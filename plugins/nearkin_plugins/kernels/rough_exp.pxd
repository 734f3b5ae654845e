# An exponential in two instructions, good to 3%, for weights whose errors average out.
#
# An integer read as a float is nearly 2**(integer / 2**23 - 127) (Schraudolph 1999). Callers
# fold the factor and the offset into sums that they compute anyway.

from nearkin.simd.vector cimport max_f32, round_f32, splat_f32, vf32


cdef inline float rough_unit() noexcept nogil:
    """What a step of 1 in the exponent adds to a code."""
    return 12102203.0


cdef inline float rough_zero() noexcept nogil:
    """The code of exponent 0, set so that the errors have a mean of 0."""
    return 1064866805.0


cdef inline vf32 rough_exp(vf32 code) noexcept nogil:
    """Never gives under 2**-90, so that products with it are not denormal."""
    return <vf32>round_f32(max_f32(code, splat_f32(37 << 23)))
