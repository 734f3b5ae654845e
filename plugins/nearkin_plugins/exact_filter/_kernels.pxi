from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset
from nearkin.simd cimport vector as v
from nearkin.simd.buffers cimport f32_data, f64_data, i64_data
from nearkin.simd.maths cimport exp_f32
from nearkin.simd.vector cimport LANES32, vf32
from nearkin_plugins.kernels.channels cimport Pixels, pixels_of, read_channel, write_channel
from nearkin_plugins.kernels.rough_exp cimport rough_exp, rough_unit, rough_zero

LANES = LANES32

include "_window.pxi"
include "_separable.pxi"
