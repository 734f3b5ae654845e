# The permutohedral lattice; lattice.py explains the coordinates, the keys and the pieces.
#
# Points come in blocks of BLOCK. For each block, `corners` and `weights` hold d + 1 rows of BLOCK
# numbers: the vertices of each point's simplex, and its barycentric weights, which sum to ONE.

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.string cimport memset
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data, f64_data, i32_data, i64_data, u16_data, u64_data
from nearkin.simd.vector cimport LANES32, LANES64, f32x4, vf32, vf64, vi32, vi64
from nearkin_plugins.kernels.channels cimport Pixels, pixels_of, read_channel, write_channel

cdef enum:
    BLOCK = 64
    MOST_AXES = 64
    GROUP = 6  # the sides of a simplex for a colour photo
    FRACTION_BITS = 15
    ONE = 32768
    AHEAD = 16  # look-ups in a large table that are in flight

LANES = LANES32

include "_vertices.pxi"
include "_values.pxi"
