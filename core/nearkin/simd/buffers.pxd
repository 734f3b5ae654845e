# Pointers into C-contiguous arrays, for the `def` functions that hand arrays to kernels.
#
# Typed memoryviews would quadruple the time to compile each level. These check the layout and the
# element type, but not the length. None gives NULL. A pointer is good while the array lives.

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBuffer_Release, PyObject_GetBuffer
)
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.string cimport strchr


cdef inline void* _address(object array, const char* codes, int size) except? NULL:
    cdef Py_buffer view
    cdef bint fits = True
    cdef char code
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    if size:
        code = view.format[1] if strchr("@=<", view.format[0]) else view.format[0]
        fits = view.itemsize == size and strchr(codes, code) != NULL
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    if not fits:
        raise TypeError("a kernel was given an array of the wrong element type")
    return address


cdef inline void* any_data(object array) except? NULL:
    return _address(array, "", 0)


cdef inline uint8_t* u8_data(object array) except? NULL:
    return <uint8_t*>_address(array, "B?", 1)


cdef inline int8_t* i8_data(object array) except? NULL:
    return <int8_t*>_address(array, "b", 1)


cdef inline uint16_t* u16_data(object array) except? NULL:
    return <uint16_t*>_address(array, "H", 2)


cdef inline int16_t* i16_data(object array) except? NULL:
    return <int16_t*>_address(array, "h", 2)


cdef inline uint32_t* u32_data(object array) except? NULL:
    return <uint32_t*>_address(array, "IL", 4)


cdef inline int32_t* i32_data(object array) except? NULL:
    return <int32_t*>_address(array, "il", 4)


cdef inline uint64_t* u64_data(object array) except? NULL:
    return <uint64_t*>_address(array, "LQ", 8)


cdef inline int64_t* i64_data(object array) except? NULL:
    return <int64_t*>_address(array, "lq", 8)


cdef inline uint16_t* f16_data(object array) except? NULL:
    return <uint16_t*>_address(array, "e", 2)


cdef inline float* f32_data(object array) except? NULL:
    return <float*>_address(array, "f", 4)


cdef inline double* f64_data(object array) except? NULL:
    return <double*>_address(array, "d", 8)
