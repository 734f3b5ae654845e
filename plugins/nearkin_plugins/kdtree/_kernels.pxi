# The kd-tree's loops. docs/index-methods.md describes the layout.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from nearkin.simd.buffers cimport any_data, f64_data, i32_data, i64_data, u8_data
from nearkin.simd.topk cimport TOPK_MOST_SORTED, TopK, topk_finish, topk_offer, topk_start
from nearkin.simd.vector cimport (
    LANES32, LANES64, abs_f32, abs_f64, at_most_u32, bits_i32, highest_f32, highest_f64, iota_i32,
    less_i32, load_f32, load_f64, load_i32, load_u32, lowest_bit, lowest_f32, lowest_f64,
    lowest_u32, max_f32, max_f64, max_u32, min_f32, min_f64, min_u32, odds_i32, prefetch,
    shuffle_i32, splat_f32, splat_f64, splat_i32, splat_u32, store_f32, store_f64, store_i32,
    store_u32, vf32, vf64, vi32, vu32
)

import numpy as np

ctypedef fused real:
    float
    double

cdef enum:
    LEAF_SIZE = 32
    FAN_OUT = 16

include "filling.pxi"
include "measuring.pxi"
include "shortlist.pxi"
include "backtracking.pxi"
