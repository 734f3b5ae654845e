from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from nearkin.simd.buffers cimport f64_data, i32_data, i64_data, u8_data
from nearkin.simd.random cimport random_below, random_state
from nearkin_plugins.kernels.mrf.network cimport (
    Network, add_row, members_of, network_of, pair_cost, size_of, spend
)
from nearkin_plugins.kernels.mrf.rows cimport (
    add, fill, lowest, normalize, place_of_lowest, take_out
)
from nearkin_plugins.kernels.mrf.send cimport send_min, send_sum, work_of

include "nearkin_plugins/kernels/mrf/walks.pxi"
include "nearkin_plugins/kernels/mrf/sweeps.pxi"
include "nearkin_plugins/kernels/mrf/search.pxi"
