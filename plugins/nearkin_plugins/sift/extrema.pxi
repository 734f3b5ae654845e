# Extrema of the difference of Gaussians, found as its rows are made.

cdef enum:
    LAYERS = LEVELS - 1  # differences of neighbouring levels
    RING = 3  # rows kept of each layer
    RUN = 64  # vectors sifted at a time, one to a bit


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


# A layer about one pixel: its value, and its first and second derivatives.
cdef struct Shape:
    float value
    float x
    float y
    float xx
    float yy
    float xy


cdef inline Shape shape_at(const Rows* rows, int64_t at) noexcept nogil:
    cdef const int16_t* up = rows.above + at - 1
    cdef const int16_t* row = rows.middle + at - 1
    cdef const int16_t* down = rows.below + at - 1
    return Shape(
        row[1],
        <float>0.5 * (row[2] - row[0]),
        <float>0.5 * (down[1] - up[1]),
        row[2] + row[0] - 2 * row[1],
        down[1] + up[1] - 2 * row[1],
        <float>0.25 * (down[2] - down[0] - up[2] + up[0]),
    )


cdef inline float parabola(float before, float here, float after, float t) noexcept nogil:
    return here + <float>0.5 * t * (after - before + t * (after + before - 2 * here))


cdef inline Shape shape_between(Shape finer, Shape here, Shape coarser, float t) noexcept nogil:
    return Shape(
        parabola(finer.value, here.value, coarser.value, t),
        parabola(finer.x, here.x, coarser.x, t),
        parabola(finer.y, here.y, coarser.y, t),
        parabola(finer.xx, here.xx, coarser.xx, t),
        parabola(finer.yy, here.yy, coarser.yy, t),
        parabola(finer.xy, here.xy, coarser.xy, t),
    )


cdef inline float peak_level(Shape finer, Shape here, Shape coarser) noexcept nogil:
    """How many levels up the peak of the quadratic in position and scale lies."""
    cdef float s = (coarser.value - finer.value) / 2
    cdef float ss = coarser.value + finer.value - 2 * here.value
    cdef float xs = (coarser.x - finer.x) / 2, ys = (coarser.y - finer.y) / 2
    # The cofactors of the Hessian's last row.
    cdef float for_x = here.xy * ys - here.yy * xs, for_y = here.xy * xs - here.xx * ys
    cdef float for_s = here.xx * here.yy - here.xy * here.xy
    return -(for_x * here.x + for_y * here.y + for_s * s) / (for_x * xs + for_y * ys + for_s * ss)


cdef inline bint is_edge(Shape shape, float ratio) noexcept nogil:
    cdef float trace = shape.xx + shape.yy, product = shape.xx * shape.yy - shape.xy * shape.xy
    return trace * trace * ratio >= (ratio + 1) * (ratio + 1) * product


cdef void refine(Search* search, const Rows* rows, int layer, int x, int y) noexcept nogil:
    """Keep the peak near an extremum, unless it is faint, far off or on an edge.

    The position is fitted at the peak's own scale, which is more precise than one fit of all three.
    """
    cdef int64_t at = layer * rows.step + x
    cdef Shape here = shape_at(rows, at)
    if is_edge(here, search.edge_ratio):
        return
    cdef Shape finer = shape_at(rows, at - rows.step), coarser = shape_at(rows, at + rows.step)
    cdef float ds = peak_level(finer, here, coarser)
    here = shape_between(finer, here, coarser, ds)
    cdef float product = here.xx * here.yy - here.xy * here.xy
    cdef float dx = (here.xy * here.y - here.yy * here.x) / product
    cdef float dy = (here.xy * here.x - here.xx * here.y) / product
    cdef float score = fabsf(here.value + (here.x * dx + here.y * dy) / 2) * <float>(3.0 / WHITE)
    cdef bint is_near = fabsf(dx) < 1 and fabsf(dy) < 1 and fabsf(ds) < <float>0.7
    if is_near and score >= search.contrast and search.count < search.capacity:
        search.found[search.count] = Keypoint(
            x + dx, y + dy, <float>1.6 * exp2f((layer + ds) / 3), 0, score, layer - 1
        )
        search.count += 1


cdef inline void widen(vi16* low, vi16* high, const int16_t* p) noexcept nogil:
    cdef vi16 values = v.load_i16(p)
    low[0] = v.min_i16(low[0], values)
    high[0] = v.max_i16(high[0], values)


cdef inline bint beats_nearest(const Rows* rows, int64_t at, vi16 floor) noexcept nogil:
    """Whether any lane reaches beyond its six nearest neighbours and +-floor."""
    cdef vi16 low = -floor, high = floor, centre = v.load_i16(rows.middle + at)
    widen(&low, &high, rows.middle + at - 1)
    widen(&low, &high, rows.middle + at + 1)
    widen(&low, &high, rows.above + at)
    widen(&low, &high, rows.below + at)
    widen(&low, &high, rows.middle + at - rows.step)
    widen(&low, &high, rows.middle + at + rows.step)
    cdef vi16 between = v.less_i16(low, centre) & v.less_i16(centre, high)
    return v.bits_i8(<vi8>between) != v.bits_i8(v.splat_i8(-1))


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


cdef inline void search_run(
    Search* search, const Rows* rows, int layer, int64_t left, int64_t right, int y
) noexcept nogil:
    """Narrow a set of vectors by ever dearer tests, the first two with no branch to mispredict."""
    # The fitted peak is seldom over a quarter higher than the sample nearest to it.
    cdef vi16 floor = v.splat_i16(<int16_t>(0.8 * WHITE / 3 * search.contrast + 1)), centre
    cdef uint64_t strong = 0, likely = 0, lanes
    cdef int64_t start = layer * rows.step + left, i, x
    for i in range((right - left + LANES16 - 1) // LANES16):
        centre = v.abs_i16(v.load_i16(rows.middle + start + i * LANES16))
        strong |= <uint64_t>(v.bits_i8(<vi8>v.less_i16(floor, centre)) != 0) << i
    while strong:
        i = pop_lowest(&strong)
        likely |= <uint64_t>beats_nearest(rows, start + i * LANES16, floor) << i
    while likely:
        i = pop_lowest(&likely)
        lanes = v.bits_i16(beats_all(rows, start + i * LANES16, floor))
        while lanes:
            x = left + i * LANES16 + pop_lowest(&lanes)
            if search.left <= x < search.right:
                refine(search, rows, layer, x, y)


cdef void search_row(Search* search, Rows rows, int y) noexcept nogil:
    cdef int layer, x
    for layer in range(1, LAYERS - 1):
        x = search.left - search.left % LANES16
        while x < search.right:
            search_run(search, &rows, layer, x, min(x + RUN * LANES16, search.right), y)
            x += RUN * LANES16


cdef inline void subtract_levels(
    int16_t** levels, int64_t at, int width, int16_t* layers, int64_t step
) noexcept nogil:
    cdef vi16 finer, coarser
    cdef int64_t x = 0, layer
    while x < width:
        finer = v.load_i16(levels[0] + at + x)
        for layer in range(LAYERS):
            coarser = v.load_i16(levels[layer + 1] + at + x)
            v.store_i16(layers + layer * step + x, coarser - finer)
            finer = coarser
        x += LANES16


cdef void search_tile(
    Search* search, const Blur* blurs, const Planes* planes, int16_t* scratch,
    int64_t scratch_stride,
) noexcept nogil:
    """`scratch` has 2 rows for blurring, 2 for each level not kept, and RING for each layer."""
    cdef int64_t stride = planes.stride
    cdef int16_t* passing = scratch + 2 * scratch_stride
    cdef int16_t* ring = passing + 6 * stride
    cdef int16_t* levels[LEVELS]
    cdef int top, y, level
    cdef bint searched
    cdef Rows rows = Rows(NULL, NULL, NULL, stride)
    levels[0], levels[4], levels[5] = passing, passing + 2 * stride, passing + 4 * stride
    for top in range(0, planes.height, 2):
        searched = search.top - 2 <= top <= search.bottom
        for level in range(1, 4):
            levels[level] = planes.pixels + (level - 1) * planes.size + top * stride
        for level in range(0 if searched else 1, LEVELS if searched else 4):
            blur_two_rows(blurs + level, top, scratch, levels[level], stride)
        if not searched:
            continue
        for y in range(top, top + 2):
            # Row y of the layers takes the place of the oldest.
            rows = Rows(rows.middle, rows.below, ring + y % RING * LAYERS * stride, stride)
            subtract_levels(levels, (y - top) * stride, planes.width, <int16_t*>rows.below, stride)
            if search.top < y <= search.bottom:
                search_row(search, rows, y - 1)
