from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t

from nearkin.simd.buffers cimport any_data, f32_data, i32_data, i64_data, u8_data
from nearkin.simd.vector cimport *

ctypedef fused value:
    uint8_t
    float

include "_voting.pxi"
include "_pixels.pxi"
include "_guess.pxi"
