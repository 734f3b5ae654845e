# Minimising the energy: the root of the data term, plus the length of the flow's step across each
# pair of neighbours. Each round freezes the roots' slopes, and relaxes the linear system.

cdef void add_steps(const Tile* tile) noexcept nogil:
    """Sums the size of the steps in the channel that is staged in MEAN."""
    cdef const float* frame = at(tile, MEAN)
    cdef float* steps
    cdef int64_t i, offset
    cdef vf32 step
    cdef int axis
    for axis in range(2):
        steps, offset, i = at(tile, RIGHT_EDGE + axis), tile.stride if axis else 1, 0
        while i < tile.size:
            step = v.abs_f32(v.load_f32(frame + i + offset) - v.load_f32(frame + i))
            v.store_f32(steps + i, v.load_f32(steps + i) + step)
            i += LANES32


cdef void tie_neighbours(const Tile* tile, float smoothness, float sharpness) noexcept nogil:
    """Turns the steps into ties, which are weak across edges and absent past the tile or frame."""
    cdef int64_t i = 0, stride = tile.stride
    cdef vi32 right = v.splat_i32(min(tile.width, tile.left + stride))
    cdef vi32 bottom = v.splat_i32(min(tile.height, tile.top + tile.size // stride))
    cdef vi32 x, y, tied
    cdef vf32 tie
    cdef int axis
    while i < tile.size:
        x = v.iota_i32() + v.splat_i32(tile.left + i % stride)
        y = v.splat_i32(tile.top + i // stride)
        for axis in range(2):
            tied = v.at_most_i32(v.splat_i32(0), x | y)
            tied &= v.less_i32(x + (1 - axis), right) & v.less_i32(y + axis, bottom)
            tie = v.load_f32(at(tile, RIGHT_EDGE + axis) + i) * v.splat_f32(-sharpness)
            tie = exp_f32(v.max_f32(tie, v.splat_f32(-3))) * v.splat_f32(smoothness)
            v.store_f32(at(tile, RIGHT_EDGE + axis) + i, v.select_f32(tied, tie, v.splat_f32(0)))
        i += LANES32


cdef inline vf32 get(const Tile* tile, int plane, int64_t i) noexcept nogil:
    return v.load_f32(at(tile, plane) + i)


cdef inline vf32 stiffness(const Tile* tile, int plane, int64_t i, int64_t step) noexcept nogil:
    cdef vf32 du = get(tile, U, i + step) - get(tile, U, i)
    cdef vf32 dv = get(tile, V, i + step) - get(tile, V, i)
    return get(tile, plane, i) / v.sqrt_f32(du * du + dv * dv + v.splat_f32(1e-4))


cdef void linearise(const Tile* given) noexcept nogil:
    cdef Tile copy = given[0]  # Stores cannot change a copy, so it stays in registers.
    cdef const Tile* tile = &copy
    cdef int64_t i = 0
    cdef vf32 u, w, du, dv, xx, xy, yy, xt, yt, error, weight, ties, one = v.splat_f32(1)
    cdef vf32 anchor = v.splat_f32(1e-3)  # holds a pixel that has neither data nor neighbours
    while i < tile.size:
        v.store_f32(at(tile, RIGHT) + i, stiffness(tile, RIGHT_EDGE, i, 1))
        v.store_f32(at(tile, DOWN) + i, stiffness(tile, DOWN_EDGE, i, tile.stride))
        i += LANES32
    i = 0
    while i < tile.size:
        u, w = get(tile, FIRST_U, i), get(tile, FIRST_V, i)
        du, dv = get(tile, U, i) - u, get(tile, V, i) - w
        xx, xy, yy = get(tile, XX, i), get(tile, XY, i), get(tile, YY, i)
        xt, yt = get(tile, XT, i), get(tile, YT, i)
        error = du * (xx * du + xy * dv + xt + xt) + dv * (xy * du + yy * dv + yt + yt)
        weight = one / v.sqrt_f32(v.abs_f32(error + get(tile, TT, i)) + v.splat_f32(1e-3))
        xx, xy, yy = weight * xx + anchor, weight * xy, weight * yy + anchor
        ties = get(tile, RIGHT, i) + get(tile, RIGHT, i - 1)
        ties += get(tile, DOWN, i) + get(tile, DOWN, i - tile.stride)
        v.store_f32(at(tile, INVERSE_U) + i, one / (xx + ties))
        v.store_f32(at(tile, INVERSE_V) + i, one / (yy + ties))
        v.store_f32(at(tile, COUPLING) + i, xy)
        v.store_f32(at(tile, FORCE_U) + i, xx * u + xy * w - weight * xt)
        v.store_f32(at(tile, FORCE_V) + i, xy * u + yy * w - weight * yt)
        i += LANES32


cdef inline vf32 pull(const Tile* tile, int plane, int64_t i) noexcept nogil:
    return (
        get(tile, FORCE_U + plane, i)
        + get(tile, RIGHT, i) * get(tile, plane, i + 1)
        + get(tile, RIGHT, i - 1) * get(tile, plane, i - 1)
        + get(tile, DOWN, i) * get(tile, plane, i + tile.stride)
        + get(tile, DOWN, i - tile.stride) * get(tile, plane, i - tile.stride)
    )


cdef void relax(const Tile* given, int colour) noexcept nogil:
    """Successive over-relaxation of one colour of a chequerboard."""
    cdef Tile copy = given[0]
    cdef const Tile* tile = &copy
    cdef int64_t i = 0, row_end
    cdef vf32 u, w, rate, pull_u, pull_w
    cdef vf32 last_u = get(tile, U, -LANES32), last_w = get(tile, V, -LANES32)
    while i < tile.size:
        rate = v.to_f32((v.iota_i32() + colour) & 1) * v.splat_f32(1.8)
        colour, row_end = 1 - colour, i + tile.stride
        while i < row_end:
            pull_u, pull_w = pull(tile, U, i), pull(tile, V, i)
            # A load that overlaps a store just made would stall, so stores are one step late.
            v.store_f32(at(tile, U) + i - LANES32, last_u)
            v.store_f32(at(tile, V) + i - LANES32, last_w)
            u, w = get(tile, U, i), get(tile, V, i)
            pull_u -= get(tile, COUPLING, i) * w
            last_u = u + rate * (pull_u * get(tile, INVERSE_U, i) - u)
            pull_w -= get(tile, COUPLING, i) * last_u
            last_w = w + rate * (pull_w * get(tile, INVERSE_V, i) - w)
            i += LANES32
    v.store_f32(at(tile, U) + i - LANES32, last_u)
    v.store_f32(at(tile, V) + i - LANES32, last_w)


cdef void medians(const Tile* tile, int plane, int64_t step, int out) noexcept nogil:
    """The median of five along one axis, which removes the outliers that a warp leaves."""
    cdef int64_t i = 0
    cdef vf32 a, b, c, d, low, high
    while i < tile.size:
        a, b = get(tile, plane, i - 2 * step), get(tile, plane, i - step)
        c, d = get(tile, plane, i + step), get(tile, plane, i + 2 * step)
        low = v.max_f32(v.min_f32(a, b), v.min_f32(c, d))
        high = v.min_f32(v.max_f32(a, b), v.max_f32(c, d))
        a = v.min_f32(v.max_f32(low, high), get(tile, plane, i))
        v.store_f32(at(tile, out) + i, v.max_f32(v.min_f32(low, high), a))
        i += LANES32
