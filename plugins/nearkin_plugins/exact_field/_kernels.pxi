from nearkin_plugins.kernels.patches cimport (
    Box, Offset, Patch, Search, as_box, as_search, is_wanted, offer, offer_inside, offer_starts,
    patch_at
)


cdef void _scan(Search search, Box tile, int top, int bottom) noexcept nogil:
    cdef int x, y, target_x, target_y
    cdef Patch patch
    for y in range(tile.top, tile.bottom):
        for x in range(tile.left, tile.right):
            if not is_wanted(&search, x, y):
                continue
            patch = patch_at(&search, x, y)
            if top == search.targets.top:
                offer_starts(&search, &patch)
                offer(&search, &patch, Offset(0, 0))
            for target_y in range(max(top, patch.window.top), min(bottom, patch.window.bottom)):
                for target_x in range(patch.window.left, patch.window.right):
                    offer_inside(&search, &patch, target_x, target_y)


def scan(state, int top, int bottom, tile):
    """Offer each patch of the tile all its matches in some rows of the target."""
    cdef Search search = as_search(state)
    cdef Box box = as_box(tile)
    with nogil:
        _scan(search, box, top, bottom)
