from libc.stdint cimport uint64_t

from nearkin.simd.random cimport random_state
from nearkin_plugins.kernels.patch_rows cimport (
    Row, fill_row, offer_no_offset, offer_starts, propagate_along, propagate_from_row,
    search_around, search_nearer, start_row
)
from nearkin_plugins.kernels.patches cimport Box, Search, as_box, as_search


cdef inline void _start(const Search* search, Row* row, uint64_t* state) noexcept nogil:
    if search.starts:
        offer_starts(search, row)
    else:
        offer_no_offset(search, row)
        search_around(search, row, 0, 1 << 29, state)
    fill_row(search, row, state)


def sweep(state, int round, int radius, uint64_t seed, tile):
    """Run one round over a tile: downwards and rightwards, or in odd rounds the other way."""
    cdef Search search = as_search(state)
    cdef Box box = as_box(tile)
    cdef int step = -1 if round & 1 else 1, done, y
    cdef uint64_t random
    cdef Row row
    with nogil:
        for done in range(box.bottom - box.top):
            y = box.top + done if step > 0 else box.bottom - 1 - done
            if not start_row(&search, &row, box, y, 0):
                continue
            random = random_state(seed, round, y * search.stride + box.left)
            if round == 0:
                _start(&search, &row, &random)
            if done:
                propagate_from_row(&search, &row, y - step)
            search_nearer(&search, &row, radius, &random)
            propagate_along(&search, &row, step)
