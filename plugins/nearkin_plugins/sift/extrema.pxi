# Extrema of the difference of Gaussians, found as its rows are made.

cdef enum:
    LAYERS = LEVELS - 1  # differences of neighbouring levels
    RING = 4  # rows kept of each layer


cdef struct Search:
    int left
    int top
    int right
    int bottom
    float contrast
    float edge_ratio
    Keypoint* found
    int64_t count
    int64_t capacity


# Three successive rows of one layer. Those of the next layer lie `step` further on.
cdef struct Rows:
    const int16_t* above
    const int16_t* middle
    const int16_t* below
    int64_t step


cdef void refine(Search* search, const Rows* rows, int layer, int x, int y) noexcept nogil:
    """Fit a quadratic about an extremum, and keep its peak unless it is faint or on an edge."""
    cdef int64_t s = rows.step
    cdef const int16_t* up = rows.above + layer * s + x
    cdef const int16_t* at = rows.middle + layer * s + x
    cdef const int16_t* down = rows.below + layer * s + x
    cdef float half = 0.5, quarter = 0.25
    cdef float xx = at[1] + at[-1] - 2 * at[0]
    cdef float yy = down[0] + up[0] - 2 * at[0]
    cdef float xy = quarter * (down[1] - down[-1] - up[1] + up[-1])
    cdef float minor = xx * yy - xy * xy, ratio = search.edge_ratio
    if (xx + yy) * (xx + yy) * ratio >= (ratio + 1) * (ratio + 1) * minor:
        return
    cdef float ss = at[s] + at[-s] - 2 * at[0]
    cdef float xs = quarter * (at[s + 1] - at[s - 1] - at[1 - s] + at[-1 - s])
    cdef float ys = quarter * (down[s] - up[s] - down[-s] + up[-s])
    cdef float gx = half * (at[1] - at[-1]), gy = half * (down[0] - up[0])
    cdef float gs = half * (at[s] - at[-s])
    # Cofactors of the symmetric Hessian.
    cdef float cxy = xs * ys - xy * ss, cxs = xy * ys - xs * yy, cys = xy * xs - xx * ys
    cdef float inverse = -1 / (xs * cxs + ys * cys + ss * minor)
    cdef float dx = inverse * ((yy * ss - ys * ys) * gx + cxy * gy + cxs * gs)
    cdef float dy = inverse * (cxy * gx + (xx * ss - xs * xs) * gy + cys * gs)
    cdef float ds = inverse * (cxs * gx + cys * gy + minor * gs)
    if not (fabsf(dx) < 1.5 and fabsf(dy) < 1.5 and fabsf(ds) < 1):
        return
    cdef float score = fabsf(at[0] + half * (gx * dx + gy * dy + gs * ds)) * <float>(3.0 / WHITE)
    if score >= search.contrast and search.count < search.capacity:
        search.found[search.count] = Keypoint(
            x + dx, y + dy, <float>1.6 * exp2f((layer + ds) / 3), 0, score, layer - 1
        )
        search.count += 1


cdef inline void widen(vi16* low, vi16* high, const int16_t* p) noexcept nogil:
    cdef vi16 values = v.load_i16(p)
    low[0] = v.min_i16(low[0], values)
    high[0] = v.max_i16(high[0], values)


cdef inline vi16 beats_nearest(const Rows* rows, int64_t at, vi16 floor) noexcept nogil:
    """Mark the lanes that no one of their six nearest neighbours, nor +-floor, exceeds."""
    cdef vi16 low = -floor, high = floor, centre = v.load_i16(rows.middle + at)
    widen(&low, &high, rows.middle + at - 1)
    widen(&low, &high, rows.middle + at + 1)
    widen(&low, &high, rows.above + at)
    widen(&low, &high, rows.below + at)
    widen(&low, &high, rows.middle + at - rows.step)
    widen(&low, &high, rows.middle + at + rows.step)
    return v.less_i16(low, centre) & v.less_i16(centre, high)


cdef inline vi16 beats_all(const Rows* rows, int64_t at, vi16 floor) noexcept nogil:
    """Mark the extrema among 26 neighbours. Of two that tie, the later is marked."""
    cdef vi16 low[2]
    cdef vi16 high[2]
    cdef vi16 centre = v.load_i16(rows.middle + at)
    cdef const int16_t* three[3]
    cdef int i, side
    three[0], three[1], three[2] = rows.above + at, rows.middle + at, rows.below + at
    for side in range(2):
        low[side], high[side] = -floor, floor
        widen(low + side, high + side, three[1] + 2 * side - 1)
        for i in range(-1, 2):
            widen(low + side, high + side, three[2 * side] + i)
            widen(low + side, high + side, three[0] + (2 * side - 1) * rows.step + i)
            widen(low + side, high + side, three[1] + (2 * side - 1) * rows.step + i)
            widen(low + side, high + side, three[2] + (2 * side - 1) * rows.step + i)
    return (
        v.at_most_i16(high[0], centre) & v.less_i16(high[1], centre)
        | v.at_most_i16(centre, low[0]) & v.less_i16(centre, low[1])
    )


cdef void search_row(Search* search, Rows rows, int y) noexcept nogil:
    # The fitted peak is seldom over a quarter higher than the sample nearest to it.
    cdef vi16 floor = v.splat_i16(<int16_t>(0.8 * WHITE / 3 * search.contrast + 1))
    cdef uint64_t lanes
    cdef int layer, x, found
    for layer in range(1, LAYERS - 1):
        x = search.left - search.left % LANES16
        while x < search.right:
            if v.bits_i8(<vi8>~beats_nearest(&rows, layer * rows.step + x, floor)):
                lanes = v.bits_i16(beats_all(&rows, layer * rows.step + x, floor))
                while lanes:
                    found = x + v.lowest_bit(lanes)
                    lanes &= lanes - 1
                    if search.left <= found < search.right:
                        refine(search, &rows, layer, found, y)
            x += LANES16


cdef inline void subtract_levels(
    int16_t** levels, int64_t at, int width, int16_t* layers, int64_t step
) noexcept nogil:
    cdef vi16 finer, coarser
    cdef int x = 0, layer
    while x < width:
        finer = v.load_i16(levels[0] + at + x)
        for layer in range(LAYERS):
            coarser = v.load_i16(levels[layer + 1] + at + x)
            v.store_i16(layers + layer * step + x, coarser - finer)
            finer = coarser
        x += LANES16


cdef void search_tile(
    Search* search, const Window* window, const Filter* filters, const Planes* planes,
    int16_t* scratch, int64_t scratch_stride,
) noexcept nogil:
    """`scratch` has 2 rows for blurring, 2 for each level not kept, and RING for each layer."""
    cdef int64_t stride = planes.stride, step = stride
    cdef int16_t* passing = scratch + 2 * scratch_stride
    cdef int16_t* ring = passing + 6 * stride
    cdef int16_t* levels[LEVELS]
    cdef int top, y, level
    cdef bint searched
    levels[0], levels[4], levels[5] = passing, passing + 2 * stride, passing + 4 * stride
    for top in range(0, planes.height, 2):
        searched = search.top - 2 <= top <= search.bottom
        for level in range(1, 4):
            levels[level] = planes.pixels + (level - 1) * planes.size + top * stride
        for level in range(0 if searched else 1, LEVELS if searched else 4):
            blur_two_rows(window, top, filters[level], scratch, levels[level], stride)
        for y in range(top, top + 2 * searched):
            subtract_levels(
                levels, (y - top) * stride, planes.width, ring + y % RING * LAYERS * step, step
            )
            if search.top < y <= search.bottom:
                search_row(
                    search,
                    Rows(
                        ring + (y - 2) % RING * LAYERS * step,
                        ring + (y - 1) % RING * LAYERS * step,
                        ring + y % RING * LAYERS * step,
                        step,
                    ),
                    y - 1,
                )
