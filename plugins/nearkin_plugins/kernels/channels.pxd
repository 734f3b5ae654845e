# Moves one channel at a time between a caller's pixels and a kernel's floats.

from libc.stdint cimport int64_t, uint8_t
from nearkin.simd.buffers cimport any_data


# A C-contiguous array of uint8, float32 or float64, with channels last.
cdef struct Pixels:
    void* data
    int64_t channels
    int itemsize


cdef inline Pixels pixels_of(object array) except *:
    if array.dtype.char not in "Bfd":
        raise TypeError("a kernel was given an array of the wrong element type")
    return Pixels(any_data(array), array.shape[array.ndim - 1], array.itemsize)


cdef inline void _read_bytes(
    const uint8_t* source, int64_t step, int64_t count, float scale, float* target, int64_t stride
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        target[i * stride] = source[i * step] * scale


cdef inline void read_channel(
    const Pixels* pixels, int64_t channel, int64_t first, int64_t count, double scale,
    float* target, int64_t stride
) noexcept nogil:
    """Scales `count` pixels from `first` on into every `stride`-th float of `target`."""
    cdef int64_t i, step = pixels.channels, at = first * step + channel
    # Constant steps let the compiler vectorise the usual cases.
    if pixels.itemsize == 1 and step == 3 and stride == 1:
        _read_bytes(<uint8_t*>pixels.data + at, 3, count, <float>scale, target, 1)
    elif pixels.itemsize == 1:
        _read_bytes(<uint8_t*>pixels.data + at, step, count, <float>scale, target, stride)
    elif pixels.itemsize == 4:
        for i in range(count):
            target[i * stride] = <float>((<float*>pixels.data)[at + i * step] * scale)
    else:
        for i in range(count):
            target[i * stride] = <float>((<double*>pixels.data)[at + i * step] * scale)


cdef inline void write_channel(
    const Pixels* pixels, int64_t channel, int64_t first, int64_t count, const float* source,
    int64_t stride
) noexcept nogil:
    """The reverse, for uint8 or float32. Values for bytes must lie between 0 and 255."""
    cdef int64_t i, step = pixels.channels, at = first * step + channel
    cdef uint8_t* as_bytes = <uint8_t*>pixels.data + at
    cdef float* as_floats = <float*>pixels.data + at
    if pixels.itemsize == 1:
        for i in range(count):
            as_bytes[i * step] = <uint8_t><int>(source[i * stride] + <float>0.5)
    else:
        for i in range(count):
            as_floats[i * step] = source[i * stride]
