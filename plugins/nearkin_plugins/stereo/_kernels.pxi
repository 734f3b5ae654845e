from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport f32_data, i16_data, i32_data, u8_data
from nearkin.simd.vector cimport (
    LANES16, abs_i16, at_most_i16, bits_i16, dot2_sat_u8, iota_i16, less_i16, load_i16,
    load_u8_i16, max_i16, min_i16, mul_q15_i16, popcount_u8, select_i16, splat_i8, splat_i16,
    store_i16, store_i16_u8, vi16, vu8
)

include "nearkin_plugins/stereo/volume.pxi"
include "nearkin_plugins/stereo/cleaning.pxi"
