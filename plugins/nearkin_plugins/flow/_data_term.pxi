# Warping the second frame, and what the two frames then say about the flow.

cdef inline void cubic_weights(vf32 t, float* out) noexcept nogil:
    """Catmull-Rom, as four vectors."""
    cdef vf32 half = v.splat_f32(0.5), one = v.splat_f32(1), s = one - t
    v.store_f32(out, -half * t * s * s)
    v.store_f32(out + LANES32, one + t * t * (v.splat_f32(1.5) * t - v.splat_f32(2.5)))
    v.store_f32(out + 2 * LANES32, one + s * s * (v.splat_f32(1.5) * s - v.splat_f32(2.5)))
    v.store_f32(out + 3 * LANES32, -half * s * t * t)


cdef inline vi32 place(
    vi32 pixel, vf32 offset, int64_t size, int32_t* whole, float* weights
) noexcept nogil:
    """Finds the taps along one axis, and tells which points move from the frame into the frame."""
    cdef vf32 zero = v.splat_f32(0), last = v.splat_f32(size - 1), start = v.to_f32(pixel)
    cdef vf32 clamped = v.min_f32(v.max_f32(start, zero), last)
    cdef vf32 moved = clamped + offset
    cdef vf32 end = v.min_f32(v.max_f32(moved, zero), last)
    v.store_i32(whole, v.min_i32(v.truncate_f32(end), v.splat_i32(size - 1)))
    cubic_weights(end - v.floor_f32(end), weights)
    return v.equal_f32(start, clamped) & v.equal_f32(moved, end)


cdef inline f32x4 sample(
    const float* corner, int64_t channels, int64_t row, const float* across, const float* down
) noexcept nogil:
    """All channels at once. The lanes past them hold the next pixel, and are not used."""
    cdef f32x4 line, total = v.splat_f32x4(0)
    cdef int j, k
    for j in range(4):
        line = v.splat_f32x4(across[0]) * v.load_f32x4(corner)
        for k in range(1, 4):
            line += v.splat_f32x4(across[k * LANES32]) * v.load_f32x4(corner + k * channels)
        total += v.splat_f32x4(down[j * LANES32]) * line
        corner += row
    return total


cdef void warp(const Tile* tile, const float* target, int64_t channels) noexcept nogil:
    cdef int32_t columns[LANES32]
    cdef int32_t rows[LANES32]
    cdef float across[4 * LANES32]
    cdef float down[4 * LANES32]
    cdef float pixel[4]
    cdef int64_t i = 0, row = (tile.width + 4) * channels, plane = tile.plane
    cdef float* warped = at(tile, WARPED)
    cdef const float* corner
    cdef vi32 x, y, visible
    cdef int lane, c
    while i < tile.size:
        x = v.iota_i32() + v.splat_i32(tile.left + i % tile.stride)
        y = v.splat_i32(tile.top + i // tile.stride)
        visible = place(x, v.load_f32(at(tile, U) + i), tile.width, columns, across)
        visible &= place(y, v.load_f32(at(tile, V) + i), tile.height, rows, down)
        v.store_f32(at(tile, VISIBLE) + i, v.to_f32(-visible))
        for lane in range(<int>LANES32):
            corner = target + (rows[lane] + 1) * row + (columns[lane] + 1) * channels
            v.store_f32x4(pixel, sample(corner, channels, row, across + lane, down + lane))
            for c in range(3):
                warped[c * plane + i + lane] = pixel[c]
        i += LANES32


cdef inline vf32 slope(const float* centre, int64_t step) noexcept nogil:
    return (
        (v.load_f32(centre + step) - v.load_f32(centre - step)) * v.splat_f32(8.0 / 12)
        - (v.load_f32(centre + 2 * step) - v.load_f32(centre - 2 * step)) * v.splat_f32(1.0 / 12)
    )


cdef inline void constrain(
    vf32* form, vf32 x, vf32 y, vf32 t, vf32 weight, vf32 floor
) noexcept nogil:
    """Adds (x du + y dv + t)^2, scaled to a distance in pixels (Zimmer, Bruhn, Weickert 2011)."""
    cdef vf32 share = weight / (x * x + y * y + floor)
    form[0] += share * x * x
    form[1] += share * x * y
    form[2] += share * y * y
    form[3] += share * x * t
    form[4] += share * y * t
    form[5] += share * t * t


cdef void add_constraints(
    const Tile* tile, int warped_plane, float floor, float brightness
) noexcept nogil:
    """A channel, staged in MEAN, should keep its gradient and, less firmly, its value."""
    cdef float* mean = at(tile, MEAN)
    cdef float* change = at(tile, CHANGE)
    cdef float* mean_x = at(tile, MEAN_X)
    cdef float* mean_y = at(tile, MEAN_Y)
    cdef float* sums = at(tile, XX)
    cdef const float* warped = at(tile, warped_plane)
    cdef int64_t i, k, stride = tile.stride, plane = tile.plane, size = tile.size
    cdef vf32 form[6]
    cdef vf32 visible, mixed, least = v.splat_f32(floor * floor)
    for i in range(size):
        change[i] = warped[i] - mean[i]
        mean[i] += change[i] / 2
    i = 0
    while i < size:
        v.store_f32(mean_x + i, slope(mean + i, 1))
        v.store_f32(mean_y + i, slope(mean + i, stride))
        i += LANES32
    i = 0
    while i < size:
        for k in range(6):
            form[k] = v.load_f32(sums + k * plane + i)
        visible = v.load_f32(at(tile, VISIBLE) + i)
        mixed = slope(mean_x + i, stride)
        constrain(form, slope(mean_x + i, 1), mixed, slope(change + i, 1), visible, least)
        constrain(form, mixed, slope(mean_y + i, stride), slope(change + i, stride), visible, least)
        constrain(
            form, v.load_f32(mean_x + i), v.load_f32(mean_y + i), v.load_f32(change + i),
            visible * v.splat_f32(brightness), least
        )
        for k in range(6):
            v.store_f32(sums + k * plane + i, form[k])
        i += LANES32
