from libc.stdint cimport int32_t, int64_t, uint64_t

from nearkin.simd.vector cimport (
    LANES32, bits_i32, iota_i32, less_f32, less_i32, load_i32, lowest_bit, splat_f32, splat_i32,
    to_f32, vi32
)
from nearkin_plugins.kernels.patch_rows cimport (
    Row, least_squares, offer_no_offset, offer_starts, propagate_from_row, start_row
)
from nearkin_plugins.kernels.patches cimport (
    Box, Search, as_box, as_search, offer, window_of, worst_cost
)


cdef enum:
    PAIRS = 8


cdef void _scan(Search search, int x, int y, int top, int bottom) noexcept nogil:
    """Offer a patch all that its features cannot rule out, in some rows of the target."""
    cdef Box window = window_of(&search, x, y)
    cdef int64_t stride = search.target_features.stride, pair, row, column
    cdef const int32_t* others
    cdef vi32 own[PAIRS]
    cdef vi32 least, hopeful
    cdef uint64_t bits
    for pair in range(PAIRS):
        own[pair] = splat_i32(
            search.source_features.pairs[(y * PAIRS + pair) * search.source_features.stride + x]
        )
    for row in range(max(top, window.top), min(bottom, window.bottom)):
        column = window.left
        while column < window.right and worst_cost(&search, x, y) > 0:
            others = search.target_features.pairs + row * PAIRS * stride + column
            least = splat_i32(0)
            for pair in range(PAIRS):
                least += least_squares(own[pair], load_i32(others + pair * stride))
            hopeful = less_f32(
                to_f32(least) * splat_f32(search.feature_scale),
                splat_f32(worst_cost(&search, x, y)),
            )
            bits = bits_i32(hopeful & less_i32(iota_i32(), splat_i32(window.right - column)))
            while bits:
                offer(&search, x, y, column + lowest_bit(bits) - x, row - y)
                bits &= bits - 1
            column += LANES32


def scan(state, int top, int bottom, tile):
    """Offer each patch of a tile all its matches in some rows of the target."""
    cdef Search search = as_search(state)
    cdef Box box = as_box(tile)
    cdef Row row
    cdef int x, y
    with nogil:
        for y in range(box.top, box.bottom):
            if not start_row(&search, &row, box, y, 0):
                continue
            if top == search.targets.top:  # A good match early on rules out more.
                offer_starts(&search, &row)
                offer_no_offset(&search, &row)
                if y > box.top:
                    propagate_from_row(&search, &row, y - 1)
            for x in range(box.left, box.right):
                _scan(search, x, y, top, bottom)
