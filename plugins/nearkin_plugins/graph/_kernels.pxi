# The graph's loops. docs/index-methods.md describes the layout.

from libc.math cimport rintf
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcmp, memcpy

from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data
from nearkin.simd.random cimport mix
from nearkin.simd.vector cimport (
    LANES8, LANES32, LANES64, vf32, vf64, vi16, vi32, vi64, vu8, vu16
)

from nearkin_plugins.kernels.distances cimport L1
from nearkin_plugins.kernels.frames cimport to_frame

include "nearkin_plugins/kernels/checking.pxi"
include "gaps.pxi"
include "beam.pxi"
include "walk.pxi"
include "linking.pxi"
include "answering.pxi"
