# Moving a vector of any dtype into a frame, as frames.py describes.

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from nearkin_plugins.kernels.distances cimport DOT, FLOAT64, as_floats, sum_of_terms


cdef inline float _clamped(double x) noexcept nogil:
    """Keeps sums of squares finite. NaN gives the lower limit."""
    return <float>(-1e15 if not x > -1e15 else 1e15 if x > 1e15 else x)


cdef inline void to_frame(
    const void* vector, int dtype, int64_t n, bint unit, const double* center, double scale,
    float* out,
) noexcept nogil:
    cdef double square = sum_of_terms(DOT, vector, dtype, vector, dtype, n) if unit else 1
    cdef double shrink = 1 / sqrt(square) if square > 0 else 0
    cdef const float* floats
    cdef int64_t i
    if dtype == FLOAT64:
        for i in range(n):
            out[i] = _clamped(((<const double*>vector)[i] * shrink - center[i]) * scale)
    else:
        floats = as_floats(vector, dtype, n, out)
        for i in range(n):
            out[i] = _clamped((floats[i] * shrink - center[i]) * scale)
