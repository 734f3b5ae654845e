# The graph's loops. build.py describes the layout.

from libc.math cimport rintf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove

from nearkin.simd.buffers cimport any_data, f32_data, f64_data, i32_data, i64_data, u64_data
from nearkin.simd.random cimport mix

from nearkin_plugins.kernels.candidates cimport (
    Checker, check, check_all, checker_start, fetch, finish_query, first_sight, forget, next_query
)
from nearkin_plugins.kernels.distances cimport (
    COSINE, DOT, HAMMING, L1, UINT8, hamming, item_size, l1_bytes, l1_f32, squared_l2_bytes,
    squared_l2_f32
)
from nearkin_plugins.kernels.frames cimport to_frame

import numpy as np

include "walk.pxi"
include "linking.pxi"
include "answering.pxi"
