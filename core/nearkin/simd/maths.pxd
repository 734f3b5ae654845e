# Elementary functions of float vectors, good to about two parts in ten million.

from nearkin.simd.vector cimport (
    at_most_f32, max_f32, min_f32, round_f32, splat_f32, to_f32, vf32, vi32
)


cdef inline vf32 exp_f32(vf32 x) noexcept nogil:
    """Gives 0 below -87, minus infinity included, and stops rising at 88."""
    cdef vi32 alive = at_most_f32(splat_f32(-87.0), x)
    x = min_f32(max_f32(x, splat_f32(-87.0)), splat_f32(88.0))
    cdef vi32 power = round_f32(x * splat_f32(1.44269504))
    # ln 2 comes in two parts, the first short enough for its product to be exact.
    cdef vf32 rest = x - to_f32(power) * splat_f32(0.693359375)
    rest = rest + to_f32(power) * splat_f32(2.12194440e-4)
    cdef vf32 series = splat_f32(1.0 / 720) * rest + splat_f32(1.0 / 120)
    series = series * rest + splat_f32(1.0 / 24)
    series = series * rest + splat_f32(1.0 / 6)
    series = series * rest + splat_f32(0.5)
    series = series * rest + splat_f32(1.0)
    series = series * rest + splat_f32(1.0)
    return series * <vf32>(((power + 127) << 23) & alive)


cdef inline vf32 log_f32(vf32 x) noexcept nogil:
    """For positive, normal numbers."""
    # x = mantissa * 2**power, with the mantissa between the roots of 1/2 and 2.
    cdef vi32 power = (<vi32>x - 0x3F3504F3) >> 23
    cdef vf32 mantissa = <vf32>(<vi32>x - power * 0x800000)
    cdef vf32 ratio = (mantissa - splat_f32(1.0)) / (mantissa + splat_f32(1.0))
    cdef vf32 square = ratio * ratio
    cdef vf32 series = splat_f32(2.0 / 7) * square + splat_f32(2.0 / 5)
    series = series * square + splat_f32(2.0 / 3)
    series = series * square + splat_f32(2.0)
    return series * ratio + to_f32(power) * splat_f32(0.69314718)
