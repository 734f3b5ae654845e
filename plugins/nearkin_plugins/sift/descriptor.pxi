# The descriptor: 8 directions in each of 4 x 4 cells, stored as [row][column][direction].

cdef enum:
    CELLS = 4
    DIRECTIONS = 8
    CELL_ROW = CELLS * DIRECTIONS
    DIMENSION = CELLS * CELL_ROW
    WORDS = DIMENSION >> 2  # of 32 bits
    PER_CELL = 3  # gradients from one cell's centre to the next
    REACH = 2 * PER_CELL - 1  # gradients across the tent that a cell pools with
    SIDE = (CELLS - 1) * PER_CELL + REACH

# The weight along one axis of gradient PER_CELL * cell + i: the cell's tent times Lowe's window.
cdef float pooling[CELLS][REACH]

for _cell in range(CELLS):
    for _i in range(REACH):
        _offset = (_i + 1.0) / PER_CELL - 1
        pooling[_cell][_i] = (1 - abs(_offset)) * expf(-(_cell - 1.5 + _offset) ** 2 / 8)


cdef inline void split(vf32 gx, vf32 gy, vf32* parts) noexcept nogil:
    """Write a gradient as a sum of the two directions beside it, which needs no arctangent.

    The diagonal parts are left too short by the root of 2.
    """
    cdef vf32 zero = v.splat_f32(0), across = v.abs_f32(gx), down = v.abs_f32(gy)
    cdef vf32 right = v.max_f32(gx, zero), left = right - gx
    cdef vf32 below = v.max_f32(gy, zero), above = below - gy
    parts[0] = v.max_f32(right - down, zero)
    parts[1] = v.min_f32(right, below)
    parts[2] = v.max_f32(below - across, zero)
    parts[3] = v.min_f32(left, below)
    parts[4] = v.max_f32(left - down, zero)
    parts[5] = v.min_f32(left, above)
    parts[6] = v.max_f32(above - across, zero)
    parts[7] = v.min_f32(right, above)


cdef inline void pool(const vf32* values, int step, int cell, vf32* out) noexcept nogil:
    """Sum the directions over one cell's tent, along an axis whose entries are `step` apart."""
    cdef vf32 sums[DIRECTIONS]
    cdef int i, d
    for d in range(DIRECTIONS):
        sums[d] = v.splat_f32(0)
    for i in range(REACH):
        for d in range(DIRECTIONS):
            sums[d] += values[(PER_CELL * cell + i) * step + d] * v.splat_f32(pooling[cell][i])
    for d in range(DIRECTIONS):
        out[d] = sums[d]


cdef inline vf32 total(const vf32* values, bint squared) noexcept nogil:
    """Never 0, so that a blank patch gives a descriptor of zeros."""
    cdef vf32 sums[4]
    cdef int i, j
    for j in range(4):
        sums[j] = v.splat_f32(1e-9)
    for i in range(WORDS):
        for j in range(4):
            sums[j] += values[4 * i + j] * values[4 * i + j] if squared else values[4 * i + j]
    return sums[0] + sums[1] + sums[2] + sums[3]


cdef inline void store_normalised(vf32* values, int count, bint root, uint8_t* out) noexcept nogil:
    """Clip at a fifth of the length, take roots if asked, and store as bytes of length 512."""
    cdef vi32 words[WORDS]
    cdef vf32 value
    cdef int i, j, lane
    for i in range(DIMENSION // 2):
        values[2 * i + 1] *= v.splat_f32(1.41421356)
    cdef vf32 ceiling = v.sqrt_f32(total(values, True)) * v.splat_f32(0.2)
    for i in range(DIMENSION):
        values[i] = v.min_f32(values[i], ceiling)
    cdef vf32 gain = v.splat_f32(512) / v.sqrt_f32(total(values, not root))
    for i in range(WORDS):
        words[i] = v.splat_i32(0)
        for j in range(4):
            value = v.sqrt_f32(values[4 * i + j]) if root else values[4 * i + j]
            words[i] |= v.round_f32(v.min_f32(value * gain, v.splat_f32(255))) << 8 * j
    for lane in range(count):
        for i in range(WORDS):
            memcpy(out + lane * DIMENSION + 4 * i, <int32_t*>(words + i) + lane, 4)


cdef void describe_batch(
    const Planes* planes, const Keypoint* keypoints, int count, bint root, uint8_t* out
) noexcept nogil:
    cdef Grid grid
    cdef vf32 samples[2][SIDE + 1]
    cdef vf32 parts[SIDE * DIRECTIONS]
    cdef vf32 rows[SIDE * CELL_ROW]
    cdef vf32 values[DIMENSION]
    cdef vf32 gx, gy
    cdef int row, i, cell
    place_grid(&grid, planes, keypoints, count, SIDE + 1, 3.0 / PER_CELL)  # A cell is 3 sigmas.
    sample_row(planes, &grid, 0, 0, SIDE + 1, samples[0])
    for row in range(SIDE):
        sample_row(planes, &grid, row + 1, 0, SIDE + 1, samples[~row & 1])
        for i in range(SIDE):
            gradient(samples[row & 1] + i, samples[~row & 1] + i, &gx, &gy)
            split(gx, gy, parts + i * DIRECTIONS)
        for cell in range(CELLS):
            pool(parts, DIRECTIONS, cell, rows + row * CELL_ROW + cell * DIRECTIONS)
    for row in range(CELLS):
        for cell in range(CELLS):
            i = cell * DIRECTIONS
            pool(rows + i, CELL_ROW, row, values + row * CELL_ROW + i)
    store_normalised(values, count, root, out)
