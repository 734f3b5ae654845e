import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport any_data, f32_data, f64_data, i64_data, u8_data, u32_data
from nearkin.simd.topk cimport TopK, topk_finish, topk_offer, topk_start
from nearkin.simd.vector cimport LANES8, LANES16, LANES32, vf32, vi8, vi16, vi32, vu8, vu16
from nearkin_plugins.kernels.distances cimport (
    COSINE, DOT, FLOAT64, L2, as_floats, distance, dot, dot_f32, item_size
)


cdef enum:
    PANEL = 32  # columns of a matrix that lie together
    BLOCK = 64  # codes that lie together, byte by byte
    ROWS = 4  # vectors that share one pass over a matrix

include "_tables.pxi"
include "_coding.pxi"
include "_scanning.pxi"
include "_lists.pxi"
include "_search.pxi"
