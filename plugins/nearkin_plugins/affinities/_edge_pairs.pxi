from libc.stdint cimport int32_t, int64_t

from nearkin.simd.buffers cimport f32_data, i32_data, i64_data
from nearkin.simd.vector cimport LANES32, load_f32, splat_f32, store_f32, vf32
from nearkin_plugins.kernels.gaussian cimport falloff

cdef enum:
    VECTORS = 4
    BLOCK = VECTORS * LANES32  # edges of the second graph that are taken together


def block():
    return BLOCK


cdef inline void add_edge(
    vf32* sums, float* f, float* g, int64_t stride, int64_t channels, float* x
) noexcept nogil:
    """Add one edge's affinities with a block of edges, times the scores at their far ends."""
    cdef vf32 squares[VECTORS]
    cdef vf32 gap
    cdef int64_t channel
    cdef int v
    for v in range(VECTORS):
        gap = load_f32(g + v * LANES32) - splat_f32(f[0])
        squares[v] = gap * gap
    for channel in range(1, channels):
        for v in range(VECTORS):
            gap = load_f32(g + channel * stride + v * LANES32) - splat_f32(f[channel])
            squares[v] += gap * gap
    for v in range(VECTORS):
        sums[v] += falloff(squares[v]) * load_f32(x + v * LANES32)


def compare_edges(a, left_, b, right_, sources_, x_, out_, gathered_, int64_t first, int64_t last):
    """Add up columns ``first`` to ``last`` of the product.

    ``left`` is (edges, channels), and ``right`` is (channels, edges + BLOCK).
    """
    cdef int64_t n_a = len(a), n_b = len(b)
    cdef int64_t channels = right_.shape[0], stride = right_.shape[1]
    cdef int64_t* starts = i64_data(a.starts)
    cdef int32_t* ends_a = i32_data(a.ends)
    cdef int32_t* ends_b = i32_data(b.ends)
    cdef int32_t* sources = i32_data(sources_)
    cdef float* left = f32_data(left_)
    cdef float* right = f32_data(right_)
    cdef float* x = f32_data(x_)
    cdef float* out = f32_data(out_)
    cdef float* gathered = f32_data(gathered_)
    cdef int64_t f = b.starts[first], stop = b.starts[last], count, i, e, k
    cdef vf32 sums[VECTORS]
    cdef float totals[BLOCK]
    cdef int v
    with nogil:
        while f < stop:
            count = min(<int64_t>BLOCK, stop - f)
            for i in range(n_a):
                for k in range(count):
                    gathered[i * BLOCK + k] = x[i * n_b + ends_b[f + k]]
                for k in range(count, BLOCK):
                    gathered[i * BLOCK + k] = 0
            for i in range(n_a):
                for v in range(VECTORS):
                    sums[v] = splat_f32(0)
                for e in range(starts[i], starts[i + 1]):
                    add_edge(
                        sums, left + e * channels, right + f, stride, channels,
                        gathered + <int64_t>ends_a[e] * BLOCK,
                    )
                for v in range(VECTORS):
                    store_f32(totals + v * LANES32, sums[v])
                for k in range(count):
                    out[i * n_b + sources[f + k]] += totals[k]
            f += count
