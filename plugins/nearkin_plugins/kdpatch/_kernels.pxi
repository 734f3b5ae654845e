from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint64_t

from nearkin.simd.buffers cimport f32_data, i16_data, i32_data, i64_data, u8_data
from nearkin.simd.random cimport random_below, random_state
from nearkin.simd.vector cimport *
from nearkin_plugins.kernels.patch_rows cimport *
from nearkin_plugins.kernels.patches cimport *

cdef enum:
    FEATURES = 16
    PAIRS = 8
    LEAF_SIZE = 16

include "_tree.pxi"
include "_search.pxi"
