from libc.stdint cimport int64_t, uint8_t

from nearkin.simd.buffers cimport any_data, f64_data, i64_data, u8_data
from nearkin.simd.topk cimport TopK, topk_finish, topk_offer, topk_start
from nearkin_plugins.kernels.distances cimport distance, item_size


def scan(int metric, int dtype, int query_dtype, base, allowed, double limit, queries, out, rows):
    cdef const char* x = <char*>any_data(base)
    cdef const char* q = <char*>any_data(queries)
    cdef const uint8_t* mask = u8_data(allowed)
    cdef double* found = f64_data(out)
    cdef int64_t* at = i64_data(rows)
    cdef int64_t n = len(base), m = len(queries), d = base.shape[1], k = out.shape[1], i, j
    cdef TopK top
    with nogil:
        for i in range(m):
            topk_start(&top, found + i * k, at + i * k, k, limit)
            for j in range(n):
                if mask == NULL or mask[j]:
                    topk_offer(&top, distance(
                        metric, q + i * d * item_size(query_dtype), query_dtype,
                        x + j * d * item_size(dtype), dtype, d), j)
            topk_finish(&top)
