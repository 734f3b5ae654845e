from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from nearkin.simd.random cimport random_bits, random_state
from nearkin_plugins.kernels.patches cimport (
    Box, Patch, Search, as_box, as_search, fill_at_random, is_wanted, offer_inside, offer_starts,
    patch_at, propagate
)


cdef inline int _near(int centre, int radius, int low, int high, uint64_t bits) noexcept nogil:
    """A place in [low, high) within the radius of the centre, chosen by 32 random bits."""
    low = max(low, centre - radius)
    high = min(high, centre + radius + 1)
    return low + <int>((bits * <uint64_t>(high - low)) >> 32)


cdef inline void _search_around(
    const Search* search, Patch* patch, int rank, int radius, uint64_t* state
) noexcept nogil:
    cdef Box window = patch.window
    cdef int x = patch.x + patch.offsets[rank].dx, y = patch.y + patch.offsets[rank].dy
    cdef uint64_t bits
    while radius:
        bits = random_bits(state)
        offer_inside(
            search,
            patch,
            _near(x, radius, window.left, window.right, bits >> 32),
            _near(y, radius, window.top, window.bottom, <unsigned int>bits),
        )
        radius >>= 1


cdef void _sweep(Search search, Box tile, int round, int radius, uint64_t seed) noexcept nogil:
    cdef int step = -1 if round & 1 else 1, row, column, x, y, rank
    cdef uint64_t state
    cdef Patch patch
    for row in range(tile.bottom - tile.top):
        y = tile.top + row if step > 0 else tile.bottom - 1 - row
        state = random_state(seed, round, y * search.width + tile.left)
        for column in range(tile.right - tile.left):
            x = tile.left + column if step > 0 else tile.right - 1 - column
            if not is_wanted(&search, x, y):
                continue
            patch = patch_at(&search, x, y)
            if round == 0:
                offer_starts(&search, &patch)
                fill_at_random(&search, &patch, &state)
            if column:
                propagate(&search, &patch, -step, 0)
            if row:
                propagate(&search, &patch, 0, -step)
            for rank in range(search.k):
                if patch.costs[rank] < INFINITY and patch.costs[search.k - 1] > 0:
                    _search_around(&search, &patch, rank, radius, &state)


def sweep(state, int round, int radius, uint64_t seed, tile):
    cdef Search search = as_search(state)
    cdef Box box = as_box(tile)
    with nogil:
        _sweep(search, box, round, radius, seed)
