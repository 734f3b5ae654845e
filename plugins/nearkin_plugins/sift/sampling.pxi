# Bilinear samples on a square grid about each of a batch of keypoints, one keypoint to a lane.

cdef enum:
    MOST_LANES = 16
    MOST_SAMPLES = 24  # in one row of a grid
    FRACTION = 14  # bits after the point, in positions


# Positions are in fixed point. A step along a row is (dx, dy), and to the next row (-dy, dx).
cdef struct Grid:
    vi32 x
    vi32 y
    vi32 dx
    vi32 dy
    vi32 plane


cdef inline int32_t fixed(float length) noexcept nogil:
    return <int32_t>(length * (1 << FRACTION))


cdef void place_grid(
    Grid* grid, const Planes* planes, const Keypoint* keypoints, int count, int side, float spacing
) noexcept nogil:
    """Centre `side` x `side` points, `spacing` sigmas apart, on each keypoint, at its angle."""
    cdef int32_t fields[5][MOST_LANES]
    cdef const Keypoint* keypoint
    cdef int lane
    for lane in range(LANES32):
        keypoint = keypoints + min(lane, count - 1)
        fields[0][lane] = fixed(keypoint.x)
        fields[1][lane] = fixed(keypoint.y)
        fields[2][lane] = fixed(spacing * keypoint.sigma * cosf(keypoint.angle))
        fields[3][lane] = fixed(spacing * keypoint.sigma * sinf(keypoint.angle))
        fields[4][lane] = <int32_t>keypoint.plane * planes.size
    grid.dx, grid.dy = v.load_i32(fields[2]), v.load_i32(fields[3])
    grid.x = v.load_i32(fields[0]) - ((grid.dx - grid.dy) * (side - 1) >> 1)
    grid.y = v.load_i32(fields[1]) - ((grid.dx + grid.dy) * (side - 1) >> 1)
    grid.plane = v.load_i32(fields[4])


cdef void sample_row(
    const Planes* planes, const Grid* grid, int row, int first, int last, vf32* out
) noexcept nogil:
    """Write out[first:last]. Beyond the planes, their edge is repeated."""
    cdef int32_t places[MOST_SAMPLES * MOST_LANES]
    cdef int32_t upper[MOST_SAMPLES * MOST_LANES]
    cdef int32_t lower[MOST_SAMPLES * MOST_LANES]
    cdef vi32 across[MOST_SAMPLES]
    cdef vi32 x = grid.x + grid.dx * first - grid.dy * row
    cdef vi32 y = grid.y + grid.dy * first + grid.dx * row
    cdef vi32 zero = v.splat_i32(0), part = v.splat_i32((1 << FRACTION) - 1)
    cdef vi32 last_x = v.splat_i32(((planes.width - 1) << FRACTION) - 1)
    cdef vi32 last_y = v.splat_i32(((planes.height - 1) << FRACTION) - 1)
    cdef vi32 stride = v.splat_i32(planes.stride), inside_x, inside_y
    cdef vf32 top, bottom
    cdef const int16_t* pixels = planes.pixels
    cdef const int16_t* next_row = pixels + planes.stride
    cdef int64_t i, lane, place
    for i in range(first, last):
        inside_x = v.min_i32(v.max_i32(x, zero), last_x)
        inside_y = v.min_i32(v.max_i32(y, zero), last_y)
        v.store_i32(
            places + i * LANES32,
            grid.plane + v.dot2_i16(<vi16>(inside_y >> FRACTION), <vi16>stride)
            + (inside_x >> FRACTION),
        )
        across[i] = (inside_x & part) << 16 | (~inside_x & part)
        out[i] = v.to_f32(inside_y & part) * v.splat_f32(1.0 / (1 << FRACTION))
        x += grid.dx
        y += grid.dy
    # Each 32-bit load fetches two neighbouring pixels.
    for i in range(first, last):
        for lane in range(LANES32):
            place = places[i * LANES32 + lane]
            memcpy(upper + i * LANES32 + lane, pixels + place, 4)
            memcpy(lower + i * LANES32 + lane, next_row + place, 4)
    for i in range(first, last):
        top = v.to_f32(v.dot2_i16(<vi16>v.load_i32(upper + i * LANES32), <vi16>across[i]))
        bottom = v.to_f32(v.dot2_i16(<vi16>v.load_i32(lower + i * LANES32), <vi16>across[i]))
        out[i] = top + out[i] * (bottom - top)


cdef inline void gradient(const vf32* upper, const vf32* lower, vf32* gx, vf32* gy) noexcept nogil:
    """The gradient at the centre of four samples, along the grid's own axes."""
    cdef vf32 falling = lower[1] - upper[0], rising = upper[1] - lower[0]
    gx[0] = falling + rising
    gy[0] = falling - rising
